"""The table of generated loops in docs/results.md: verdicts and gains in the true simulators.

usage: python scripts/results/loop_results.py FILE.jsonl FIRST_SEED COUNT [KEY=VALUE ...]

It adds a line to the file for each loop that is not yet in it, on every core, and prints the table.
A count of 0 only prints it. The recipe was tuned on seeds below 5,000.
"""

import json
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import loops
import numpy as np
from loops import WARM_ROWS, Loop

import nfq
from nfq.base import machine

ROWS, SCENES = 10_000, 3
FREEZE_AT, IN_TIME = 2000, 50
# The lanes that the policy runs. The first three groups have each scene.
AS_IS, LATE, LAW_ALONE = (slice(at * SCENES, (at + 1) * SCENES) for at in range(3))
FROZEN, OVERDRIVEN, OTHER_PLANT = range(3 * SCENES, 3 * SCENES + 3)
UNSTABLE = 3  # times its usual cost


def run_policy(loop: Loop, policy: nfq.Policy, scene: loops.Scenario) -> dict:
    """Four times its moves unsettle it, as does a plant with thrice the gain and more delay."""
    scene = loops.Scenario(*(x[:, [*range(SCENES)] * 3 + [0] * 3] for x in scene))
    history, frozen, raised = None, 0.0, np.full(OTHER_PLANT + 1, np.inf)

    def meddle(row: int, plant: loops.Plant, readings: np.ndarray) -> None:
        nonlocal frozen
        if row == 0:
            plant.late[LATE], plant.gain[OTHER_PLANT] = 1, 3
            plant.late[OTHER_PLANT] = 2 + loop.paths[0][0].dead_time // 2
        if row <= FREEZE_AT:
            frozen = readings[FROZEN, 0]
        readings[FROZEN, 0] = frozen

    def control(row: int, readings: np.ndarray, positions: np.ndarray) -> np.ndarray:
        nonlocal history
        known = (x[row + WARM_ROWS] for x in (scene.setpoints, scene.feed, scene.running))
        named, controller = loops.columns(loop, readings, *known), policy.controller
        table = np.column_stack([named[name] for name in controller.columns]).astype(np.float32)
        history = policy.observed(history, table.astype(float), positions)
        raised[(history.watch.cause >= 0) & (raised > row)] = row
        action = policy.choose(controller.features(history.memory))
        action[LAW_ALONE] = 0
        moved = controller.move(history.memory, action)
        if not loop.dwell:
            moved[OVERDRIVEN] += 3 * (moved[OVERDRIVEN] - positions[OVERDRIVEN])
        return moved.clip(0, 100)

    run = loops.operate(loop, scene, control, meddle)
    costs, errors = run.costs(loop), np.abs(run.readings[..., 0] - run.scenario.setpoints[..., 0])
    found = {"cost": costs[AS_IS].mean(), "late": costs[LATE].mean()}
    found |= {"law": costs[LAW_ALONE].mean(), "alarm_sound": raised[AS_IS].tolist()}
    if raised[FROZEN] >= FREEZE_AT:
        found["alarm_frozen"] = raised[FROZEN] - FREEZE_AT
    for name, lane in ("overdriven", OVERDRIVEN), ("other_plant", OTHER_PLANT):
        if costs[lane] > UNSTABLE * costs[0]:
            # It shows once the error is larger than nearly all of the sound run's.
            shows = int(np.argmax(errors[:, lane] > np.quantile(errors[:, 0], 0.99)))
            found[f"alarm_{name}"] = [raised[lane], raised[lane] - shows]
    return found


