"""The tags and checksums that show whether two files hold the same bytes."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import pandas as pd

from nbfileops.api.analysis import rows
from nbfileops.api.options.common import CommonOptions
from nbfileops.api.output.foreground import execute, last_result, make_run
from nbfileops.base.tasks import each
from nbfileops.core.dtypes import STRING
from nbfileops.core.files.readers import checksum, file_entry
from nbfileops.core.run import Progress, Run
from nbfileops.stores.entries import Entry
from nbfileops.stores.locations import NO_ACCOUNT, Location

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 8


def content_tags(frame: pd.DataFrame, verify: bool) -> "pd.Series[str]":
    """The tags that are equal only for equal bytes, which are S3's. Any other is missing.

    Unequal ones show nothing: they also depend on part sizes and on encryption by the server.
    With `verify`, only those count whose server is known to compute them from the bytes.
    """
    tags = rows.strings(frame, "etag").fillna("")
    usable = rows.strings(frame, "path").fillna("").str.match("s3[an]?://")
    if usable.any():
        usable &= tags.str.fullmatch(r"[0-9a-f]{32}(-[0-9]+)?") & ~tags.str.startswith("0" * 32)
    if verify and usable.any():
        roots = rows.strings(frame, "path").str.extract("(.*?//[^/]*)")[0]
        stores = (rows.strings(frame, "account").fillna("") + " " + roots)[usable]
        first = stores.drop_duplicates()
        places = _locations(frame.loc[first.index])
        proven = _ask_stores(frame, places, lambda place, _: place.store.has_digest_etags())
        usable &= stores.isin(first[proven]).reindex(frame.index, fill_value=False)
    return tags.where(usable)


def checksums(frame: pd.DataFrame) -> "pd.Series[str]":
    """The MD5 of each row's version: the store's own where it is certain, else from the bytes."""
    tags = rows.texts(frame, "etag").to_pylist()
    files = list(zip(_locations(frame), rows.sizes(frame), tags, strict=True))
    found = _ask_stores(frame, files, lambda file, run: _checksum(*file, run))
    return pd.Series(found, frame.index, STRING)


def _locations(frame: pd.DataFrame) -> Sequence[Location]:
    return rows.locations(frame, NO_ACCOUNT if "account" in frame.columns else None)


def _ask_stores(
    frame: pd.DataFrame, items: Sequence[T], ask: Callable[[T, Run], Awaitable[R]]
) -> list[R]:
    options = CommonOptions.parse({"on_error": "stop"})
    run = make_run(options)
    run.progress = Progress("Comparing", total_files=len(items))
    before = last_result()
    work = each(items, lambda item: ask(item, run), AT_ONCE)
    return execute(work, run, options, lambda: frame if before is None else before)


async def _checksum(location: Location, size: int, etag: str | None, run: Run) -> str:
    entry = await file_entry(location, run)
    location.store.check_version(location.path, entry, Entry("", size, etag or entry.etag))
    md5 = entry.md5 or await checksum(location, entry, run, "md5")
    run.progress.files += 1
    return md5
