"""Reads fsspec's description of a file, in which each protocol has its own fields."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from nbfileops.stores.entries import EPOCH, Entry, weak_etag
from nbfileops.stores.servers import make_entry

_TIMES = ("mtime", "lastmodified", "modified", "modificationtime", "updated", "datetime", "created")
_TOO_MANY_SECONDS = 1e11  # The year 5138: a larger number counts milliseconds.


def to_entry(path: str, details: Mapping[str, Any]) -> Entry:
    fields = {name.lower().replace("_", "").replace("-", ""): details[name] for name in details}
    modified = next(filter(None, (_time(fields.get(name)) for name in _TIMES)), None)
    is_link = fields.get("islink") or fields.get("type") == "link"
    if fields.get("type") == "directory" and not is_link:
        return make_entry(path, "folder", 0, modified)
    size = int(fields.get("size") or 0)
    etag = str(fields.get("etag") or "").replace('"', "") or weak_etag(size, modified)
    return Entry(path.removesuffix("/"), size, etag, modified, "link" if is_link else "file")


def _time(value: object) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if isinstance(value, int | float):
            return EPOCH + timedelta(seconds=value / (1000 if value > _TOO_MANY_SECONDS else 1))
        if isinstance(value, tuple):
            year, month, day, hour, minute, second = value[:6]
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
        if isinstance(value, str):
            is_iso = value[:4].isdigit()
            value = datetime.fromisoformat(value) if is_iso else parsedate_to_datetime(value)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return None
