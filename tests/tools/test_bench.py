"""That the benchmark measures the right thing. It is never asked to be fast."""

import json

from nfq.tools import bench


def test_the_count_of_operations_worked_by_hand():
    # 4 x 3 and 3 x 2 products: forward and weight gradient for both, input gradient for one.
    assert bench.Case((3,), 10, 2).flops == 2 * (2 * 12 + 3 * 6) * 10 * 2 * 40


def test_contenders_take_turns():
    calls = []
    turns = {name: lambda name=name: calls.append(name) or len(calls) for name in "ab"}
    assert bench.race(turns, 2) == {"a": 4, "b": 5}  # without the first round
    assert "".join(calls) == "ababab"


def test_the_command_compares_each_engine_with_the_plain_loop(cli, monkeypatch):
    monkeypatch.setattr(bench, "CASES", [bench.Case((4,), 16)])
    monkeypatch.setattr("nfq.base.machine.cores", lambda: 1)  # each count is another process
    plain, *engines = json.loads(cli("bench", "--rounds", 1, "--json"))["results"]
    assert [row["engine"] for row in engines][:2] == ["fused", "compiled"]
    assert all(row["ratio"] == plain["seconds"] / row["seconds"] for row in engines)
