import argparse
import re
import sys
from pathlib import Path

from nfq.base import files
from nfq.base.errors import InputError
from nfq.cli.arguments import add_policy_choice, output_path
from nfq.export.c_header import to_c
from nfq.export.c_plant import VERDICTS
from nfq.export.onnx_model import to_onnx
from nfq.policy.plant.policy import PlantPolicy
from nfq.run import folder


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "nfq export", description="Write a policy that runs without nfq."
    )
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--out", required=True, metavar="FILE", help=".onnx, or .h for C")
    parser.add_argument("--prefix", default="nfq", help="of the names in a C header")
    add_policy_choice(parser)
    args = parser.parse_args(argv)
    out = output_path(args.out, ".onnx", ".h")
    if not re.fullmatch(r"[A-Za-z]\w*", args.prefix, re.ASCII):
        raise InputError(f"--prefix must be a C name, such as valve, not {args.prefix!r}.")
    policy = folder.load_for_command(args.run, args.policy_seed, args.which)
    content = to_c(policy, args.prefix).encode() if out.suffix.lower() == ".h" else to_onnx(policy)
    with files.atomic(out) as file:
        file.write(content)
    is_plant = isinstance(policy, PlantPolicy)
    is_c = out.suffix.lower() == ".h"
    inputs = policy.columns if is_plant and is_c else policy.spaces.feature_names()
    print(f"Wrote {out}. It takes float32 rows of: {', '.join(inputs):.300}")
    if policy.spaces.history and not is_plant:
        keeper = f"{args.prefix}_step keeps them" if is_c else "The caller must keep them"
        print(
            f"A row also holds past steps, which policy.flatten does not advance. {keeper}: see "
            "Deploy in docs/experiments.md."
        )
    if is_plant and policy.verdict != "better":
        print(f"Warning: The verdict is {VERDICTS[policy.verdict or 'none']}.", file=sys.stderr)
    if is_plant and Path(args.run).expanduser().is_dir():
        for doubt in folder.read_summary(args.run).get("model_doubts", ()):
            print(f"Warning: Do not deploy it. Its log supports no model. {doubt}", file=sys.stderr)
