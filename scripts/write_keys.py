"""Writes the tables of keys in docs/keys.md from nfq/config/schema.py. Run it in the venv.

Each table there holds all the keys of the sections that it already has a key of.
"""

import ast
import inspect
import itertools
import json
import re
from pathlib import Path

import nfq
from nfq.config import schema
from nfq.config.keys import all_fields, flatten

PAGE = Path(__file__).parents[1] / "docs" / "keys.md"
HEADER = "| Key | Default | Range | Meaning |\n|---|---|---|---|\n"


def meanings() -> dict[str, str]:
    """The text that follows each field."""
    found = {}
    for section in ast.parse(inspect.getsource(schema)).body:
        for field, text in itertools.pairwise(getattr(section, "body", ())):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                key = getattr(schema, section.name).prefix() + field.target.id
                found[key] = " ".join(text.value.value.split())
    return found


def range_in_words(limits: dict) -> str:
    low = f"above {limits['above']:,}" if "above" in limits else f"{limits.get('at_least', 0):,}"
    if "at_most" in limits:
        return f"{low} to {limits['at_most']:,}"
    if limits.get("below") == 1:
        return f"{low} to below 1"
    if "at_least" in limits:
        return f"from {low}"
    return low if "above" in limits else ""


def rows() -> dict[str, str]:
    defaults, texts, found = flatten(nfq.Config().to_dict()), meanings(), {}
    for key, field in all_fields().items():
        cells = f"`{key}`", f"`{json.dumps(defaults[key])}`", range_in_words(field.metadata)
        found[key] = f"| {' | '.join(cells)} | ".replace('"', "").replace("  ", " ")
        found[key] += f"{texts[key]} |\n"
    return found


def section_of(key: str) -> str:
    return key.partition(".")[0] if "." in key else ""


def with_tables(page: str) -> str:
    def table(old: re.Match) -> str:
        sections = set(map(section_of, re.findall(r"^\| `(.*?)`", old[0], re.M)))
        return HEADER + "".join(row for key, row in rows().items() if section_of(key) in sections)

    return re.sub(re.escape(HEADER) + r"(\|.*\n)+", table, page)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
