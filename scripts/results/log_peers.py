"""d3rlpy's discrete CQL and BCQ on the pairs of log_results.py. It needs d3rlpy beside nfq.

usage: python scripts/results/log_peers.py NUMBER ...
"""

import sys
import time

import d3rlpy
import log_pairs
import numpy as np

STEPS = 100_000  # as its tutorial on finetuning has for discrete CQL on a CartPole log
PEERS = {"CQL": d3rlpy.algos.DiscreteCQLConfig, "BCQ": d3rlpy.algos.DiscreteBCQConfig}


class Peer:
    def __init__(self, name: str, pair: log_pairs.Pair) -> None:
        self.task, columns = pair.task, pair.columns
        is_last = np.diff(columns["episode"], append=-1) != 0
        ended = columns["terminated"]
        dataset = d3rlpy.dataset.MDPDataset(
            self.inputs(columns["obs"]),
            columns["action"],
            columns["reward"].astype("f4"),
            terminals=ended,
            timeouts=is_last & ~ended,
        )
        d3rlpy.seed(0)
        scaler = d3rlpy.preprocessing.StandardObservationScaler()
        self.learner = PEERS[name](observation_scaler=scaler).create()
        quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
        self.learner.fit(dataset, n_steps=STEPS, n_steps_per_epoch=STEPS, **quiet)

    def inputs(self, obs: np.ndarray) -> np.ndarray:
        """Labels are one-hot, as nfq has them."""
        if self.task.form == "labels":
            obs = np.hstack(
                [np.eye(size)[x] for size, x in zip(self.task.sizes, obs.T, strict=True)]
            )
        return obs.astype("f4")

    def act(self, obs: np.ndarray) -> int:
        return int(self.learner.predict(self.inputs(obs[None]))[0])


def main(*numbers: str) -> None:
    for number in map(int, numbers):
        pair = log_pairs.draw(number)
        for name in PEERS:
            start = time.process_time()
            peer = Peer(name, pair)
            seconds = time.process_time() - start
            grade = pair.task.grade(pair.task.shares(peer))
            print(f"Pair {number}, {name}: grade {grade:.2f}, in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
