"""Knows the names under which transfer tools write a file until it is whole.

A name that a whole file may well have is not among them, such as `wheel.part` or `.env.sample`.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.base.columns import Mask, as_mask
from nbfileops.core.listing.sources import Source
from nbfileops.stores.entries import TEXT

_TYPE = (
    r"\.(?i:csv|tsv|psv|txt|dat|log|json|jsonl|ndjson|xml|parquet|orc|avro|feather|arrow|xlsx?"
    r"|pdf|zip|tar|tgz|gz|bz2|xz|zst|7z|pgp|gpg|asc)"
)
# By the word with which a pattern asks for them.
_ENDINGS = {
    "filepart": r"\.filepart",  # WinSCP
    "crdownload": r"\.crdownload",  # Chrome and Edge
    "_COPYING_": r"\._COPYING_",  # hdfs dfs -put
    "gstmp": r"_\.gstmp",  # gsutil
    "part": rf"{_TYPE}\.part",  # Firefox and others
    "partial": rf"(?:{_TYPE}|\.[0-9a-f]{{8}}|{_TYPE}\.[a-z]{{7}}[0-9])\.partial",  # rclone
}
# rsync's six random characters are told from a word or a date by their mix of cases.
_RSYNC = rf"/\.[^/]+{_TYPE}\.[A-Za-z0-9]{{6}}$"
_WORD = r"\.(?:[A-Z]?[a-z0-9]+|[A-Z0-9]+)$"


class TemporaryNames:
    def __init__(self, sources: Sequence[Source], filters: Sequence[str]) -> None:
        globs = {*filters, *(source.filter or source.shown for source in sources)}
        names = [glob.rpartition("/")[2] for glob in globs]
        self._endings = "|".join(
            ending
            for word, ending in _ENDINGS.items()
            if not any(_asks_for(word, name) for name in names)
        )
        self._wants_hidden = any(name.startswith(".") for name in names)
        self._named = pa.array([source.location.url for source in sources], TEXT)

    def among(self, files: pa.Table) -> Mask:
        """Without those that the poll asks for, by their whole name or by their ending."""
        paths, found = files["path"], np.zeros(files.num_rows, bool)
        if self._endings:
            found |= as_mask(pc.match_substring_regex(paths, f"(?:{self._endings})$"))
        if not self._wants_hidden:
            hidden = as_mask(pc.match_substring_regex(paths, _RSYNC))
            if hidden.any():
                found |= hidden & ~as_mask(pc.match_substring_regex(paths, _WORD))
        return found & ~as_mask(pc.is_in(paths, self._named)) if found.any() else found


def _asks_for(word: str, glob: str) -> bool:
    """As `*.part` and `*.{csv,part}` do, but not `part-*`."""
    return re.search(rf"[.*{{,]{word}\*?(?:$|[,}}])", glob, re.IGNORECASE) is not None
