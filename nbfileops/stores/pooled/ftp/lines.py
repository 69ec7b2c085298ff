"""Reads the lines of a listing: MLSD's facts (RFC 3659), and LIST's Unix and DOS forms."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from nbfileops.stores.entries import Kind

_UNIX = re.compile(
    # The first field is no size: in "1 ftp 33 1234", the rest would pass for a date.
    rb"(?P<kind>[-dlbcpsD])(?P<mode>[-a-zA-Z]{9})[^\s\d]?+\s*\S.*?\s(?P<size>\d+)\s+"
    rb"(?:(?:[^\d\s]\S{1,7}\s+\d{1,2}|\d{1,2}\s+[^\d\s]\S{1,7})"
    # A year that is padded on its right leaves two spaces before the name.
    rb"(?:\s+\d{1,2}:\d\d(?::\d\d)?| \d{4} (?= )|\s+\d{4})|\d{4}-\d\d-\d\d \d\d:\d\d) (?P<name>.+)",
    re.DOTALL,
)
_DOS = re.compile(
    rb"\d{2,4}[-/.]\d\d[-/.]\d{2,4}\s+\d{1,2}:\d\d(?::\d\d)?(?: ?[AP]M)?\s+"
    rb"(?:<(?P<kind>[A-Z]+)> {1,10}|(?P<size>\d[\d,]*) )(?P<name>.+)",
    re.DOTALL,
)
_UNIX_KINDS: dict[bytes, Kind] = {b"-": "file", b"d": "folder", b"l": "link"}
_FACT_KINDS: dict[str, Kind] = {"file": "file", "dir": "folder", "cdir": "folder", "pdir": "folder"}
ARROW = b" -> "


class Item(NamedTuple):
    name: bytes
    kind: Kind | None  # None for a pipe, socket or device.
    size: int | None = None
    modified: datetime | None = None  # Never from LIST, whose times have no zone or seconds.
    mode: int | None = None


def split(listing: bytes) -> list[bytes]:
    """A bare LF belongs to a name, unless the server ends all its lines so."""
    return [line for line in listing.split(b"\r\n" if b"\r\n" in listing else b"\n") if line]


def parse_time(text: str) -> datetime | None:
    """To the second, since some servers give fractions in one reply and not in another."""
    found = re.fullmatch(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(?:\.\d+)?", text.strip())
    if not found:
        return None
    year, month, day, hour, minute, second = map(int, found.groups())
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None


def parse_facts(line: bytes) -> Item | None:
    """The entries for a folder itself and its parent get the name "."."""
    # A link's fact may hold its target, spaces and all.
    text, gap, name = line.partition(b"; " if b"; " in line else b" ")
    facts = dict(fact.partition("=")[::2] for fact in text.decode("latin-1").lower().split(";"))
    if not gap or "type" not in facts:
        return None
    type_, size = facts["type"], facts.get("size", "")
    mode = facts.get("unix.mode", "").removeprefix("0o")
    is_link = type_.startswith(("os.unix=slink", "os.unix=symlink"))
    return Item(
        b"." if type_ in ("cdir", "pdir") else name,
        "link" if is_link else _FACT_KINDS.get(type_),
        int(size) if size.isdecimal() else None,
        parse_time(facts.get("modify", "")),
        int(mode, 8) & 0o777 if re.fullmatch("[0-7]+", mode) else None,
    )


def parse_list(listing: bytes) -> tuple[list[Item], list[bytes]]:
    """The items, and the lines that could not be read."""
    items, unread = [], []
    for line in split(listing):
        if found := _UNIX.fullmatch(line):
            bits = "".join("0" if letter in b"-ST" else "1" for letter in found["mode"])
            kind = _UNIX_KINDS.get(found["kind"])
            items.append(Item(found["name"], kind, int(found["size"]), None, int(bits, 2)))
        elif found := _DOS.fullmatch(line):
            kind = "link" if found["kind"] else "file"
            size = int((found["size"] or b"0").replace(b",", b""))
            items.append(Item(found["name"], "folder" if found["kind"] == b"DIR" else kind, size))
        elif not re.fullmatch(rb"(?i)total\s+\S+\s*", line):
            unread.append(line)
    others = {item.name for item in items if item.kind != "link"}
    return [_without_target(item, others) for item in items], unread


def _without_target(item: Item, others: set[bytes]) -> Item:
    """The name and the target may both hold an arrow. A link's size is its target's length."""
    if item.kind == "link":
        arrows = re.finditer(ARROW, item.name)
        for arrow in sorted(arrows, key=lambda at: len(item.name) - at.end() != item.size):
            if (name := item.name[: arrow.start()]) not in others:
                return item._replace(name=name)
    return item
