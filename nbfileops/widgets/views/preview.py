"""The head of a table, JSON, text or an image."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from nbfileops.api.options.quantities import counted, readable_size
from nbfileops.widgets.state.preview import Preview, preview
from nbfileops.widgets.state.tasks import Task
from nbfileops.widgets.views.parts import (
    block,
    cut,
    error_note,
    grid,
    html,
    put,
    state_note,
    waiting_note,
)
from nbfileops.widgets.views.sheet import Sheet, SheetOwner

MOST_COLUMNS = 60
LONGEST_CELL = 300


class PreviewSheet(Sheet):
    def __init__(self, owner: SheetOwner, record: dict[str, Any]) -> None:
        super().__init__(owner, "eye", record["relative_path"])
        self._size = readable_size(record["size"] or 0)
        self._body = html(waiting_note("Reading…"), "nbf-fill")
        self.content.children = (self._body,)
        self._drawn = False
        file = owner.browser.location_of(record)
        self._task: Task[Preview] = Task(
            lambda _: preview(file, record["size"] or 0), owner.browser.questions, owner.redraw
        )
        self._task.start()

    @property
    def code(self) -> str:
        return self._task.result.code if self._task.result else ""

    def draw(self) -> None:
        if self._drawn or not self._task.ended.is_set():
            return
        self._drawn = True
        head, notes = self._task.result, [self._size]
        if head is None:
            put(self._body, value=error_note("This cannot be read", str(self._task.error)))
        elif head.table is not None:
            notes += [_columns_note(head.table), head.note]
            put(self._body, value=_table(head.table))
        elif head.text is not None:
            notes.append(head.note)
            put(self._body, value=block(head.text, "nbf-text"))
        elif head.image is not None:
            picture = widgets.Image(
                value=head.image, format=head.image_format, _dom_classes=["nbf-picture"]
            )
            put(self._body, value="", classes={"nbf-hidden": True})
            self.content.children = (self._body, picture)
        else:
            put(self._body, value=state_note("file", "No preview", head.note))
        put(self.note, value=cut(" · ".join(filter(None, notes))))

    def close(self) -> None:
        self._task.cancel()
        super().close()


def _columns_note(table: pd.DataFrame) -> str:
    columns = counted(table.shape[1], "column")
    return f"{MOST_COLUMNS} of {columns}" if table.shape[1] > MOST_COLUMNS else columns


def _table(table: pd.DataFrame) -> str:
    table = table.iloc[:, :MOST_COLUMNS]
    is_number = (
        column.dropna().astype(str).str.fullmatch(r"-?[\d.,]+").all() for _, column in table.items()
    )
    kinds = ["nbf-number" if each else "" for each in is_number]
    head = list(map(cut, table.columns, kinds))
    rows = (list(map(_cell, row, kinds)) for row in table.itertuples(index=False, name=None))
    return grid(head, rows)


def _cell(value: Any, kind: str) -> str:
    text = "" if pd.isna(value) is True else str(value)
    return cut(text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…", kind)
