"""The programs that scripts/benchmarks/process.py races against.

usage: python scripts/benchmarks/peers.py {dqn,ppo,book,sac,pendulum,atari} SEED THREADS
"""

import sys
import time
from collections.abc import Callable

import gymnasium as gym
import numpy as np
import torch


def mean_return(act: Callable[[np.ndarray], np.ndarray], episodes: int, seed: int) -> float:
    """All episodes at once in Gymnasium's own batched CartPole, which is the fastest it has."""
    envs = gym.make_vec("CartPole-v1", episodes, vectorization_mode="vector_entry_point")
    obs, _ = envs.reset(seed=seed)
    running, total = np.ones(episodes, bool), 0
    while running.any():
        obs, _, terminated, truncated, _ = envs.step(act(obs))
        total += running.sum()
        running &= ~(terminated | truncated)
    return total / episodes


def is_solved(act: Callable[[np.ndarray], np.ndarray], seed: int) -> bool:
    """nfq's test: 10 episodes first, and 100 fresh ones if those pass."""
    return mean_return(act, 10, 2 * seed) >= 475 and mean_return(act, 100, 2 * seed + 1) >= 475


def stable_baselines(name: str, seed: int) -> None:
    """With the settings of RL Baselines3 Zoo, until solved. Checked every 1,024 steps."""
    from stable_baselines3 import DQN, PPO
    from stable_baselines3.common.env_util import make_vec_env

    if name == "ppo":
        budget, envs = 100_000, make_vec_env("CartPole-v1", 8, seed)
        settings = dict(n_steps=32, batch_size=256, n_epochs=20, gamma=0.98, gae_lambda=0.8)
        settings |= dict(learning_rate=lambda left: 1e-3 * left, clip_range=lambda left: 0.2 * left)
        model = PPO("MlpPolicy", envs, ent_coef=0, seed=seed, device="cpu", **settings)
    else:
        budget = 50_000
        settings = dict(learning_rate=2.3e-3, batch_size=64, buffer_size=100_000, gamma=0.99)
        settings |= dict(learning_starts=1000, train_freq=256, gradient_steps=128)
        settings |= dict(exploration_fraction=0.16, exploration_final_eps=0.04)
        settings |= dict(target_update_interval=10, policy_kwargs={"net_arch": [256, 256]})
        model = DQN("MlpPolicy", "CartPole-v1", seed=seed, device="cpu", **settings)

    def goes_on(*_: object) -> bool:
        steps = model.num_timesteps
        return bool(steps % 1024) or not is_solved(
            lambda x: model.predict(x, None, None, True)[0], steps
        )

    model.learn(budget, goes_on)
    print(model.num_timesteps)


def sac(seed: int) -> None:
    """Prints the seconds for 10,000 steps of Hopper at its defaults, and for nothing else."""
    from stable_baselines3 import SAC

    model = SAC("MlpPolicy", "Hopper-v5", seed=seed, device="cpu")
    start = time.perf_counter()
    model.learn(10_000)
    print(time.perf_counter() - start)


def pendulum(seed: int) -> None:
    """SAC with the Zoo's settings, until 100 episodes average -200. Checked every 200 steps."""
    from stable_baselines3 import SAC

    model = SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=seed, device="cpu")
    envs = {count: gym.make_vec("Pendulum-v1", count) for count in (3, 100)}

    def mean_return(episodes: int) -> float:
        obs, total = envs[episodes].reset(seed=model.num_timesteps + episodes)[0], 0.0
        for _ in range(200):
            obs, rewards, *_ = envs[episodes].step(model.predict(obs, deterministic=True)[0])
            total += rewards.mean()
        return total

    def goes_on(*_: object) -> bool:
        return bool(model.num_timesteps % 200) or mean_return(3) < -200 or mean_return(100) < -200

    model.learn(20_000, goes_on)
    print(model.num_timesteps)


