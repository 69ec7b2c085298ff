"""Draws a usage table."""

from typing import TYPE_CHECKING

import pandas as pd

from nbfileops.api.analysis.views import readable_sizes
from nbfileops.api.options.definitions import converted, whole_number
from nbfileops.api.options.quantities import counted
from nbfileops.base.errors import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNITS = ("bytes", "KB", "MB", "GB", "TB", "PB")
LONGEST_LABEL = 44


def plot(usage: pd.DataFrame, top: int, ax: "Axes | None") -> "Axes":
    top = converted("top", whole_number(1), top)
    pyplot = require("matplotlib.pyplot", "df.files.plot", "plot")
    subject = str(usage.index.name).replace("_", " ")
    labels = [_shortened(str(label)) for label in usage.index]
    files, sizes = usage["files"].tolist(), usage["bytes"].tolist()
    colours = ["C0"] * len(labels)
    if len(labels) > top + 1 and subject != "age":
        labels[top:], colours[top:] = [counted(len(labels) - top, "other")], ["0.65"]
        files[top:], sizes[top:] = [sum(files[top:])], [sum(sizes[top:])]
    if ax is None:
        ax = pyplot.subplots(figsize=(8, 1.4 + 0.32 * len(labels)), layout="constrained")[1]
    power = min((len(str(max(sizes, default=0))) - 1) // 3, len(UNITS) - 1)
    lengths = [size / 1000**power for size in sizes]
    *shown, total = readable_sizes(pd.Series([*sizes, sum(sizes)]))
    bars = ax.barh(range(len(labels)), lengths, color=colours)
    notes = [f"{size}, {counted(count, 'file')}" for size, count in zip(shown, files, strict=True)]
    ax.bar_label(bars, notes, padding=4, fontsize="small")
    # Names stay text: between dollar signs matplotlib would read a formula.
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.set_xlim(0, 1.35 * max(lengths, default=0) or 1)
    ax.set_xlabel(f"Size ({UNITS[power]})")
    ax.set_ylabel(subject.capitalize(), parse_math=False)
    title = f"{total} in {counted(sum(files), 'file')}, by {subject}"
    ax.set_title(title, loc="left", parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _shortened(label: str) -> str:
    half = LONGEST_LABEL // 2
    label = label if len(label) <= LONGEST_LABEL else f"{label[:half]}…{label[-half:]}"
    return "".join(char if char.isprintable() else " " for char in label)
