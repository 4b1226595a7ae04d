import argparse
import dataclasses
import math
import os
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np

from nfq.base import files
from nfq.base.errors import InputError
from nfq.base.imports import install_hint, require
from nfq.cli.arguments import add_policy_choice, at_least, output_path, playing_config
from nfq.rollout.play import Player
from nfq.run import folder

if TYPE_CHECKING:
    from PIL.Image import Image

WIDTH = 480
SMALLEST = 100  # pixels. A smaller picture is enlarged.
FRAMES_PER_SECOND = 25  # browsers slow down a GIF that is much faster


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("nfq record", description="Show a policy at work, as a GIF.")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("words", metavar="KEY=VALUE", nargs="*", help="env.*")
    parser.add_argument("--out", required=True, metavar="FILE.gif")
    parser.add_argument("--steps", type=at_least(1), default=500, metavar="N", help="at most")
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="S", help="of the episode")
    add_policy_choice(parser)
    args = parser.parse_intermixed_args(argv)
    out = output_path(args.out, ".gif")
    env = playing_config(args.run, args.words, "env.").env
    env = dataclasses.replace(env, kwargs={**env.kwargs, "render_mode": "rgb_array"})
    policy = folder.load_for_command(args.run, args.policy_seed, args.which)
    for driver in "SDL_VIDEODRIVER", "SDL_AUDIODRIVER":
        os.environ.setdefault(driver, "dummy")

    frames, total = [], 0.0
    with Player(env, policy, args.seed) as player:
        for step, (*_, outcome) in zip(range(args.steps), player.episode(0), strict=False):
            total += float(outcome.reward[0])
            simulator = player.envs.instances[0].env
            rate = simulator.metadata.get("render_fps") or FRAMES_PER_SECOND
            skip = math.ceil(rate / FRAMES_PER_SECOND)
            if step % skip == 0:
                frames.append(_frame(simulator, env.id))
    with files.atomic(out) as file:
        frames[0].save(
            file,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=1000 * skip / rate,
            loop=0,
        )
    print(f"Wrote {out}: {step + 1} steps, return {total:.5g}.")


def _frame(simulator: gym.Env, name: str | None) -> "Image":
    pillow = require("PIL.Image", "record")
    try:
        image = pillow.fromarray(_as_bytes(np.asarray(simulator.render())))
    except Exception as error:
        fix = "It needs a render() that returns an RGB array for render_mode='rgb_array'."
        if "pygame" in str(error):
            fix = install_hint("record")
        raise InputError(f"Cannot draw {name}: {error!r:.300}\n{fix}") from None
    if max(image.size) < SMALLEST:
        factor = WIDTH // max(image.size)
        image = image.resize([factor * side for side in image.size], pillow.Resampling.NEAREST)
    image.thumbnail((WIDTH, WIDTH))
    return image.quantize(64)


def _as_bytes(frame: np.ndarray) -> np.ndarray:
    """Floats run from 0 to 1, as MinAtar's do."""
    return (255 * frame).round().astype(np.uint8) if frame.dtype.kind == "f" else frame
