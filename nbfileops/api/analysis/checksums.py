"""The tags and checksums that show whether two files hold the same bytes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from nbfileops.api.analysis import rows
from nbfileops.api.options.common import CommonOptions
from nbfileops.api.output.foreground import execute, last_result, make_run
from nbfileops.base.columns import as_mask
from nbfileops.base.tasks import each
from nbfileops.core.dtypes import STRING
from nbfileops.core.files.readers import checksum, file_entry
from nbfileops.core.listing.archives import entered
from nbfileops.core.operations.compare.files import File
from nbfileops.core.operations.compare.listings import digest_tags
from nbfileops.core.run import Progress, Run
from nbfileops.stores.accounts import known_accounts
from nbfileops.stores.entries import Entry
from nbfileops.stores.locations import NO_ACCOUNT, Location

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 8


def content_tags(frame: pd.DataFrame, verify: bool) -> "pd.Series[str]":
    """The tags that look like a digest of the bytes, which are S3's. Any other is missing.

    They prove equal bytes only with `verify`, which keeps those whose server is known to compute
    them from the bytes.
    """
    tags = rows.strings(frame, "etag").fillna("")
    usable = rows.strings(frame, "path").fillna("").str.match("s3[an]?://")
    if usable.any():
        usable &= as_mask(digest_tags(rows.texts(frame, "etag")).is_valid())
        usable &= ~of_accounts_without("trust_checksums", frame)
    if verify and usable.any():
        roots = rows.strings(frame, "path").str.extract("(.*?//[^/]*)")[0]
        stores = (rows.strings(frame, "account").fillna("") + " " + roots)[usable]
        first = stores.drop_duplicates()
        places = _locations(frame.loc[first.index])
        proven = ask_stores(frame, places, lambda place, _: place.store.has_digest_etags())
        usable &= stores.isin(first[proven]).reindex(frame.index, fill_value=False)
    return tags.where(usable)


def checksums(frame: pd.DataFrame) -> "pd.Series[str]":
    """The MD5 of each row's version: the store's own where it is certain, else from the bytes."""
    return pd.Series(ask_stores(frame, listed_files(frame), _checksum), frame.index, STRING)


def listed_files(frame: pd.DataFrame, locations: Sequence[Location] | None = None) -> list[File]:
    tags = rows.texts(frame, "etag").to_pylist()
    files = zip(locations or _locations(frame), rows.sizes(frame), tags, strict=True)
    return [File(location, Entry(location.path, size, tag)) for location, size, tag in files]


def of_accounts_without(trust: str, frame: pd.DataFrame) -> "pd.Series[bool]":
    """The rows of accounts in which that setting is false."""
    accounts = rows.strings(frame, "account")
    known = known_accounts() if accounts.notna().any() else {}
    return accounts.isin([name for name, account in known.items() if account.get(trust) is False])


def _locations(frame: pd.DataFrame) -> Sequence[Location]:
    return rows.locations(frame, NO_ACCOUNT if "account" in frame.columns else None)


def ask_stores(
    frame: pd.DataFrame, items: Sequence[T], ask: Callable[[T, Run], Awaitable[R]]
) -> list[R]:
    options = CommonOptions.parse({"on_error": "stop"})
    run = make_run(options)
    run.progress = Progress("Comparing", total_files=len(items))
    before = last_result()
    work = each(items, lambda item: ask(item, run), AT_ONCE)
    return execute(work, run, options, lambda: frame if before is None else before)


async def live_file(listed: File, run: Run) -> File:
    """With its checksum, if it is still the version that was listed."""
    location, expected = await entered(listed.location, run), listed.entry
    entry = await file_entry(location, run)
    location.store.check_version(
        location.path, entry, replace(expected, etag=expected.etag or entry.etag)
    )
    return File(location, entry)


async def _checksum(listed: File, run: Run) -> str:
    file = await live_file(listed, run)
    md5 = file.entry.md5 or await checksum(file.location, file.entry, run, "md5")
    run.progress.files += 1
    return md5
