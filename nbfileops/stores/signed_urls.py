"""Keeps the secrets of web URLs out of paths.

`https://host/in/a.csv?sig=…` gets the path `host/in/(signed-1a2b3c4d5e6f)/a.csv`. The tag stands
for the query and the user part, which only this process knows. It is a folder, so that the file
keeps its name, and a digest, so that URLs which differ only in their secret stay apart.
"""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import unquote

from nbfileops.base.errors import error
from nbfileops.base.secrets import remember

_SECRET_PARAMETER = re.compile(
    r"(?:^|[&;])(?:[\w.-]*(?:signature|token|secret|passw(?:or)?d|pwd|credential|hmac|jwt"
    r"|api.?key)|sig|delegation|authorization|hdnts|hdnea"
    # With a short value these are mostly harmless, as in code=US or sortkey=name.
    r"|(?:[\w.-]*(?:key|auth)|sign|code|verify|md5)(?==[^&]{8}))=([^&]+)",
    re.IGNORECASE,
)
_TAG = re.compile(r"\(signed-[0-9a-f]{12}\)(?:/|$)")
_SHORTEST = 12  # A shorter value, as in key=2026, would be blanked wherever a message holds it.


class Signature(NamedTuple):
    user: str
    query: str


_known: dict[str, Signature] = {}


def is_signed(rest: str) -> bool:
    """Whether what follows `https://` holds a secret."""
    place, _, query = rest.partition("?")
    return "@" in place.partition("/")[0] or bool(_SECRET_PARAMETER.search(query))


def hide(rest: str) -> str:
    """The path for what follows `https://`."""
    if not is_signed(rest):
        return rest
    # It is no pattern, but its ? may have been escaped as if it were.
    place, _, query = re.sub(r"\\(.)", r"\1", rest).partition("?")
    authority, _, path = place.partition("/")
    user, _, host = authority.rpartition("@")
    tag = f"(signed-{sha256(f'{user}?{query}'.encode()).hexdigest()[:12]})"
    adopt({tag: Signature(user, query)})
    start = path.removesuffix("/").rfind("/") + 1
    return f"{host}/{path[:start]}{tag}/{path[start:]}"


def reveal(url: str) -> str:
    """The URL to request."""
    if not (found := _TAG.search(url)):
        return url
    if not (signature := _known.get(found[0].removesuffix("/"))):
        raise error(
            "login_failed",
            f"{url} stands for a signed URL, whose signature only the kernel that was given it "
            "knows. Give the signed URL again; for Dask workers, add --send-secrets.",
        )
    url = url[: found.start()] + url[found.end() :]
    if signature.user:
        url = url.replace("://", f"://{signature.user}@", 1)
    return f"{url}?{signature.query}" if signature.query else url


def export(paths: Iterable[str]) -> dict[str, Signature]:
    """What another process needs to `adopt` to reach these paths."""
    tags = (found[0].removesuffix("/") for found in map(_TAG.search, paths) if found)
    return {tag: _known[tag] for tag in tags if tag in _known}


def adopt(signatures: Mapping[str, Signature]) -> None:
    _known.update(signatures)
    for user, query in signatures.values():
        for secret in [user, *_SECRET_PARAMETER.findall(query)]:
            if len(secret) >= _SHORTEST:
                remember(secret)
                remember(unquote(secret))
