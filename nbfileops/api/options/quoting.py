"""Writes magic lines that give back exactly the values they were made from."""

import re
from dataclasses import dataclass
from typing import Any

from nbfileops.api.options.definitions import flag

_BARE = re.compile(r"-1|[\w/.~*\[{][\w/.:@=+,%*\[\]{}~-]*")
_LIKE_PYTHON = re.compile(r"^[\w-]+=|^(true|false|yes|no)$|\{[^,]*\}", re.IGNORECASE)


@dataclass(frozen=True)
class Variable:
    """Stands in a line as `$name`."""

    name: str


def quote(value: object) -> str:
    """One word. It is still read as a pattern, unless the line has --literal."""
    if isinstance(value, Variable):
        return f"${value.name}"
    if isinstance(value, list):
        return f"${{{value!r}}}"
    text = str(value)
    if not text.isprintable():
        return f"${{{text!r}}}"
    if _BARE.fullmatch(text) and not _LIKE_PYTHON.search(text):
        return text
    return "'" + text.replace("'", "'\"'\"'") + "'"


def magic_line(magic: str, *words: object, **options: Any) -> str:
    """For example `magic_line("fop", "copy", a, b, if_exists="skip")`. A list stays one value."""
    parts = [f"%{magic}", *map(quote, words)]
    for name, value in options.items():
        if value is True:
            parts.append(flag(name))
        elif value is not None and value is not False:
            for each in value if isinstance(value, list | tuple) else [value]:
                parts += [flag(name), quote(each)]
    return " ".join(parts)
