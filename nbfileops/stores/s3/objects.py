"""Reads what a reply's headers say about an object, and spells what a write says about one."""

import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from email.utils import parsedate_to_datetime
from functools import lru_cache

from nbfileops.stores.contract import WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import error
from nbfileops.stores.s3 import faults
from nbfileops.stores.s3.bucket import Bucket, RefusedError, Request

META = "x-amz-meta-"
_MD5 = re.compile(r"[0-9a-f]{32}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ENCODED_WORDS = re.compile(r"(=\?utf-8\?[bq]\?[!->@-~]*\?=\s*)+", re.IGNORECASE)


async def head(bucket: Bucket, key: str) -> Mapping[str, str] | None:
    """An object's headers, or None if there surely is no such object."""
    try:
        return await bucket.call(Request("HEAD", key), expect=(400, 403, 404))
    except RefusedError as refusal:
        if refusal.status == 404 and bucket.seen:
            return None
    # A HEAD's refusal has no body to tell a missing key from a missing bucket, or a refused
    # path from a refused login. A GET's has.
    try:
        reply = await bucket.open(Request("GET", key), expect=(400, 404))
    except RefusedError as refusal:
        if refusal.failure.code not in ("source_not_found", "unsafe_name"):
            raise refusal.failure from None
        bucket.seen |= refusal.failure.code == "source_not_found"
        return None
    reply.release()
    return reply.headers


async def stat(bucket: Bucket, key: str) -> Entry | None:
    headers = await head(bucket, key)
    return None if headers is None else to_entry(bucket, key, headers)


def to_entry(bucket: Bucket, path: str, headers: Mapping[str, str]) -> Entry:
    size = headers.get("Content-Range", "").rpartition("/")[2] or headers.get("Content-Length", "")
    if not size.isdecimal():
        raise faults.garbled()
    etag = headers.get("ETag", "").strip('"') or None
    is_md5 = (
        _MD5.fullmatch(etag or "")
        and headers.get("x-amz-server-side-encryption", "AES256") == "AES256"
        and "x-amz-server-side-encryption-customer-algorithm" not in headers
        and not bucket.is_directory
    )
    return Entry(
        path,
        int(size),
        etag,
        _time(headers.get("Last-Modified")),
        storage_class=headers.get("x-amz-storage-class", "STANDARD"),
        md5=etag if is_md5 else None,
        content_type=headers.get("Content-Type"),
        content_encoding=_packing(headers.get("Content-Encoding", "")),
        metadata={
            name[len(META) :].lower(): _decoded(value)
            for name, value in headers.items()
            if name.lower().startswith(META)
        },
    )


def _packing(encodings: str) -> str | None:
    """Some servers keep "aws-chunked", which described only the upload."""
    named = (each.strip() for each in encodings.split(","))
    return ", ".join(each for each in named if each != "aws-chunked") or None


def write_headers(options: WriteOptions) -> dict[str, str]:
    content_type = options.content_type or "application/octet-stream"
    if not (content_type.isascii() and content_type.isprintable()):
        raise error("bad_input", f"{content_type!a} is not a content type that S3 can keep.")
    headers = {"Content-Type": content_type}
    if options.content_encoding:
        headers["Content-Encoding"] = _encoded(options.content_encoding)
    for name, value in options.metadata.items():
        if not _HEADER_NAME.fullmatch(name):
            raise error("bad_input", f"S3 cannot keep metadata named {name!a}. Rename that field.")
        headers[META + name.lower()] = _encoded(value)
    return headers


@lru_cache(maxsize=1024)  # Files that are read together were mostly written together.
def _time(spelled: str | None) -> datetime | None:
    try:
        return parsedate_to_datetime(spelled or "").replace(tzinfo=UTC)
    except ValueError:
        return None


def _encoded(value: str) -> str:
    """S3 takes and gives what a header cannot hold in the encoded words of RFC 2047."""
    if value.isascii() and value.isprintable() and value == value.strip():
        return value
    return f"=?UTF-8?B?{b64encode(value.encode()).decode()}?="


def _decoded(value: str) -> str:
    if _ENCODED_WORDS.fullmatch(value):
        with suppress(ValueError, HeaderParseError):
            return str(make_header(decode_header(value)))
    return value
