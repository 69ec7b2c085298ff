"""Tells which notebook cell is running, and which run of it this is."""

import sys
from dataclasses import dataclass
from typing import Any

from nbfileops.api.output.foreground import WATCH_OUTPUT


def running_shell() -> Any:
    """IPython's shell, if there is one. Imports nothing where there is none."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def in_kernel() -> bool:
    return hasattr(running_shell(), "kernel")


@dataclass(frozen=True, eq=False)
class CellRun:
    execution: object = None  # None outside IPython, and in a watch's callback.
    cell: str | None = None  # None where the front end does not name its cells.

    def is_same(self, other: "CellRun") -> bool:
        return self.execution is not None and self.execution is other.execution

    def repeats(self, earlier: "CellRun") -> bool:
        return self.cell is not None and self.cell == earlier.cell and not self.is_same(earlier)


def this_cell() -> CellRun:
    shell = None if WATCH_OUTPUT.get() else running_shell()
    if not (execution := shell and getattr(shell.displayhook.exec_result, "info", None)):
        return CellRun()
    request = getattr(shell, "parent_header", None) or {}
    return CellRun(execution, request.get("metadata", {}).get("cellId"))
