import numpy as np
import pytest

from nfq.base.errors import InputError
from nfq.data import describe, read_log


def test_named_columns(read):
    text = "a,b,Valve Pos,Gain,note\n1,2,-1,5,x\n3,4,-1,6,y\n"
    log = read(text, obs=["B", "a"], action="valve_pos", reward="gain")
    assert (log.obs_columns, log.obs.tolist(), log.reward.item()) == (["a", "b"], [[1, 2]], 5)
    assert describe(log)["ignored_columns"] == ["note"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"obs": ["hat"]}, "has no column 'hat'"),
        ({"obs": ["heat", "reward"]}, "'reward' is used twice"),
        ({"obs": ["time"]}, "line 2, column 'time'"),
        ({"categorical": ["reward"]}, "not an observation"),
    ],
)
def test_bad_settings(settings, message, oven, refusal):
    assert message in refusal(oven, **settings)


@pytest.mark.parametrize(
    ("spelt", "expected"),
    [
        (["10", "2", "-1", "2"], [-1, 2, 10]),
        (["0.1", "5", "1e-3", "5.0"], [0.001, 0.1, 5]),
        (["none", "NA", "50%", "off"], ["50%", "NA", "none", "off"]),
        (["[0.5, -1.0]", "[0.5, 1.0]"], ["[0.5, -1.0]", "[0.5, 1.0]"]),
    ],
)
def test_actions_keep_their_spelling(spelt, expected, read):
    rows = "".join(f'0,"{action}",1\n' for action in spelt)
    assert repr(read(f"x,action,reward\n{rows}0,unused,1\n").actions) == repr(expected)


def test_typed_actions_are_plain_values(read):
    def actions(values):
        return repr(read({"x": [0, 0, 0], "action": values, "reward": [0, 0, 0]}).actions)

    assert actions(np.float32([0.1, 2, 7])) == "[0.1, 2.0]"
    assert actions([3, 1, np.nan]) == "[1, 3]"
    assert actions([[0.5, -0.0], [0.5, 0.0], [np.nan, 0]]) == "['[0.5, 0.0]']"


def test_a_long_log_with_a_rare_label(read):
    x = np.arange(10_000)
    log = read({"x": x, "y": -x, "action": np.where(x == 7, "b", "a"), "reward": x})
    assert np.array_equal(log.next_obs.T, [x[1:], -x[1:]])
    assert np.flatnonzero(log.action).tolist() == [7]


@pytest.mark.parametrize("action", [np.arange(300), np.linspace(0, 1, 50)])
def test_many_different_actions_are_continuous(action, read):
    source = {"x": action, "action": action, "reward": action}
    np.testing.assert_allclose(read(source).action[:, 0], action[:-1], rtol=1e-6)
    with pytest.raises(InputError, match="actions=continuous"):
        read_log(source, actions="discrete")
    assert len(read(source, categorical=["action"]).actions) == len(action) - 1


def test_text_that_is_no_category_is_refused(refusal):
    for texts in ([f"id{i}" for i in range(20)], ["5 kg", "6 kg"] * 10):
        assert "data.obs" in refusal({"x": texts, "action": [0] * 20, "reward": [0] * 20})


def test_a_row_of_totals_is_not_a_category(refusal):
    assert "row of totals" in refusal("door,x,action,reward\nshut,1,0,1\nshut,2,0,1\nTotal,3,0,2\n")


def test_forced_categories(read):
    log = read("gear,action,reward\n2,n,1\n10,N,1\nR,1,1\n2.0,,\n", categorical=["gear", "action"])
    assert log.categories == {"gear": ["10", "2", "R"]}
    assert log.next_obs.ravel().tolist() == [0, 2, 1]
    assert log.actions == ["1", "N", "n"]


def test_categories_include_next_columns(read):
    log = read("room,action,reward,next_room\nhall,0,1,attic\n")
    assert log.categories == {"room": ["attic", "hall"]}
    assert (log.obs.item(), log.next_obs.item()) == (1, 0)


def test_true_and_false_are_amounts(read):
    log = read("on,action,reward\nTRUE,0,1\nfalse,0,1\n")
    assert (log.categories, log.obs.item(), log.next_obs.item()) == ({}, 1, 0)


def test_a_column_with_no_name_is_reported_only_if_it_holds_something(read):
    log = read("a,,,action,reward\n1,x,,0,5\n3,y,,1,6\n", obs=["a"])
    assert describe(log)["ignored_columns"] == ["(column 2, no name)"]
