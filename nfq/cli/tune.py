import argparse
import functools
import textwrap
from pathlib import Path

from nfq.base import files
from nfq.base.errors import InputError
from nfq.base.imports import require
from nfq.cli.outcome import command
from nfq.run import folder
from nfq.run.trainer import Trainer
from nfq.tools import search_space, tune

DEFAULTS = {"tune.trials": 30, "tune.confirm_seeds": 10}
SEEDS_PER_TRIAL = 4
OWN_RANGES = (
    "A key that you give one value is held fixed. Any key may be given its own choices or range, "
    "as in net=small,large, fit.k='range(8,65,8)' or optimizer.lr='tag(log,interval(1e-4,1e-2))'."
)


def main(argv: list[str]) -> None:
    ranges = (f"  {key:24}{search_space.in_words(x)}" for key, x in search_space.DEFAULT.items())
    parser = argparse.ArgumentParser(
        "nfq tune",
        description="\n".join(["Search these keys:", *ranges, "", textwrap.fill(OWN_RANGES)]),
        epilog=textwrap.fill(
            f"Its own keys: {tune.words(DEFAULTS)}. num_seeds={SEEDS_PER_TRIAL} is for each "
            "trial. The same command with the same run_dir continues a search."
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("words", metavar="KEY=VALUE", nargs="*", help="as for nfq train")
    own, words = dict(DEFAULTS), []
    for word in parser.parse_args(argv).words:
        key, _, text = word.lstrip("+").partition("=")
        if not key.startswith("tune."):
            words.append(word)
        elif key in own and text.isdigit() and int(text):
            own[key] = int(text)
        else:
            raise InputError(f"Expected {' or '.join(own)} with a whole number from 1, not {word}.")
    fixed, swept = search_space.split_words([f"num_seeds={SEEDS_PER_TRIAL}", *words])
    base = tune.trial_config(fixed, {})
    for key, dimension in swept.items():  # refuses a bad value before any trial is run
        for value in search_space.extremes(dimension):
            tune.trial_config(fixed, {key: value})
    require("optuna", "tune")
    with Trainer(base):  # refuses a bad task before a folder is made
        directory = Path(base.run_dir).expanduser() if base.run_dir else folder.new_folder("tune")
    with files.writing(directory):
        directory.mkdir(parents=True, exist_ok=True)
    if (directory / tune.PRESET).exists() and not (directory / tune.STUDY).exists():
        raise InputError(f"{directory / tune.PRESET} would be overwritten. Choose another run_dir.")

    with folder.locked(directory), tune.open_database(directory) as database:
        search = tune.Search(fixed, swept, directory, database)
        try:
            search.run(own["tune.trials"], functools.partial(print, flush=True))
            winner, start = search.confirm(own["tune.confirm_seeds"])
        except KeyboardInterrupt as error:
            error.add_note(
                f"Continue with: {command('nfq', 'tune', *argv, f'run_dir={directory}')}"
            )
            raise
        verdict = (
            f"On {len(winner)} fresh seeds the winner scores {winner.mean():.5g}, and the starting "
            f"settings {start.mean():.5g}. It is ahead on {(winner > start).sum()}."
        )
        preset = search.write_preset(verdict)
        print(f"Winner: {tune.words(search.study.best_params)}\n{verdict}")
    if winner.mean() <= start.mean():
        print("The gain is not confirmed: keep the starting settings, or raise num_seeds.")
    print(f"Train with it: {command('nfq', 'train', f'preset={preset}')}")