def measure(seed: int, words: list[str]) -> dict:
    loop = loops.with_logger(loops.draw(seed))
    log, start = loops.log_of(loop), time.process_time()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        config = nfq.load_config(*loop.words(), "threads=1", *words, f"run_dir={folder}")
        result = nfq.train(config, dataset=log)
        policy, score = result.policy(), result._scores[config.seed]
    found = {"seed": seed, "kinds": loop.kinds, "aside": loop.is_put_aside, "words": words}
    found["seconds"] = time.process_time() - start
    found["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    size = abs(score["log_return"])
    found |= {"verdict": score["verdict"], "warnings": score["warnings"]}
    found |= {
        "gain": score["gain"] / size,
        "interval": np.divide(score["gain_interval"], size).tolist(),
    }

    scene = loops.scenario(loop, ROWS, SCENES, seed=2)

    def late(row: int, plant: loops.Plant, _: np.ndarray) -> None:
        plant.late[LATE] = row >= 0

    logged = loops.under(loop, scene.tiled(2), loops.logger(loop), meddle=late).costs(loop)
    found |= {"logger": logged[AS_IS].mean(), "logger_late": logged[LATE].mean()}
    pids = list(score["pid"]["settings"].values())
    if [pid["tracks"] for pid in pids] == [f"pv{at}" for at in range(loop.size)]:
        retuned = [
            [x["proportional_gain"] * loop.unit, x["integral_time"], x["derivative_time"]]
            for x in pids
        ]
    else:  # the simulator's PID has only the straight pairing
        retuned = loop.tuning
    tunings = np.array([retuned, loops.best_tuning(loop, True, (1,))]).repeat(SCENES, 0)
    costs = loops.under(loop, scene.tiled(2), loops.Pid(loop, tunings)).costs(loop)
    found |= {"retuned_pid": costs[:SCENES].mean(), "true_pid": costs[SCENES:].mean()}
    return found | run_policy(loop, policy, scene)


def with_advice(job: tuple[int, list[str]]) -> dict:
    """Where nfq names a data.shift, the loop is also run with that."""
    found = measure(*job)
    if shift := re.search(r"data\.shift=\{.*?\}", " ".join(found["warnings"])):
        found["advised"] = measure(job[0], [*job[1], shift[0]])
    return found


def share(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}" + (f" ({np.mean(flags):.0%})" if flags else "")


def table(rows: list[dict]) -> dict[str, str]:
    def true_gain(x: dict) -> float:
        return 1 - x["cost"] / x["logger"]

    def against(key: str) -> float:
        return np.median([x["cost"] / x[key] for x in rows]) - 1

    def succeeds(x: dict) -> bool:
        return x["verdict"] == "better" and true_gain(x) >= 0.15

    better = [x for x in rows if x["verdict"] == "better"]
    room = [x for x in rows if x["true_pid"] <= 0.8 * x["logger"]]
    working = [x for x in rows if "idle hours" not in x["kinds"] and true_gain(x) > 0]
    unstable = [
        x[name] for x in rows for name in ("alarm_overdriven", "alarm_other_plant") if name in x
    ]
    return {
        "Called better": share([x["verdict"] == "better" for x in rows]),
        "Of those, 1.2 times the cost, or so with a row more dead time": share(
            [max(x["cost"] / x["logger"], x["late"] / x["logger_late"]) >= 1.2 for x in better]
        ),
        "Of those, over 2% worse": share([true_gain(x) < -0.02 for x in better]),
        "The interval holds the true gain": share(
            [x["interval"][0] <= true_gain(x) <= x["interval"][1] for x in rows]
        ),
        "Its median width": f"{100 * np.median([np.ptp(x['interval']) for x in rows]):.0f} points",
        "Where a true PID gains 20%: better, and gains 15%": share([succeeds(x) for x in room]),
        "The same, with the data.shift that nfq names": share(
            [succeeds(x.get("advised", x)) for x in room]
        ),
        "Median true gain": f"{np.median([true_gain(x) for x in rows]):.0%}",
        **{
            f"Median cost against {name}": f"{against(key):+.1%}"
            for name, key in [
                ("the retuned PID", "retuned_pid"),
                ("the true PID", "true_pid"),
                ("the law alone", "law"),
            ]
        },
        "Alarm within 50 rows of a frozen sensor": share(
            [x["alarm_frozen"] <= IN_TIME for x in rows if "alarm_frozen" in x]
        ),
        "Unstable: alarm within 50 rows of the takeover": share(
            [x[0] <= IN_TIME for x in unstable]
        ),
        "Unstable: within 50 rows of the first unusual error": share(
            [x[1] <= IN_TIME for x in unstable]
        ),
        "Alarm in a sound run of 10,000 rows": share(
            [row < ROWS for x in working for row in x["alarm_sound"]]
        ),
        "Seconds of one core: median, most": "{:.0f}, {:.0f}".format(
            *np.quantile([x["seconds"] for x in rows], [0.5, 1])
        ),
        "Most memory": f"{max(x['megabytes'] for x in rows):.0f} MB",
    }


def main(name: str, first: str, count: str, *words: str) -> None:
    path = Path(name)
    path.touch()
    rows = list(map(json.loads, path.read_text().splitlines()))
    seeds = sorted(set(range(int(first), int(first) + int(count))) - {x["seed"] for x in rows})
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(machine.cores()) as pool, path.open("a") as file:
        for row in pool.imap_unordered(with_advice, [(seed, list(words)) for seed in seeds]):
            rows.append(row)
            print(json.dumps(row), file=file, flush=True)
    groups = rows, [x for x in rows if not x["aside"]], [x for x in rows if x["aside"]]
    tables = [table(group) for group in groups if group]
    print("| | All | Kinds that were tuned on | Kinds put aside |\n|---|---|---|---|")
    for line in tables[0]:
        print("", line, *(x[line] for x in tables), "", sep=" | ")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
