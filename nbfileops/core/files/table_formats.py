"""Recognises the data files of Delta, Iceberg and Hudi tables.

Such files keep rows that were deleted or replaced. Only the table's log says which rows count.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.tasks import each
from nbfileops.core.run import Run
from nbfileops.stores.contract import ListQuery, Store
from nbfileops.stores.locations import Location

# By the folder that holds a table's log: the format, and the names in it that prove the table.
_LOGS = {
    "_delta_log/": ("a Delta", ".+"),
    ".hoodie/": ("a Hudi", ".+"),
    "metadata/": ("an Iceberg", r"[^/]*(\.metadata\.json(\.gz)?|-m\d+\.avro)|snap-[^/]*\.avro"),
}
# What --loose-files passes over in a table's folder.
LOG_FILES = (
    *("_delta_log", "_change_data", "deletion_vector_*.bin"),
    *(".hoodie*", "*.metadata.json", "*.avro", "version-hint.text"),
)
_PARTITION_VALUE = re.compile(r"=[^/]*")
MANY_FOLDERS = 8


def may_be_table_file(relative_path: str | None, parser: str | None) -> bool:
    """A data file, or a file of a table's log that came along with its folder."""
    return parser == "parquet" or bool(re.search(r"/(_delta_log/|\.hoodie)", f"/{relative_path}"))


def table_error(folder: Location, log: str = "_delta_log/") -> FileOpsError:
    return error(
        "unsupported",
        f"{folder} holds {_LOGS[log][0]} table, whose files include rows that were deleted. Read "
        "it with a library for that format, or give --loose-files to get those rows too.",
    )


async def in_tables(files: Iterable[Location], run: Run) -> dict[Location, FileOpsError]:
    """The refusal for each folder of these files that lies in a table."""
    folders: dict[Store, set[str]] = defaultdict(set)
    for file in files:
        folders[file.store].add(file.path[: file.path.rfind("/") + 1])
    failures = {}
    for store, paths in folders.items():
        above = {path: _with_ancestors(path) for path in paths}
        logs = await _logs(store, set().union(*above.values()), os.path.commonprefix([*paths]), run)
        for path, ancestors in above.items():
            for root in filter(logs.__contains__, ancestors):
                failures[Location(store, path)] = table_error(Location(store, root), logs[root])
    return failures


async def _logs(store: Store, roots: set[str], shared: str, run: Run) -> dict[str, str]:
    """The log folder of each root that has one. The files' paths all start with `shared`."""
    top = shared[: shared.rfind("/") + 1]
    # Partition folders that differ only in their values are alike, so one stands for all.
    asked = {_PARTITION_VALUE.sub("=", root): root for root in sorted(roots)}.values()
    unseen, paths = list(asked), list[str]()
    if len(unseen) > MANY_FOLDERS and store.abilities.tree_listing:
        paths, is_whole = await _listed(
            store, ListQuery(top, recursive=True), len(unseen) // 2, run
        )
        unseen = [root for root in unseen if not (is_whole and root.startswith(top))]
    queries = [ListQuery(root + log) for root in unseen for log in _LOGS]
    for listed, _ in await each(
        queries, lambda query: _listed(store, query, 1, run), store.abilities.concurrency
    ):
        paths += listed
    return {
        found[1]: log
        for log, (_, names) in _LOGS.items()
        for path in paths
        if log in path and (found := re.fullmatch(f"(|.*/){re.escape(log)}(?:{names})", path))
    }


async def _listed(store: Store, query: ListQuery, pages: int, run: Run) -> tuple[list[str], bool]:
    """The paths on the first pages, and whether they are all."""
    paths: list[str] = []
    try:
        while pages > 0:
            page = await run.retrying(partial(store.list_page, query), store)
            paths += page.entries["path"].to_pylist()
            if page.token is None:
                return paths, not page.failures
            query, pages = replace(query, token=page.token), pages - bool(page.entries.num_rows)
    except FileOpsError as failure:
        if failure.retryable:  # Otherwise the folder is missing, or this login may not look there.
            raise
    return paths, False


def _with_ancestors(folder: str) -> list[str]:
    return ["", *(folder[: at + 1] for at, character in enumerate(folder) if character == "/")]
