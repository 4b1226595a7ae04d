"""`nfq train`, a Hydra app."""

from nfq.config import Config, from_words


def main(argv: list[str]) -> None:
    # Hydra takes longer to load than CartPole takes to solve, so plain words go round it.
    # tests/cli/test_train.py holds the two ways to the same config.
    if all(map(_is_plain, argv)):
        run(from_words(argv))
    else:
        from nfq.cli import hydra_app

        hydra_app.main(argv)


def _is_plain(word: str) -> bool:
    key, equals, text = word.partition("=")
    return bool(equals) and not key.lstrip("+").startswith(("-", "~", "hydra")) and "${" not in text


def run(config: Config) -> None:
    from nfq.cli.outcome import print_outcome
    from nfq.run.start import train

    print_outcome(train(config, verbose=True))
