import json

import pytest

from nfq.cli.data import main


@pytest.fixture
def path(oven, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run=1.csv").write_text(f"Oven\n{oven}")
    return "run=1.csv"


def test_json(path, capsys):
    main([path, "--json", "data.obs=[heat]"])
    summary = json.loads(capsys.readouterr().out)
    expected = {
        "rows": 8,
        "episodes": 4,
        "transitions": 6,
        "terminals": 2,
        "truncations": 1,
        "obs_columns": ["heat"],
        "ignored_columns": ["time", "door"],
        "obs_ranges": {"heat": [20.5, 51.5]},
        "action_counts": {"high": 3, "low": 3},
        "reward_sum": -10.75,
        "skipped_lines": {"above the header": 1},
    }
    assert {name: summary[name] for name in expected} == expected


def test_text(path, capsys):
    main([path])
    text = " ".join(capsys.readouterr().out.split())
    for part in (
        "6 kept as transitions 2 dropped: the last row",
        "heat 20.5 to 51.5 door ajar, shut (categorical)",
        "Ignored columns: time",
        "high 3 50.0%",
    ):
        assert part in text
