from nfq.data import describe


def steps(log):
    """(episode, obs, next_obs) of each transition."""
    return list(zip(log.episode, log.obs[:, 0], log.next_obs[:, 0], strict=True))


def test_flags_alone_separate_episodes(oven, read, assert_oven):
    rows = [line.split(",") for line in oven.splitlines()]
    assert_oven(read("\n".join(",".join(row[2:]) for row in rows)))


def test_a_row_with_no_action_after_a_flag_is_the_final_observation(read):
    log = read(
        "x,action,reward,terminated,truncated\n1,0,1,1,0\n2,,,1,0\n3,0,1,0,1\n4,,,,\n5,0,1,1,1\n"
    )
    assert steps(log) == [(0, 1, 2), (1, 3, 4), (2, 5, 5)]
    assert log.terminated.tolist() == [True, False, True]
    assert log.truncated.tolist() == [False, True, True]


def test_a_terminated_row_needs_an_action(refusal):
    assert "line 3, column 'action'" in refusal("x,action,reward,terminated\n1,0,1,0\n2,,,1\n")


def test_a_lone_row_is_counted_and_makes_no_episode(read):
    log = read("episode,x,action,reward\na,1,0,1\nb,2,0,1\nb,3,0,1\n")
    assert steps(log) == [(0, 2, 3)]
    summary = describe(log)
    assert [summary[k] for k in ("rows", "episodes", "empty_episodes", "terminals")] == [3, 2, 1, 0]


def test_a_flag_ends_an_episode_whose_id_goes_on(read):
    log = read("episode,x,action,reward,terminated\n1,1,0,1,1\n1,2,0,1,0\n1,3,0,1,1\n")
    assert steps(log) == [(0, 1, 1), (1, 2, 3), (1, 3, 3)]
    assert "line 2" in log.report.notes[0]


def test_interleaved_episodes_are_refused(refusal):
    message = refusal("episode,x,action,reward\na,1,0,1\nb,5,0,1\na,2,0,1\nb,6,0,1\n")
    assert "line 4, column 'episode': 'a' comes back" in message


def test_an_id_may_come_back_after_its_episode_ended(read):
    log = read("episode,x,action,reward,terminated\na,1,0,1,1\nb,5,0,1,1\na,2,0,1,1\n")
    assert steps(log) == [(0, 1, 1), (1, 5, 5), (2, 2, 2)]


def test_interleaved_rows_that_stand_alone_are_grouped(read):
    log = read("episode,x,action,reward,next_x\nb,1,0,1,2\na,5,1,2,6\nb,2,0,3,3\na,6,1,4,7\n")
    assert steps(log) == [(0, 1, 2), (0, 2, 3), (1, 5, 6), (1, 6, 7)]
    assert log.reward.tolist() == [1, 3, 2, 4]


def test_next_columns_chain_into_episodes(read):
    log = read("x,action,reward,terminated,next_x\n1,0,1,0,2\n2,0,1,1,3\n3,0,1,0,4\n8,0,1,1,\n")
    assert steps(log) == [(0, 1, 2), (0, 2, 3), (1, 3, 4), (2, 8, 8)]


def test_a_gap_within_an_episode_is_noted(read):
    log = read("episode,x,action,reward,next_x\n1,1,0,1,2\n1,5,0,1,6\n")
    assert "missing or out of order" in log.report.notes[0]


def test_next_columns_are_complete(refusal):
    assert "but not 'next_y'" in refusal("x,y,action,reward,next_x\n1,1,0,1,2\n")
    assert "line 2, column 'next_x'" in refusal("x,action,reward,next_x\n1,0,1,\n2,0,1,3\n")


def test_rows_out_of_time_order_are_refused(refusal):
    for name, late, early in [
        ("step", 10, 9),
        ("time", "2030-01-02 00:00", "2030-01-01 23:59"),
        ("Timestamp", "01.02.2030 00:00", "31.01.2030 23:59"),
    ]:
        message = refusal(f"{name},x,action,reward\n{late},1,0,1\n{early},2,0,1\n")
        assert f"line 3, column '{name}'" in message


def test_a_clock_put_back_once_is_only_noted(read):
    log = read(
        {
            "time": [*range(150), *range(140, 190)],
            **dict.fromkeys(["x", "action", "reward"], [0] * 200),
        }
    )
    assert len(log.action) == 199
    assert "goes back" in log.report.notes[0]
