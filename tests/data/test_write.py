import os

import numpy as np
import openpyxl
import pytest

from nfq.base.errors import InputError
from nfq.data import check_writable, read_log, write, write_log

SMALL = {"x": np.zeros(2), "action": np.array(["=1+1", "@a"]), "reward": np.zeros(2)}


@pytest.mark.parametrize("suffix", write.SUFFIXES)
@pytest.mark.parametrize(
    "actions",
    [[-1, 0, 1], [-2.0, 0.1 + 0.2, 1.5], ["-x", "=1+1", 'a,"b"'], ["[0.5, -1.0]", "[1.0, 0.0]"]],
)
def test_logs_read_back_bit_for_bit(suffix, actions, tmp_path):
    x = np.random.default_rng(0).integers(2**32, size=200, dtype=np.uint32).view(np.float32)
    x[~np.isfinite(x)] = 1
    x[:5] = [-0.0, 1e-45, np.finfo(np.float32).max, 0.1, 1.234]
    x.view(np.uint32)[5] = 0x15AE43FD  # 7.038531e-26, which is lost if rounded through float64
    step = np.arange(200)
    columns = {
        "episode": step // 10,
        "file": x,
        "action": np.array(actions)[step % len(actions)],
        "reward": -x,
        "terminated": step % 20 == 9,
        "truncated": step % 10 == 9,
        "next_file": x[::-1],
    }
    path = tmp_path / "new é [1]" / f"log{suffix}"
    write_log(path, columns)
    log = read_log(path)
    assert log.actions == actions
    assert log.obs.tobytes() == x.tobytes()
    assert log.next_obs.tobytes() == x[::-1].tobytes()
    assert log.reward.tobytes() == (-x).tobytes()
    assert np.array_equal(log.action, step % len(actions))
    for name in ("episode", "terminated", "truncated"):
        assert np.array_equal(getattr(log, name), columns[name])
    assert list(path.parent.iterdir()) == [path]


def test_text_is_never_a_formula(tmp_path):
    write_log(tmp_path / "a.xlsx", SMALL)
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    write_log(tmp_path / "a.csv", SMALL)
    assert ", =1+1," in (tmp_path / "a.csv").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("old.csv", "exists already"),
        ("a.json", "one of .csv"),
        ("old.csv/a.csv", "writable folder"),
    ],
)
def test_refusals(name, message, tmp_path):
    (tmp_path / "old.csv").write_text("old")
    for attempt in (check_writable, lambda path: write_log(path, SMALL)):
        with pytest.raises(InputError, match=message):
            attempt(tmp_path / name)
    assert (tmp_path / "old.csv").read_text() == "old"


def test_too_many_rows_for_a_sheet(tmp_path):
    with pytest.raises(InputError, match="1,048,575 rows"):
        check_writable(tmp_path / "a.xlsx", rows=2**20)


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def fill_disk(draft, *_):
        draft.write_text("half")
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(write, "_write", fill_disk)
    with pytest.raises(InputError, match="No space"):
        write_log(tmp_path / "a.csv", SMALL)
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_meanwhile_is_kept(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    monkeypatch.setattr(write, "_write", lambda draft, *_: (draft.touch(), path.write_text("x")))
    with pytest.raises(InputError, match="exists already"):
        write_log(path, SMALL)
    assert path.read_text() == "x"
