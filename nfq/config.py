from dataclasses import dataclass
from typing import Any


@dataclass
class DataConfig:
    path: Any = None  # a log or a list of logs
    obs: list[str] | None = None  # observation columns; null is all but the clock and index
    action: str = "action"
    reward: str = "reward"
    categorical: list[str] | None = None  # observation columns that hold labels, not amounts
    decimal: str | None = None  # "." or ","; needed only where a file is ambiguous
    sheet: str | None = None  # the sheet to read, where a workbook has several
    reward_fn: Any = None  # "module:function" that recomputes the rewards
