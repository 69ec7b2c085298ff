"""The watch behind the panel's switch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from nbfileops.api.background.watch import watch_unseen
from nbfileops.api.options.settings import settings
from nbfileops.widgets.state.query import Query
from nbfileops.widgets.state.questions import Questions
from nbfileops.widgets.state.tasks import Task

# A poll has no such options, so it would add rows that the listing leaves out.
UNWATCHABLE = ("type", "prefix", "delimiter", "limit")


def watch_options(query: Query) -> dict[str, Any]:
    return query.arguments() | {
        "timeout": "-1",
        "interval": settings().panel_interval,
        "settle": 0,  # A file that is still growing is shown as well.
        "events": "new,modified,deleted",
    }


class Watching(Task[None]):
    """Its first rows are all that is there, so that nothing falls between listing and watch."""

    def __init__(
        self,
        query: Query,
        questions: Questions,
        on_rows: Callable[["Watching", pd.DataFrame], None],
        on_end: Callable[["Watching"], None],
    ) -> None:
        super().__init__(lambda _: self._watch(), questions, lambda: on_end(self))
        self._query, self._on_rows = query, on_rows

    def _watch(self) -> None:
        text = self._query.text
        own = {"quiet": True, "label": f"Panel on {text}", "then": partial(self._on_rows, self)}
        watch = watch_unseen(text, **watch_options(self._query) | own)
        self.follow(watch)
        if watch.error:
            raise watch.error
