"""Names under which stores with real folders stage a write, or set a file aside."""

import os
import re
from random import Random

# Valid both for Python and for Arrow.
STAGED_PATH = r"(^|/)\.nbfileops-[0-9a-f]+\.part$"

_draw = Random()  # Its own, so that no user's seed repeats a name.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_draw.seed)


def staged_path(final_path: str) -> str:
    """A short, unused name in the same folder."""
    folder, slash, _ = final_path.rpartition("/")
    return f"{folder}{slash}.nbfileops-{_draw.getrandbits(64):016x}.part"


def aside_path(path: str) -> str:
    """Where a file waits while it is replaced. Should the process be killed, it must be seen."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}{name[:40]}.nbfileops-{_draw.getrandbits(32):08x}.old"


def is_staged(path: str) -> bool:
    return re.search(STAGED_PATH, path) is not None
