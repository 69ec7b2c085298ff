"""The code that repeats what was clicked."""

from typing import Any

import pandas as pd

from nbfileops.api.options.quoting import Variable, magic_line
from nbfileops.stores.locations import Location
from nbfileops.widgets.state.browser import Browser
from nbfileops.widgets.state.query import Query, has_special, login
from nbfileops.widgets.state.watching import watch_options

MOST_NAMED = 2000  # Code that named more files would be of no use in a cell.


def browse_line(query: Query) -> str:
    return magic_line("fbrowse", query.text, **query.arguments())


def watch_line(query: Query) -> str:
    return "watch = " + magic_line("fpoll", query.text, background=True, **watch_options(query))


def naming(location: Location) -> dict[str, Any]:
    """The options that make a URL on a line stand for exactly this place."""
    return {"literal": has_special(location.url), **login(location)}


class Chosen:
    """The ticked rows at one moment, and how a line names them."""

    def __init__(self, browser: Browser) -> None:
        with browser.lock:
            self.query, self.rows, self.folder = browser.as_listed, browser.rows, browser.folder
            is_whole = not browser.partial and len(self.rows) > browser.page_size
        self.frame: pd.DataFrame = self.rows.selection()
        self.totals = self.rows.totals(self.rows.ticked)
        self._is_all = is_whole and len(self.frame) == len(self.rows)

    def code(self) -> str:
        """Lists the same rows again, as `selection`."""
        if self._is_list and not self.totals.folders:
            paths = self.frame["path"].tolist()
            return "selection = " + magic_line("fbrowse", paths, **self._login)
        line = f"selection = {browse_line(self.query)}"
        if self._is_all:
            return line
        ticked = self.rows.ticked
        left_out = len(self.frame) > MOST_NAMED
        if left_out and len(ticked) - len(self.frame) > MOST_NAMED:
            return "selection = panel.selection  # Too many to name: narrow the pattern instead."
        table = self.rows.table
        # A pattern may match below two folders, such as data/ and DATA/.
        column = "relative_path" if len(table["relative_path"].unique()) == len(table) else "path"
        names = table[column].filter(~ticked if left_out else ticked).to_pylist()
        test = f'{"~" if left_out else ""}selection["{column}"].isin({names!r})'
        return f"{line}\nselection = selection[{test}].reset_index(drop=True)"

    def as_source(self) -> tuple[tuple[str, ...], object, dict[str, Any]]:
        """For `%fop`: the lines that must come first, the word, and the options that it needs."""
        if self._is_list:
            return (), self.frame["path"].tolist(), self._login
        return (self.code(),), Variable("selection"), {}

    @property
    def _is_list(self) -> bool:
        """A list of paths says nothing of subfolders, which an operation would have to keep."""
        frame = self.frame
        if self._is_all or len(frame) > MOST_NAMED:
            return False
        return bool((frame["relative_path"].str.removesuffix("/") == frame["name"]).all())

    @property
    def _login(self) -> dict[str, Any]:
        root = self.folder.store.url("")
        folders = self.frame["path"][self.frame["type"] == "folder"]
        # A subfolder may have an account of its own, which these rows did not come through.
        places = [self.folder, *(self.folder.at(path.removeprefix(root)) for path in folders)]
        return next(filter(None, map(login, places)), {})
