import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import QUICK, toy, train
from machine_task import random_log
from PIL import Image

from nfq.tools.report.runs import Run, interquartile_mean, overview, with_interval

HOSTILE = "<script>alert(1)$x^$&"


def test_the_interquartile_mean_and_its_interval():
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    middle, low, high = with_interval(np.array([np.arange(20.0), np.ones(20)]))
    assert middle.tolist() == [9.5, 1]
    assert 5 < low[0] < 8 < 11 < high[0] < 14
    assert low[1] == high[1] == 1


def test_a_seed_that_has_stopped_keeps_its_last_score():
    points = (0, 10, 1), (1, 10, 2), (1, 20, 5)
    records = [{"seed": s, "step": x, "eval/mean_reward": y} for s, x, y in points]
    steps, scores = Run("", Path(), {}, {"seeds": [{}]}, records).curve("step")
    assert (steps.tolist(), scores.tolist()) == ([10, 20], [[1, 2], [1, 5]])


def test_the_page_stands_alone_and_names_stay_text(cli, cartpole):
    log = random_log(10, 10)
    log["action"] = np.where(log["action"] == "run", HOSTILE, log["action"])
    train(*QUICK[:2], "fit.gamma=0.5", "stop.iterations=1", f"run_dir=all/{HOSTILE}", dataset=log)
    train(*QUICK, toy("Nested"), "stop.iterations=2", "run_dir=all/nested")
    table = cli("report", cartpole.run_dir, "all", "--out", "page.html")
    assert "2/2" in table
    assert HOSTILE in table
    page = Path("page.html").read_text()
    assert "<script" not in page
    assert "<th>fit.gamma</th>" in page
    assert "<th>optimizer.name</th>" not in page
    sources = re.findall(r'src="([^"]*)"', page)
    assert len(sources) == 3 + 3
    drawn = [base64.b64decode(x.removeprefix("data:image/svg+xml;base64,")) for x in sources]
    texts = ["".join(ElementTree.fromstring(svg).itertext()) for svg in drawn]
    assert HOSTILE in texts[0]
    assert HOSTILE in texts[4]


def test_the_pictures_dimensions_can_be_chosen(cli, cartpole):
    words = "report", cartpole.run_dir, "--out", "page.html", "--dims"
    cli(*words, "obs_0", "2")
    assert "obs_3" in cli(*words, "0", "angle", status=2)


def test_record_writes_a_moving_picture_with_no_display(cli, cartpole, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "20 steps" in cli("record", cartpole.run_dir, "--out", "it.gif", "--steps", 20)
    with Image.open("it.gif") as picture:
        assert picture.n_frames > 3
        assert picture.size == (480, 320)


@pytest.mark.filterwarnings("ignore:.*initialised with render_mode")
def test_an_environment_that_cannot_draw_is_named(cli):
    run = train(*QUICK, "env.id=nfq/HillCar-v0", "stop.iterations=1").run_dir
    assert "Cannot draw nfq/HillCar-v0" in cli("record", run, "--out", "it.gif", status=2)
    assert not Path("it.gif").exists()


def test_the_table_has_a_verdict_only_where_a_log_has_judged():
    def run(*verdicts):
        seeds = [{"solved_at": None, "diverged": False, "verdict": x} for x in verdicts]
        summary = {"seeds": seeds, "threshold": None, "seconds": {"total": 1}}
        return Run("", Path(), {}, summary, [])

    rows = overview([run("worse"), run("unknown", "better", "better"), run(None)])
    assert [row["verdict"] for row in rows] == ["worse", "2 better, 1 unknown", "-"]
    assert "verdict" not in overview([run(None)])[0]
