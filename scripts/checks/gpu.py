"""What scripts/check_gpu runs. A check that fails does not stop the others.

usage: scripts/check_gpu [device=cuda:N]
"""

import contextlib
import functools
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable

import gymnasium as gym
import numpy as np
import torch
from helpers import ROOT, assert_same_checkpoint, iterated, train
from measure import gymnasium_return

import nfq
from nfq.tools import bench

TEST_SECONDS = 180
RACE_SECONDS = 120

# The words, and a return that random play is far from.
RUNS = {
    "dense": (["env.id=CartPole-v1", "stop.iterations=10", "stop.solved=false"], 100),
    "continuous": (["env.id=Pendulum-v1", "actions=continuous", "stop.iterations=16"], -700),
    "convolutional": (["env.id=pixel_tasks:Catch-v0", "net=cnn", "stop.iterations=16"], 0),
}
IMAGES = ["env.id=pixel_tasks:Catch-v0", "net.conv=strips", "env.kwargs.zoom=14", "env.history=3"]
# In rising order of work.
RACES = {
    "[64,64], 128 rows": ["net.hidden=[64,64]", "fit.batch_size=128"],
    "[256,256], 256 rows": ["net.hidden=[256,256]", "fit.batch_size=256"],
    "[64,64], 128 rows, 32 seeds": ["net.hidden=[64,64]", "fit.batch_size=128", "num_seeds=32"],
    "[512,128], 1,024 rows": ["net.hidden=[512,128]", "fit.batch_size=1024"],
    "84 x 84 x 4 images, 128 rows": [*IMAGES, "fit.batch_size=128"],
    "[1024,1024], 1,024 rows": ["net.hidden=[1024,1024]", "fit.batch_size=1024"],
    "[64,64], 128 rows, 1,000 seeds": ["fit.batch_size=128", "num_seeds=1000"],
}


def run_tests() -> None:
    command = [sys.executable, "-m", "pytest", "-q", "tests/engines/test_devices.py", "-k", "gpu"]
    subprocess.run(command, cwd=ROOT, check=True, timeout=TEST_SECONDS)


def learn(name: str, way: list[str]) -> None:
    words, least = RUNS[name]
    policy = train(*words, *way, "eval.every=0").policy(which="last")
    found = gymnasium_return(policy, gym.make(words[0].removeprefix("env.id=")), 10)
    print(f"  return {found:.4g}")
    assert found > least, f"it should be above {least}"


def resume(name: str, way: list[str]) -> None:
    words = *RUNS[name][0], *way, "fit.k=2", "eval.every=0", "eval.episodes=1"
    whole = train(*words, "stop.iterations=6").run_dir
    parts = train(*words, "stop.iterations=3").run_dir
    nfq.resume(parts, {"stop.iterations": 6})
    assert_same_checkpoint(whole, parts)


def update(*words: str) -> Callable[[], float]:
    steps = "collect.steps=2048", "fit.k=5", "fit.steps_per_target=4"
    fitter = iterated(*words, *steps, "stop.iterations=1", "eval.every=0").fitter
    fit = bench.repeatable_fit(fitter, np.arange(fitter.config.num_seeds))
    return functools.partial(bench.turn, fit)


def race(ways: dict[str, list[str]]) -> None:
    ahead: dict[str, list[str]] = {way: [] for way in ways}
    deadline = time.monotonic() + RACE_SECONDS
    for name, words in RACES.items():
        if time.monotonic() > deadline:
            print(f"  {name}: no time was left")
            continue
        turns = {way: update(*words, *more) for way, more in {"the CPU": [], **ways}.items()}
        seconds = bench.race(turns, rounds=3)
        print(f"  {name}: " + ", ".join(f"{way} {1000 * x:.1f} ms" for way, x in seconds.items()))
        for way in ways:
            ahead[way] += [name] if seconds[way] < seconds["the CPU"] else []
    for way, names in ahead.items():
        print(f"  {way} overtakes the CPU's default engine on: {'; '.join(names) or 'none'}")


def main(device: str) -> int:
    ways = {"fused": [f"device={device}", "fit.engine=fused"]}
    try:
        iterated(*ways["fused"], "stop.iterations=1", "fit.k=1", "eval.every=0")
    except nfq.NfqError as error:
        sys.exit(str(error))
    if device != "cpu":
        print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}")
        ways["graphs"] = [*ways["fused"], "fit.cuda_graph=true"]

    checks: dict[str, Callable[[], None]] = {"The tests": run_tests}
    for name in RUNS:
        for way, words in ways.items():
            checks[f"A {name} run learns ({way})"] = functools.partial(learn, name, words)
            checks[f"A {name} run resumes ({way})"] = functools.partial(resume, name, words)
    checks["20 gradient steps"] = functools.partial(race, ways)

    failed, start = [], time.monotonic()
    for title, check in checks.items():
        print(f"{time.monotonic() - start:4.0f} s  {title}", flush=True)
        try:
            check()
        except Exception:
            traceback.print_exc()
            failed.append(title)
    print(f"{time.monotonic() - start:4.0f} s  Failed: {'; '.join(failed) or 'none'}")
    return len(failed)


if __name__ == "__main__":
    if len(sys.argv) > 2 or not all(word.startswith("device=") for word in sys.argv[1:]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        status = main(sys.argv[1].removeprefix("device=") if sys.argv[1:] else "cuda")
    sys.exit(status)
