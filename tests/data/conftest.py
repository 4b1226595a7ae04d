import pytest

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import read_log

# A failed, a timed-out and a one-step episode, and an unflagged tail.
OVEN = """\
time,episode,heat,door,action,reward,terminated,truncated
2030-05-01 10:00:00,7,20.5,shut,low,-1.5,0,0
2030-05-01 10:01:00,7,21.25,ajar,high,-8,1,0
2030-05-01 10:02:00,8,30.5,shut,high,0.25,0,0
2030-05-01 10:03:00,8,31.5,shut,low,0.5,0,0
2030-05-01 10:04:00,8,32.5,ajar,off,100,0,1
2030-05-01 10:05:00,9,40.5,shut,high,-4,1,0
2030-05-01 10:06:00,10,50.5,ajar,low,2,0,0
2030-05-01 10:07:00,10,51.5,shut,,,0,0
"""


@pytest.fixture
def oven():
    return OVEN


@pytest.fixture
def assert_oven():
    def check(log):
        assert [name.lower() for name in log.obs_columns] == ["heat", "door"]
        assert list(log.categories.values()) == [["ajar", "shut"]]
        assert log.obs.T.tolist() == [[20.5, 21.25, 30.5, 31.5, 40.5, 50.5], [1, 0, 1, 1, 1, 0]]
        assert log.next_obs[:, 0].tolist() == [21.25, 21.25, 31.5, 32.5, 40.5, 51.5]
        assert log.next_obs[:, 1].tolist() == [0, 0, 1, 0, 1, 1]
        assert log.actions == ["high", "low"]
        assert log.action.tolist() == [1, 0, 0, 1, 0, 1]
        assert log.reward.tolist() == [-1.5, -8, 0.25, 0.5, -4, 2]
        assert log.terminated.tolist() == [0, 1, 0, 0, 1, 0]
        assert log.truncated.tolist() == [0, 0, 0, 1, 0, 0]
        assert log.episode.tolist() == [0, 0, 1, 1, 2, 3]
        arrays = (log.obs, log.next_obs, log.reward, log.action, log.episode, log.terminated)
        assert [a.dtype.name for a in arrays] == ["float32"] * 3 + ["int32"] * 2 + ["bool"]
        assert all(a.flags.writeable and a.flags.c_contiguous for a in arrays)

    return check


@pytest.fixture
def read(tmp_path):
    """Read a source with these settings. Bytes, and text with several lines, are saved first."""

    def run(source, **settings):
        if isinstance(source, bytes) or (isinstance(source, str) and "\n" in source):
            path = tmp_path / "log.csv"
            path.write_bytes(source if isinstance(source, bytes) else source.encode())
            source = path
        return read_log(source, DataConfig(**settings))

    return run


@pytest.fixture
def refusal(read):
    """The message with which a source is refused."""

    def run(source, **settings):
        with pytest.raises(InputError) as caught:
            read(source, **settings)
        return str(caught.value)

    return run
