"""Each page's `sh` and `python` blocks run in order, in a folder of their own."""

import importlib
import re
import shlex
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import write_keys
import yaml
from helpers import ROOT

import nfq
from nfq.config.keys import all_keys, flatten
from nfq.config.resolve import Facts, resolve

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install, serve until stopped, or run these tests. CI runs the first two scripts itself.
NOT_RUN = "scripts/train", "scripts/test", "scripts/setup", "pip", "tensorboard", "."


def read(name):
    return (ROOT / "docs" / name).read_text()


def with_marks(page):
    has_claims = re.search(r"^assert ", page.read_text(), re.M)
    return pytest.param(page, id=page.name, marks=[pytest.mark.learns] if has_claims else [])


@pytest.fixture
def forgetting_ids(page):
    """An example's Catch-v1 would make Gymnasium warn of Catch-v0 in every later test."""
    yield
    for name in re.findall(r'gym.register\("(.*?)"', page.read_text()):
        gym.registry.pop(name, None)


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES])
def test_the_examples_run(cli, page, brief_tuning, forgetting_ids):
    sys.path.insert(0, str(Path.cwd()))
    names = {}
    for kind, code in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        if kind == "sh":
            for program, *words in (shlex.split(x, comments=True) for x in code.splitlines()):
                assert program in ("nfq", *NOT_RUN)
                if program == "nfq":
                    cli(*words)
        elif file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
            importlib.invalidate_caches()
        else:
            exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    for path, anchor in re.findall(r"]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", x.replace(" ", "-")) for x in titles]
    for path in re.findall(r"\b(?:scripts|tests)/[\w/.]*\w", text):
        assert (ROOT / path).exists(), path


def test_the_files_of_the_tour_exist():
    files = [path.as_posix() for top in ("nfq", "tests") for path in (ROOT / top).rglob("*.py")]
    for name in re.findall(r"`([\w/]+\.py)`", read("code.md")):
        assert any(path.endswith(f"/{name}") for path in files), name


def test_every_key_is_listed_with_its_default():
    rows = dict(re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", read("keys.md"), re.M))
    plants_last = sorted(all_keys(), key=lambda key: key.startswith("plant."))
    assert list(rows) == plants_last
    defaults = flatten(nfq.Config().to_dict())
    assert {key: yaml.safe_load(text) for key, text in rows.items()} == defaults
    for preset in (ROOT / "conf" / "preset").iterdir():
        assert f"`{preset.stem}`" in read("keys.md")


def test_the_tables_of_keys_are_those_that_the_script_writes():
    assert write_keys.with_tables(read("keys.md")) == read("keys.md")


KINDS_OF_RUN = [
    Facts(has_env=True),
    Facts(has_env=True, actions="continuous", pairs=100),
    Facts(has_env=True, is_image=True),
    Facts(has_env=True, actions="continuous", horizon=20),
    Facts(has_log=True),
    Facts(has_log=True, only_fails=True),
]


@pytest.mark.parametrize("facts", KINDS_OF_RUN)
def test_the_defaults_for_each_kind_of_run_are_listed(facts):
    filled = flatten(resolve(nfq.Config(), facts).to_dict())
    table = read("keys.md").partition("## Defaults by kind of run")[2]
    rows = re.findall(r"^\| `([\w.]+)` \|(.*)\|", table, re.M)
    assert len(rows) > 20
    for key, cells in rows:
        if cell := cells.split("|")[KINDS_OF_RUN.index(facts)].strip():
            assert yaml.safe_load(cell) == filled[key], key


def test_every_metric_and_public_name_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "nfq").rglob("*.py"))
    for tag in re.findall(r'"((?:rollout|eval|train|time)/\w+)"', source):
        assert f"`{tag}`" in read("runs.md")
    for name in nfq.__all__:
        assert f"`{name}" in read("python.md")
