"""Values as C writes them."""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

ACTIVATIONS = {None: 0, "relu": 1, "tanh": 2, "sigmoid": 3}


class Sections(NamedTuple):
    """What a kind of policy adds to a header."""

    usage: str
    outputs: str  # the end of a #define
    tables: str
    functions: str


def units_weights(matrix: np.ndarray, bias: np.ndarray) -> list[float]:
    """As the header's dense layer reads them."""
    return np.c_[matrix, bias].ravel().tolist()


def literal(value: str | float | Sequence) -> str:
    if isinstance(value, str):  # octal escapes leave no way out of the string
        plain = "".join(
            chr(byte)
            if (chr(byte).isalnum() and byte < 128) or byte in b"_-=."
            else f"\\{byte:03o}"
            for byte in value.encode()
        )
        return f'"{plain}"'
    if isinstance(value, Sequence):
        return "{" + ", ".join(map(literal, value)) + "}"
    return str(int(value)) if isinstance(value, int) else f"{np.float32(value):.8e}f"


def numbered_comment(array: str, names: list[str]) -> str:
    """Only harmless ASCII is kept, so that no name can end the comment or its line."""
    plain = [re.sub(r"[^\w .%()\[\]/+-]", "_", name, flags=re.ASCII) for name in names]
    return "".join(f"/* {array}[{at}]: {name} */\n" for at, name in enumerate(plain))


def table(declaration: str, values: Sequence) -> str:
    body = textwrap.fill(
        literal(values),
        96,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return f"static {declaration} =\n    {body};\n"