def atari(seed: int) -> None:
    """Prints DQN's steps per second, with preset=atari's network, batch and updates."""
    import ale_py
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack
    from torch import nn

    import nfq
    from nfq.networks.convolutional import strips

    with nfq.Trainer(nfq.load_config("preset=atari", "collect.workers=0")) as trainer:
        network, fit, collect = trainer.fitter.network, trainer.config.fit, trainer.config.collect

    class Strips(nn.Module):
        def forward(self, maps: torch.Tensor) -> torch.Tensor:
            return strips(maps.permute(0, 2, 3, 1))

    class Layers(BaseFeaturesExtractor):
        def __init__(self, space: gym.Space) -> None:
            super().__init__(space, network.dense.hidden[-1])
            self.layers = nn.Sequential()
            for x in network.convolutions:
                self.layers.append(nn.Conv2d(x.inputs[2], x.filters, x.kernel, x.stride))
                self.layers.extend([nn.GroupNorm(1, x.filters, affine=False), nn.ReLU()])
            self.layers.append(Strips())
            for width in network.dense.hidden:
                norm = nn.LayerNorm(width, elementwise_affine=False)
                self.layers.extend([nn.LazyLinear(width), norm, nn.ReLU()])
            self.layers(torch.zeros(1, *space.shape))

        def forward(self, images: torch.Tensor) -> torch.Tensor:
            return self.layers(images)

    def game() -> gym.Env:
        gym.register_envs(ale_py)
        return gym.make("BreakoutNoFrameskip-v4")

    envs = VecFrameStack(make_atari_env(game, collect.num_envs, seed, vec_env_cls=SubprocVecEnv), 4)
    settings = dict(batch_size=fit.batch_size, buffer_size=20_000, learning_starts=0)
    settings |= dict(train_freq=collect.steps // collect.num_envs, gradient_steps=fit.steps)
    settings |= dict(policy_kwargs={"features_extractor_class": Layers, "net_arch": []})
    model = DQN("CnnPolicy", envs, seed=seed, device="cpu", **settings)
    assert sum(x.numel() for x in model.q_net.parameters()) == network.size
    model.learn(collect.steps)
    start = time.perf_counter()
    model.learn(3 * collect.steps, reset_num_timesteps=False)
    print(3 * collect.steps / (time.perf_counter() - start))
    envs.close()


def book(seed: int, iterations: int = 100) -> None:
    """`preset=book` as most people would write it: one environment, and a forward pass a step."""
    torch.manual_seed(seed)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    net = torch.nn.Sequential(linear(4, 512), relu(), linear(512, 128), relu(), linear(128, 2))
    optimizer, rng = torch.optim.RMSprop(net.parameters(), lr=5e-4), np.random.default_rng(seed)
    env, test_env = gym.make("CartPole-v1"), gym.make("CartPole-v1")
    obs, _ = env.reset(seed=seed)
    test_env.reset(seed=seed + 1)

    @torch.no_grad()
    def greedy(obs: np.ndarray) -> int:
        return int(net(torch.from_numpy(obs)).argmax())

    def evaluate(episodes: int) -> int:
        steps = 0
        for _ in range(episodes):
            (state, _), over = test_env.reset(), False
            while not over:
                state, _, terminated, truncated, _ = test_env.step(greedy(state))
                steps, over = steps + 1, terminated or truncated
        return steps

    solved, tested = False, 0
    for _ in range(iterations):
        batch = []
        for _ in range(1024):
            action = int(rng.integers(2)) if rng.random() < 0.5 else greedy(obs)
            following, reward, terminated, truncated, _ = env.step(action)
            batch.append((obs, action, np.float32(reward), following, terminated))
            obs = env.reset()[0] if terminated or truncated else following
        states, actions, rewards, nexts, ended = (
            torch.from_numpy(np.array(column)) for column in zip(*batch, strict=True)
        )
        for _ in range(40):
            with torch.no_grad():
                target = rewards + net(nexts).max(1).values * ~ended
            loss = (net(states).gather(1, actions[:, None])[:, 0] - target).pow(2).mul(0.5).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        tested += (steps := evaluate(10))
        if steps >= 4750 and not solved:
            tested += (steps := evaluate(100))
            solved = steps >= 47_500
    print(tested)


if __name__ == "__main__":
    name, seed, threads = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(threads)
    if name in ("ppo", "dqn"):
        stable_baselines(name, seed)
    else:
        {"book": book, "sac": sac, "pendulum": pendulum, "atari": atari}[name](seed)
