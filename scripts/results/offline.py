"""The table of results from logs in docs/results.md. Each seed gets a log of its own.

usage: python scripts/results/offline.py {random,narrow} [KEY=VALUE ...]
       python scripts/results/offline.py ranking
"""

import contextlib
import io
import json
import sys
import tempfile

import pandas as pd
from measure import gymnasium_return, spread, trained

import nfq
from nfq import cli

SEEDS = range(10)


def command(*words: object) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert cli.main(list(map(str, words))) == 0
    return out.getvalue()


def learn_from(env_id: str, seed: int, *options: object) -> float:
    log = f"{env_id}_{seed}.csv"
    command("collect", env_id, "--steps", 10_000, "--out", log, "--seed", seed, *options)
    _, policies = trained(f"data.path={log}", f"seed={seed}", *sys.argv[2:])
    return gymnasium_return(policies[0], env_id)


def random() -> None:
    found = [learn_from("CartPole-v1", seed) for seed in SEEDS]
    print(f"From 10,000 random steps: {spread(found)}; {[round(x) for x in found]}")


def narrow() -> None:
    for env_id in "CartPole-v1", "Acrobot-v1":
        table = []
        for seed in SEEDS:
            teacher = nfq.train(nfq.load_config(f"env.id={env_id}", f"seed={seed}"))
            learned = learn_from(env_id, seed, "--policy", teacher.run_dir, "--epsilon", 0.1)
            log = pd.read_csv(f"{env_id}_{seed}.csv")
            logged = log.groupby("episode").reward.sum().iloc[:-1].mean()  # the last is cut short
            table.append((logged, gymnasium_return(teacher.policy(), env_id), learned))
        names = "the log's episodes", "its policy with no random actions", "learned"
        for name, column in zip(names, zip(*table, strict=True), strict=True):
            print(f"{env_id}, {name}: {spread(list(column))}; {[round(x) for x in column]}")


def ranking() -> None:
    """Twelve policies stopped after little training. The log is from other such policies."""
    gamma, runs = 0.99, []
    for seed in range(16):
        words = f"seed={seed}", "collect.steps=100", f"stop.iterations={1 + seed % 4 * 2}"
        runs.append(nfq.train(nfq.load_config(*words, "fit.k=5", "eval.every=0")).run_dir)
    command("collect", "CartPole-v1", "--steps", 10_000, "--out", "random.csv")
    for at, run in enumerate(runs[12:]):
        options = "--policy", run, "--epsilon", 0.3, "--seed", at
        command("collect", "CartPole-v1", "--steps", 5000, "--out", f"{at}.csv", *options)
    table = pd.DataFrame(
        {
            "true": [
                gymnasium_return(nfq.load_policy(r), "CartPole-v1", 100, gamma) for r in runs[:12]
            ]
        }
    )
    logs = {"mixed": [f"{at}.csv" for at in range(4)], "random": ["random.csv"]}
    for name, files in logs.items():
        scores = (command("score", r, *files, f"fit.gamma={gamma}", "--json") for r in runs[:12])
        table[name] = [json.loads(text)["estimate"] for text in scores]
    print(table.round(1), table.corr("spearman").round(2), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        {"random": random, "narrow": narrow, "ranking": ranking}[sys.argv[1]]()
