"""Which names a share can hold as they are."""

import re

from nbfileops.base.errors import error
from nbfileops.stores.local import WINDOWS_FORBIDDEN

# What Samba shows in place of a name that Windows could not hold, such as A4WTMA~A.CSV.
STAND_IN = re.compile(r"[^a-z.~]{1,6}~[0-9A-Z]{1,2}(\.[^a-z.]{1,3})?")
_DEVICE = re.compile(r"(con|prn|aux|nul|com[1-9]|lpt[1-9])(\..*)?", re.IGNORECASE)
FORBIDDEN = re.compile(f"[{re.escape(WINDOWS_FORBIDDEN)}]")


def why_unsafe(name: str) -> str | None:
    """Why the server would take this name for another, or refuse it."""
    if found := FORBIDDEN.search(name):
        return f"a name cannot hold {found[0]!r}"
    if not name or name.endswith((".", " ")):
        return "a name cannot be empty, or end in a dot or a space"
    return None


def check(root: str, path: str, *, new: bool = False) -> None:
    names = path.removesuffix("/").split("/") if path else []
    reason = next(filter(None, map(why_unsafe, names)), None)
    if new and names and _DEVICE.fullmatch(names[-1]):
        reason = f"{names[-1]} is the name of a Windows device"
    if reason:
        raise error("unsafe_name", f"{root}{path}: on a share, {reason}. Choose another name.")
