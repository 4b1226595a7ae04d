"""A cached kernel is the one that its source describes, whatever has happened to the cache."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

from nfq.base import kernel_cache

FILES = {
    "__init__.py": "",
    "constants.py": "from typing import NamedTuple\nGAIN = 2\n"
    "class Pair(NamedTuple):\n    first: float\n    second: float\n",
    "inner.py": "from nfq.base.jit import kernel\nfrom kernels.constants import GAIN\n"
    "@kernel\ndef scaled(x):\n    return GAIN * x\n",
    "outer.py": "from nfq.base.jit import entry\nfrom kernels.inner import scaled\n"
    "@entry\ndef first(pair):\n    return scaled(pair.first) + 1\n"
    "@entry\ndef other(x):\n    return x - 1\n",
}


@pytest.fixture
def run(monkeypatch):
    """As a new process would. Returns the results, and which entries it compiled."""
    Path("kernels").mkdir()
    for name, text in FILES.items():
        Path("kernels", name).write_text(text)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    sys.path.insert(0, str(Path.cwd()))

    def call():
        for name in [name for name in sys.modules if name.startswith("kernels")]:
            del sys.modules[name]
        importlib.invalidate_caches()
        outer, constants = (importlib.import_module(f"kernels.{x}") for x in ("outer", "constants"))
        results = outer.first(constants.Pair(first=10.0, second=20.0)), outer.other(5)
        return results, [x.__name__ for x in (outer.first, outer.other) if x._cache_misses]

    assert call() == ((21, 4), ["first", "other"])
    return call


@pytest.mark.parametrize(
    ("file", "old", "new", "result", "compiled"),
    [
        ("inner.py", "@kernel", "# A comment.\n@kernel", 21, []),
        ("inner.py", "GAIN * x", "GAIN + x", 13, ["first"]),
        ("constants.py", "GAIN = 2", "GAIN = 3", 31, ["first"]),
        ("outer.py", "+ 1", "+ 2", 22, ["first"]),
        ("constants.py", "first: float\n    second", "second: float\n    first", 21, ["first"]),
    ],
)
def test_an_edit_recompiles_the_entries_that_reach_it(run, file, old, new, result, compiled):
    Path("kernels", file).write_text(FILES[file].replace(old, new))
    assert run() == ((result, 4), compiled)


def test_a_kernel_that_has_moved_is_compiled_again(run):
    Path("kernels/inner.py").rename("kernels/moved.py")
    Path("kernels/outer.py").write_text(FILES["outer.py"].replace("inner", "moved"))
    assert run() == ((21, 4), ["first"])


@pytest.mark.parametrize("damage", ["cut", "empty", "zeroed"])
def test_a_damaged_file_is_compiled_again(run, damage):
    (path,) = Path("kernels").rglob("*first*.kernel")
    content = path.read_bytes()
    damaged = {
        "cut": content[:900],
        "empty": b"",
        "zeroed": content[:900] + bytes(99) + content[999:],
    }
    path.write_bytes(damaged[damage])
    assert run() == ((21, 4), ["first"])
    assert run() == ((21, 4), [])


def test_a_cache_that_cannot_be_written_costs_only_time(run, capsys):
    for path in Path("kernels").rglob("*.kernel"):
        path.unlink()
        path.mkdir()
    kernel_cache._say.cache_clear()
    assert run() == ((21, 4), ["first", "other"])
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err
    assert len(list(Path("kernels/__pycache__").iterdir())) == 2


def test_the_episodes_do_not_depend_on_the_optimizers(monkeypatch):
    from nfq.engines.compiled import layer_norm, q_learning_loop, step
    from nfq.rollout.compiled_stepper import _play

    def fingerprints():
        return [kernel_cache.fingerprint(entry) for entry in (_play, q_learning_loop.fit)]

    play, fit = fingerprints()
    monkeypatch.setattr(step, "EPSILON", 1.0)
    assert [a == b for a, b in zip(fingerprints(), (play, fit), strict=True)] == [True, False]
    monkeypatch.setattr(layer_norm, "NORM_EPSILON", 1.0)  # which only vector code reads
    assert fingerprints()[0] != play


def test_indexing_in_a_kernel_is_pythons():
    from nfq.base.jit import entry

    def read(table, row, start, stop, out):
        for run in table[row, start:stop], table[row][start:], table[row, :stop]:
            out[0] = 100 * out[0] + len(run)
            for value in run[1:]:
                out[1] += value
        out[-1] = table[row, start % 5] + table[np.uint64(1)][-1]

    table, compiled = np.arange(15.0).reshape(3, 5) ** 2, entry(read)
    for row, start, stop in np.ndindex(6, 15, 15):
        found, expected = np.zeros((2, 3))
        compiled(table, row - 3, start - 7, stop - 7, found)
        read(table, row - 3, start - 7, stop - 7, expected)
        assert found.tolist() == expected.tolist()
