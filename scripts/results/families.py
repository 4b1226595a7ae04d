"""The defaults on generated tasks whose best controller is known, as in docs/results.md.

usage: python scripts/results/families.py FAMILY FIRST COUNT [KEY=VALUE ...]
FAMILY is small, unstable or sea. A task's number is also its run's seed. Tune on those from 500.
"""

import statistics
import sys

import small_tasks
import unstable

import nfq

STEPS = 30_000
GOOD_GRADE, GOOD_RATIO = 0.9, 1.15


def last_policy(task: small_tasks.Task | unstable.Plant, seed: int, *words: str) -> nfq.Policy:
    config = nfq.load_config(f"seed={seed}", "eval.every=0", "collect.workers=0", *words)
    with nfq.Trainer(config, task.make) as trainer:
        for _ in range(STEPS // trainer.config.collect.steps):
            trainer.iterate()
    return trainer.policy(which="last")


def measure(family: str, number: int, *words: str) -> tuple[str, float, bool]:
    if family == "unstable":
        plant = unstable.draw(number)
        ratio = plant.cost_ratio(last_policy(plant, number, "actions=continuous", *words))
        return plant.name, ratio, ratio <= GOOD_RATIO
    task = small_tasks.deep_sea(20, number) if family == "sea" else small_tasks.draw(number)
    grade = task.grade(task.shares(last_policy(task, number, *words)))
    return task.name, grade, grade >= GOOD_GRADE


def main(family: str, first: str, count: str, *words: str) -> None:
    figures, good = [], 0
    for number in range(int(first), int(first) + int(count)):
        name, figure, is_good = measure(family, number, *words)
        print(f"{number} {name}: {figure:.3f}", flush=True)
        figures.append(figure)
        good += is_good
    print(f"{good} of {count} are good enough. The median is {statistics.median(figures):.3f}.")


if __name__ == "__main__":
    if len(sys.argv) < 4 or sys.argv[1] not in ("small", "unstable", "sea"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
