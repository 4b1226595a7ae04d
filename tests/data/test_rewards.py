import numpy as np
import pytest


def test_the_function_sees_named_columns_and_cannot_change_them(oven, read):
    def reward(obs, action, next_obs, terminated):
        next_obs["heat"] -= obs["heat"]
        return (
            next_obs["heat"] + 10 * (obs["door"] == "ajar") + 100 * (action == "high") - terminated
        )

    log = read(oven, reward_fn=reward)
    assert log.reward.tolist() == [0.75, 109, 101, 1, 99, 11]
    assert log.next_obs[0, 0] == 21.25


def test_a_module_in_the_current_folder_replaces_the_column(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "oven_goal.py").write_text("def cost(obs, action, *_): return obs['x'] * action")
    assert read("x,action\n2,-3\n4,\n", reward_fn="oven_goal:cost").reward.tolist() == [-6]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda *_: 1.0, "shape (6,)"),
        (lambda *_: np.ones((6, 1)), "shape (6, 1)"),
        (lambda *_: ["1"] * 6, "one number per transition"),
        (lambda *_: [0, 0, 1e39, 0, 0, 0], "1e+39 at index 2"),
        (lambda obs, *_: obs["hat"], "KeyError('hat')"),
        ("absent_module:f", "cannot be imported"),
        ("reward", "module:function"),
    ],
)
def test_bad_functions(function, message, oven, refusal):
    assert message in refusal(oven, reward_fn=function)


@pytest.mark.parametrize("name", ["next_cost", "cost_next"])
def test_the_function_finds_the_successor_of_a_column_that_is_not_observed(read, name):
    text = f"x,next_x,cost,{name},action\n1,2,10,11,0\n5,6,20,21,1\n"
    log = read(text, obs=["x"], reward_fn=lambda obs, action, next_obs, _: next_obs["cost"])
    assert log.reward.tolist() == [11, 21]
