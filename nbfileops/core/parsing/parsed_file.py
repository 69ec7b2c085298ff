"""One file's columns. Text gets its type only later, from the values of all files together."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pandas as pd

from nbfileops.base.errors import FileOpsError, error
from nbfileops.core.parsing.budget import Budget
from nbfileops.core.parsing.options import ParseOptions

Remarks = dict[int, str]  # What is said of some files, by their position in the read.
Notify = Callable[[Remarks], None]
STRICT = "--strict makes this a failure."


@dataclass(frozen=True)
class Column:
    # cells: text that may stand for anything. strings: text that is no number, but may be dates.
    # typed: Arrow values, whole or in chunks. objects: a list of Python values.
    kind: Literal["cells", "strings", "typed", "objects"]
    values: Any


@dataclass
class ParsedFile:
    """A parser fills it in."""

    url: str
    options: ParseOptions
    budget: Budget
    parser: str | None = None
    compression: str | None = None
    count: int = 0
    stated_count: int | None = None  # Of all rows, where --fields learns it without reading them.
    names: list[str] = field(default_factory=list)  # Also those that --columns leaves out.
    columns: dict[str, Column] = field(default_factory=dict)  # By new name.
    left_out: dict[str, Column] = field(default_factory=dict)  # Kept only as `Evidence`.
    row_positions: npt.NDArray[np.int64] | None = None  # Among all rows, blank ones included.
    labels: "pd.Index[Any] | None" = None  # A saved index, under the name that options know it by.
    semicolons: bool = False  # As saved where the decimal mark is a comma.
    date_system: str = "1900"  # That of its serial dates, where a workbook states another.
    header_may_be_data: bool = False  # Its first row looks like the rest, which is all text.
    notices: list[str] = field(default_factory=list)

    def add(self, name: str, column: Column) -> None:
        new_name = self.options.renamed(name)
        if new_name in self.columns:
            raise self.failure(f"two columns would be named {quoted(new_name)}. Change --rename.")
        self.columns[new_name] = column

    def spend(self, count: int) -> None:
        self.budget.spend(count, self.url)

    def place(self, index: int) -> str:
        if self.row_positions is None:
            return f"record {index + 1:,}"
        return f"row {self.row_positions[index] + 1:,}"

    def warn(self, doubt: str) -> None:
        if self.options.strict:
            raise self.failure(f"{doubt} {STRICT}")
        self.notices.append(f"{self.url}: {doubt}")

    def failure(self, cause_and_cure: str) -> FileOpsError:
        return error("parse_failed", f"{self.url}: {cause_and_cure}")


class FilesFailedError(Exception):
    """Files whose columns or values do not fit the read."""

    def __init__(self, causes: Remarks) -> None:
        self.causes = causes


class TypeInDoubtError(FilesFailedError):
    """The column stays text, and the causes become a notice."""


def quoted(value: object) -> str:
    """A file's own text for a message: short, on one line, and with no control characters."""
    text = str(value)
    return repr(text if len(text) <= 50 else f"{text[:50]}…")
