"""Tiny tasks whose observation is an image, and torch modules as a user would write them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SIDE = 6


class Catch(gym.Env):
    """A ball falls, and a paddle must be under it. That pays 1, and a miss -1."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, layout="gray", zoom=1, dtype="uint8", continuous=False, render_mode=None):
        self.layout, self.zoom, self.dtype = layout, zoom, dtype
        self.render_mode = render_mode
        self.row = self.ball = self.paddle = 0
        self.observation_space = spaces.Box(0, 255, self.observe().shape, dtype)
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = 0
        self.ball, self.paddle = self.np_random.integers(SIDE, size=2)
        return self.observe(), {}

    def step(self, action):
        self.paddle = int(np.clip(self.paddle + round(np.sum(action)), 0, SIDE - 1))
        self.row += 1
        has_landed = self.row == SIDE - 1
        reward = (1 if self.ball == self.paddle else -1) if has_landed else 0
        return self.observe(), reward, has_landed, False, {}

    def render(self):
        image = np.zeros((SIDE, SIDE, 3), np.uint8)
        image[self.row, self.ball, 0] = 200
        image[-1, self.paddle, 2] = 100
        return image.repeat(self.zoom, 0).repeat(self.zoom, 1)

    def observe(self):
        image = self.render()
        layouts = {"gray": image.max(2), "last": image, "first": image.transpose(2, 0, 1)}
        return layouts[self.layout].astype(self.dtype)


class Static(gym.Env):
    """No frame comes twice. A life is lost at every third step, and the episode ends with two."""

    observation_space = spaces.Box(0, 255, (5, 7), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {"lives": 2}

    def step(self, action):
        self.count += 1
        return self.observe(), action, self.count == 6, False, {"lives": 2 - self.count // 3}

    def observe(self):
        return self.np_random.integers(256, size=(5, 7), dtype=np.uint8)


gym.register("Catch-v0", f"{__name__}:Catch", max_episode_steps=SIDE)
gym.register("Static-v0", f"{__name__}:Static", max_episode_steps=9)


def mlp(obs_shape, outputs):
    from torch import nn

    layers = nn.Linear(int(np.prod(obs_shape)), 48), nn.LayerNorm(48), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(48, outputs))


def convnet(obs_shape, outputs):
    """It has a lazy layer, a frozen one and a buffer, all of them random."""
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("offset", torch.randn(obs_shape))
            self.conv = nn.Conv2d(obs_shape[0], 4, 3)
            self.conv.bias.requires_grad_(False)
            self.last = nn.LazyLinear(outputs)

        def forward(self, x):
            return self.last(self.conv(x + self.offset).relu().flatten(1))

    return Net()


def recurrent(obs_shape, outputs):
    """It reads an observation's values as a sequence."""
    from torch import nn

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(1, 8, num_layers=2, dropout=0.5, batch_first=True)
            self.last = nn.Linear(8, outputs)

        def forward(self, obs):
            return self.last(self.gru(obs[:, :, None])[0][:, -1])

    return Recurrent()


def branching(obs_shape, outputs):
    """It reads a value back to the host, which a CUDA graph cannot do."""
    from torch import nn

    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x if x.isfinite().all() else x.nan_to_num())

    return Net(obs_shape[0], outputs)
