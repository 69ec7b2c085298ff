"""Lists keys and buckets."""

import re
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.base.errors import error
from nbfileops.stores.cloud.s3.bucket import LONGEST_KEY, Bucket, RefusedError, S3Request
from nbfileops.stores.cloud.s3.listing_parser import NO_ENTRIES, parse_page
from nbfileops.stores.contract import ListQuery, Page
from nbfileops.stores.entries import Entry, text, to_batch

_DOTS = re.compile(r"(?:^|[/\\])\s*(\.\.?)\s*(?:[/\\]|$)")  # As a whole part, which MinIO refuses.
_NOT_IN_XML = re.compile("[\0-\x1f\ufffe\uffff]")


async def list_keys(bucket: Bucket, query: ListQuery, most: int | None = None) -> Page:
    prefix, after = query.folder + query.prefix, query.start_after
    if bucket.is_directory:  # It takes only prefixes that end in "/".
        prefix = prefix[: prefix.rfind("/") + 1]
    # MinIO refuses a start that lies outside the prefix.
    if after < prefix:
        after = ""
    elif not after.startswith(prefix):
        return Page(NO_ENTRIES)
    wanted = {"list-type": "2", "encoding-type": "url", "prefix": prefix}
    if not query.recursive:
        wanted["delimiter"] = "/"
    start = _acceptable_start(after)
    if query.token:
        wanted["continuation-token"] = query.token
    elif start and start.startswith(prefix):
        wanted["start-after"] = start
    if most:
        wanted["max-keys"] = str(most)
    try:
        reply = await bucket.open(S3Request("GET", query=wanted), expect=(400, 403, 404))
    except RefusedError as refused:
        failure = bucket.failure(refused.error_reply, prefix)
        if failure.code == "unsafe_name" and (_DOTS.search(prefix) or "//" in f"/{prefix}"):
            # The server can hold nothing under such a prefix.
            return Page(NO_ENTRIES)
        if failure.code == "source_not_found":  # It took the bucket's name for a key.
            raise error(
                "bad_account",
                f"The endpoint_url for {bucket.address.root} names a bucket. Leave that name out.",
            ) from None
        raise failure from None
    keys, folders, token = parse_page(await reply.read())
    if start != after:
        keys = keys.filter(pc.greater(keys["path"], text(after)))
    if not folders.num_rows:
        return Page(keys, token)
    if after:
        folders = folders.filter(pc.greater(folders["path"], text(after)))
    if not keys.num_rows:
        return Page(folders, token)
    both = pa.Table.from_batches([keys, folders]).sort_by("path")
    return Page(both.combine_chunks().to_batches()[0], token)


def _acceptable_start(after: str) -> str:
    """The same, or where a server might refuse it, a text just before it."""
    start = after.encode()[: LONGEST_KEY - 4].decode(errors="ignore")
    start = _NOT_IN_XML.split(start, maxsplit=1)[0]
    dots = _DOTS.search(start)
    return f"{start[: dots.end(1) - 1]}-\U0010ffff" if dots else start


async def list_buckets(service: Bucket, query: ListQuery) -> Page:
    wanted = {"continuation-token": query.token} if query.token else {}
    if (await service.route()).is_aws:
        wanted["max-buckets"] = "10000"  # Accounts with a raised quota must ask for pages.
    found = await service.fetch(S3Request("GET", query=wanted), "ListAllMyBucketsResult")
    entries = [
        Entry(
            f"{each.findtext('Name')}/",
            modified=_time(each.findtext("CreationDate")),
            type="folder",
        )
        for each in found.iter("Bucket")
    ]
    entries.sort(key=lambda entry: entry.path)
    return Page(to_batch(entries), found.findtext("ContinuationToken") or None)


def _time(spelled: str | None) -> datetime | None:
    return datetime.fromisoformat(spelled).replace(microsecond=0) if spelled else None
