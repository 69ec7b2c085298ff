"""One page of the listing, drawn into a fixed pool of rows."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import ipywidgets as widgets

from nbfileops.api.options.quantities import readable_size
from nbfileops.widgets.state.browser import Browser
from nbfileops.widgets.state.rows import Rows
from nbfileops.widgets.views.parts import (
    Control,
    box,
    button,
    cut,
    error_note,
    hold_clicks,
    html,
    put,
    show,
    span,
    state_note,
    visible,
    waiting_note,
)

Record = dict[str, Any]

COLUMNS = {
    "name": "Name",
    "size": "Size",
    "modified": "Modified (UTC)",
    "storage_class": "Class",
    "status": "Status",
}
LONGEST_NAME = 200  # More than any screen shows; the tooltip has the rest.
_KINDS = {
    "table": ".csv .tsv .parquet .xlsx .xls .orc .avro .feather",
    "file-code": ".json .jsonl .ndjson .xml .html .svg .yaml .yml .toml .py .ipynb .sql .sh",
    "file-image": ".png .jpg .jpeg .gif .webp .tif .tiff .bmp",
    "file-archive": ".zip .gz .bz2 .xz .zst .tar .tgz .7z",
    "file-alt": ".txt .md .log .rst",
    "file-pdf": ".pdf",
}
_ICONS = {suffix: icon for icon, suffixes in _KINDS.items() for suffix in suffixes.split()}
_ERRORS = {
    "source_not_found": "Nothing is there",
    "folder_not_found": "No such folder",
    "bucket_not_found": "No such bucket",
    "access_denied": "Access denied",
    "login_failed": "The login failed",
    "connection_failed": "No connection",
    "timeout": "No answer",
}


class Table:
    def __init__(self, browser: Browser, on_file: Callable[[Record], None] | None) -> None:
        """Without `on_file` it serves to choose a folder, and nothing can be ticked."""
        self._browser, self._on_file = browser, on_file
        self._page_tick = Control(_tick_box("Select this page"), browser.tick_page)
        self._heads = {
            column: button(
                title, "", partial(browser.sort_by, column), f"nbf-{column}", f"Sort by {title}"
            )
            for column, title in COLUMNS.items()
        }
        self._rows = [_Row(at, browser.tick, self._open) for at in range(browser.page_size)]
        self._state = html(kinds="nbf-cover")
        self._opened: Record = {}
        self._drawn: tuple[Rows, int] | None = None
        self._body = box("nbf-body", *(row.widget for row in self._rows), self._state)
        self.widget = box(
            "nbf-table" if on_file else "nbf-table nbf-chooser",
            box("nbf-row nbf-head", self._page_tick.widget, *self._heads.values()),
            self._body,
        )

    def draw(self) -> None:
        browser, rows = self._browser, self._browser.rows
        looks = {
            "nbf-loading": browser.loading,
            "nbf-classless": rows.table["storage_class"].null_count == len(rows),
            "nbf-marked": bool(rows.statuses.keys() - {"exists", "virtual"}),
        }
        put(self.widget, classes=looks)
        put(self._state, value="" if len(rows) else self._why_empty())
        show(self._state, not len(rows))
        for column, head in self._heads.items():
            arrow = "caret-down" if rows.sort.descending else "caret-up"
            put(head, icon=arrow if column == rows.sort.column else "")
        if self._drawn == (rows, browser.page):
            return
        self._drawn = (rows, browser.page)
        indices = browser.on_page
        ticked, present = rows.ticked[indices], rows.present[indices]
        all_ticked = bool(present.any() and ticked[present].all())
        self._page_tick.draw(all_ticked, disabled=not present.any())
        for at, record in enumerate(rows.records(indices)):
            opens = bool(present[at]) and (record["type"] != "file" or bool(self._on_file))
            self._rows[at].draw(record, bool(ticked[at]), bool(present[at]), opens)
        for row in self._rows[len(indices) :]:
            row.clear()

    def focus(self, on_row: bool) -> None:
        """On the row that was opened last, or at the top."""
        opened = (row.name for row in self._rows if on_row and row.record is self._opened)
        next(opened, self._heads["name"]).focus()

    def _open(self, record: Record) -> None:
        self._opened = record
        if record["type"] == "file" and self._on_file:
            self._on_file(record)
        else:  # A link that leads to a file is then listed as that file.
            hold_clicks(self._body)
            self._browser.go_to(record["path"])

    def _why_empty(self) -> str:
        browser = self._browser
        if browser.error:
            title = _ERRORS.get(browser.error.code, "This cannot be listed")
            return error_note(title, browser.error.message)
        if browser.loading:
            return waiting_note("Listing…", browser.listing.note if browser.listing else "")
        query = browser.query
        if query.options or query.source.may_be_pattern:
            hint = "" if query.recursive else "Switch on Recursive to look in subfolders too."
            return state_note("search", "No files match", hint)
        return state_note("folder-open", "This folder is empty")


class _Row:
    def __init__(
        self, at: int, tick: Callable[[str, bool], object], on_open: Callable[[Record], object]
    ) -> None:
        self.record: Record | None = None
        # A checkbox's label is typeset, so it cannot hold a name with dollar signs.
        self._tick = Control(
            _tick_box(f"Select row {at + 1}"),
            lambda ticked: self.record and tick(self.record["path"], ticked),
        )
        self.name = button("", "", lambda: self.record and on_open(self.record), "nbf-name")
        self._facts = html(kinds="nbf-facts")
        self.widget = box("nbf-row nbf-hidden", self._tick.widget, self.name, self._facts)

    def draw(self, record: Record, ticked: bool, present: bool, opens: bool) -> None:
        self.record = record
        name = visible(record["relative_path"] or record["name"])
        self._tick.draw(ticked, disabled=not present)
        put(
            self.name,
            description=name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}…",
            tooltip=name,
            icon=_icon(record),
            disabled=not opens,
        )
        put(self._facts, value=_facts(record))
        show(self.widget, True)

    def clear(self) -> None:
        self.record = None
        show(self.widget, False)


def _tick_box(label: str) -> Any:
    return widgets.Checkbox(description=label, indent=False, _dom_classes=["nbf-tick"])


def _icon(record: Record) -> str:
    if record["type"] != "file":
        return str(record["type"] or "exclamation-triangle")
    return _ICONS.get(PurePosixPath(record["name"]).suffix.lower(), "file")


def _facts(record: Record) -> str:
    size, time, status = record["size"], record["modified"], record["status"]
    has_size = size is not None and record["type"] != "folder"
    return "".join(
        (
            span(readable_size(size), "nbf-size", tip=f"{size:,} bytes")
            if has_size
            else span("", "nbf-size"),
            span(f"{time:%Y-%m-%d %H:%M}" if time else "", "nbf-modified"),
            cut(record["storage_class"] or "", "nbf-storage_class"),
            f'<span class="nbf-status">{span(status, f"nbf-is-{status}", tip=record["message"])}'
            "</span>",
        )
    )
