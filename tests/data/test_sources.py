import io
import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import openpyxl
import polars as pl
import pytest

from nfq.data import table
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.observations import Spaces


@pytest.fixture
def frame(oven):
    return pl.read_csv(oven.encode(), try_parse_dates=True)


def test_frames_and_dicts(frame, read, assert_oven):
    log = read(frame)
    assert_oven(log)
    assert read(log) is log
    assert_oven(read(frame.cast({"door": pl.Categorical, "terminated": pl.Boolean})))
    assert_oven(read(frame.to_dict(as_series=False)))


def test_pandas(oven, read, assert_oven):
    frame = pytest.importorskip("pandas").read_csv(io.StringIO(oven), parse_dates=["time"])
    assert_oven(read(frame))
    assert_oven(read(frame.convert_dtypes().astype({"door": "category"})))
    assert_oven(read(frame.set_index(["episode", "time"])))


@pytest.mark.parametrize("name", ["é [1]*(a=b).csv", "é [1]*(a=b).parquet"])
def test_odd_paths(name, frame, read, assert_oven, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with (tmp_path / name).open("wb") as file:
        (frame.write_csv if name.endswith("csv") else frame.write_parquet)(file)
    assert_oven(read(f"~/{name}"))


def test_arrays(read, tmp_path):
    arrays = {
        "obs": np.array([[1.0, 2], [3, 4]]),
        "action": np.array([[0.5, -1], [0.5, 1]]),
        "reward": np.array([[7], [8]]),
        "next_obs": np.array([[3, 4], [5, 6]], np.float16),
        "terminated": np.array([False, True]),
    }
    np.savez(tmp_path / "a.npz", **arrays)
    pl.DataFrame({k: v.tolist() for k, v in arrays.items()}).write_parquet(tmp_path / "a.parquet")
    for source in (arrays, tmp_path / "a.npz", tmp_path / "a.parquet"):
        log = read(source)
        assert (log.obs_columns, log.next_obs.tolist()) == (["obs_0", "obs_1"], [[3, 4], [5, 6]])
        assert log.actions == ["[0.5, -1.0]", "[0.5, 1.0]"]
        assert (log.reward.tolist(), log.episode.tolist()) == ([7, 8], [0, 0])


def test_bad_arrays(refusal, tmp_path):
    good = {"obs": [1, 2], "action": [0, 0], "reward": [0, 0]}
    assert "row index 1, column 'obs_0'" in refusal({**good, "obs": [[1], [1e39]]})
    assert "row index 0, column 'action'" in refusal({**good, "action": [None, 1]})
    assert "'action' has 2 rows, but 'obs' has 3" in refusal({**good, "obs": [1, 2, 3]})
    assert "column 'obs'" in refusal({**good, "obs": [[1], [2, 3]]})
    assert "column 'gamma'" in refusal({**good, "gamma": 0.9})
    assert "has no rows" in refusal({})
    assert "not int" in refusal(5)
    np.savez(tmp_path / "a.npz", **good, note=np.array([{}, {}]))
    assert "never unpickled" in refusal(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", ["npz", "parquet", "xlsx"])
def test_damaged_files(suffix, refusal, tmp_path):
    path = tmp_path / f"a.{suffix}"
    assert "There is no file" in refusal(path)
    path.write_bytes(b"PK\x03\x04 cut short")
    assert f"{path} cannot be read as" in refusal(path)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel(frame, read, refusal, assert_oven, tmp_path):
    rows = [[], ["Oven"], frame.columns, [], *frame.cast({"terminated": pl.Boolean}).rows()]
    assert_oven(read(workbook(tmp_path / "a.xlsx", notes=[["hello"]], data=rows)))
    path = workbook(tmp_path / "b.xlsx", good=rows, bad=[*rows[:5], [None, 7, "#DIV/0!"]])
    assert "data.sheet" in refusal(path)
    assert "data.sheet" in refusal(path, sheet="other")
    assert_oven(read(path, sheet="Good"))
    assert "b.xlsx, sheet 'bad', row 6, column 'heat'" in refusal(path, sheet="bad")


def test_a_decimal_comma_leaves_the_numbers_of_a_sheet_alone(read, refusal, tmp_path):
    rows = [["x", "action", "reward"], [1.234, 0, 1], [2, 0, 1]]
    assert "ambiguous" in refusal(workbook(tmp_path / "a.xlsx", data=rows), decimal=",")
    path = workbook(tmp_path / "b.xlsx", data=[*rows, [0.5, 0, 1]])
    assert read(path, decimal=",").obs[0, 0] == np.float32(1.234)


def test_several_files_share_labels_and_no_episode(read, refusal, tmp_path):
    a, b = tmp_path / "a.csv", tmp_path / "b.csv"
    a.write_text("episode,x,door,action,reward\n1,1,shut,5,1\n1,2,shut,5,1\n")
    b.write_text("Door;X;episode;action;reward\najar;3,5;1;2;1\nshut;4;1;2;1\n")
    log = read([a, b])
    assert (log.obs.tolist(), log.next_obs.tolist()) == ([[1, 1], [3.5, 0]], [[2, 1], [4, 1]])
    assert (log.actions, log.action.tolist(), log.episode.tolist()) == ([2, 5], [1, 0], [0, 1])
    assert "given twice" in refusal([a, a])
    b.write_text("x,action,reward\n1,2,1\n2,2,1\n")
    assert "data.obs" in refusal([a, b])
    b.write_text("x,door,action,reward\n1,0,2,1\n2,1,2,1\n")
    assert "b.csv, column 'door' holds numbers" in refusal([a, b])


def test_size_limits(oven, refusal, monkeypatch, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(table.MAX_BYTES + 1)
    assert "too large" in refusal(tmp_path / "huge.csv")
    monkeypatch.setattr(table, "MAX_CELLS", 63)
    assert "64 cells is too large" in refusal(oven)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari(read, refusal, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def create(name, *observations):
        episodes = [
            minari.data_collector.EpisodeBuffer(
                id=i,
                observations={"x": np.float32(obs)[:, None]},
                actions=np.array([1, -1]),
                rewards=[1.0, 2.0],
                terminations=[False, i == 0],
                truncations=[False, False],
            )
            for i, obs in enumerate(observations)
        ]
        minari.create_dataset_from_buffers(
            name,
            episodes,
            observation_space=gym.spaces.Dict(x=gym.spaces.Box(0, 9, (1,))),
            action_space=gym.spaces.Discrete(3, start=-1),
        )

    create("good-v0", [1, 2, 3], [3, 4, 5])
    for source in ("minari:good-v0", tmp_path / "good-v0"):
        log = read(source)
        assert (log.obs_columns, log.actions) == (["obs_x_0"], [-1, 1])
        assert log.next_obs.ravel().tolist() == [2, 3, 4, 5]
        assert (log.terminated.tolist(), log.episode.tolist()) == ([0, 1, 0, 0], [0, 0, 1, 1])
    create("short-v0", [1, 2])
    assert "episode 0 has 2 steps and 2 observations" in refusal("minari:short-v0")
    assert "minari download" in refusal("minari:absent-v0")
    assert "not a Minari dataset" in refusal(tmp_path)

    path = tmp_path / "good-v0/data/metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    assert "lacks the observation or action space" in refusal("minari:good-v0")


def test_table_libraries_are_optional(oven, refusal, monkeypatch):
    code = "import sys, nfq.data; assert not {'polars', 'pandas', 'openpyxl'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setitem(sys.modules, "polars", None)
    assert "'polars>=" in refusal(oven)


def test_a_file_of_settings_is_no_log(refusal, tmp_path):
    (tmp_path / "oven.yaml").write_text("data:\n  action: gas\n")
    assert "preset=" in refusal(tmp_path / "oven.yaml")


@pytest.mark.parametrize("version", [1, 2])
def test_d3rlpys_files(version, read, tmp_path):
    h5py = pytest.importorskip("h5py")
    heat, action = np.float32([[0], [1], [2], [10], [11], [20], [21]]), np.arange(7) % 2
    episodes = [slice(0, 3), slice(3, 5), slice(5, 7)]  # only the second terminates
    with h5py.File(tmp_path / "log.h5", "w") as file:
        if version == 1:
            file["observations"], file["actions"], file["rewards"] = heat, action, -heat[:, 0]
            file["terminals"] = np.float32([0, 0, 0, 0, 1, 0, 0])
            file["episode_terminals"] = np.float32([0, 0, 1, 0, 1, 0, 1])
        else:
            file["num_episodes"] = 3
            for at, rows in enumerate(episodes):
                file[f"observations_{at}"], file[f"actions_{at}"] = heat[rows], action[rows, None]
                file[f"rewards_{at}"], file[f"terminated_{at}"] = -heat[rows], at == 1
    log = read(tmp_path / "log.h5")
    assert log.obs.ravel().tolist() == (-log.reward).tolist() == [0, 1, 10, 11, 20]
    assert (log.episode.tolist(), log.terminated.tolist()) == ([0, 0, 1, 1, 2], [0, 0, 0, 1, 0])
    assert (log.actions, log.action.tolist()) == ([0, 1], [0, 1, 1, 0, 1])


@pytest.mark.parametrize(
    "start", [b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM", b"\x80\x04\x95", b"SQLite format 3\0"]
)
def test_another_kind_of_file_is_told_the_formats(start, refusal):
    for rest in bytes(range(256)), bytes(50):
        assert "Parquet, NPZ, HDF5" in refusal(start + rest)


@pytest.mark.parametrize(
    "obs",
    [
        {"door": 1, "arm": {"lamps": np.int8([0, 1])}},
        {"obs_door": 1, "obs_arm_lamps": [0, 1]},
        {"obs_arm_lamps_1": 1, "obs_arm_lamps_0": 0, "obs_door": 1},
        ((np.int8([0, 1]),), 1),
    ],
)
def test_a_logs_policy_takes_an_observation_in_its_parts(obs):
    columns = ["obs_arm_lamps_0", "obs_arm_lamps_1", "obs_door"]
    spaces = Spaces(columns, {"obs_door": ["1", "2"]}, Enumerated([0, 1]))
    assert spaces.raw(obs).tolist() == [0, 1, 0]
