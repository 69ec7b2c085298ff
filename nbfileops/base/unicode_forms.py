"""Names that look alike: "é" is one character (composed), or "e" and an accent (decomposed).

Keyboards give the first form, macOS often stores the second, and most stores tell them apart.
"""

from os.path import commonprefix
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc


def composed(name: str) -> str:
    """Equal for names that look alike."""
    return normalize("NFC", name)


def forms(name: str) -> set[str]:
    return {name, composed(name), normalize("NFD", name)}


def has_other_forms(name: str) -> bool:
    return not name.isascii() and len(forms(name)) > 1


def shared_start(name: str) -> str:
    """What the name starts with in every form."""
    return name if name.isascii() else commonprefix(list(forms(name)))


def shared_end(name: str) -> str:
    return commonprefix([form[::-1] for form in forms(name)])[::-1]


def all_composed(names: pa.Array) -> pa.Array:
    """The same array where all is ASCII. Older versions of Arrow's own function never compose."""
    if pc.all(pc.string_is_ascii(names), min_count=0).as_py():
        return names
    return pa.array([name and composed(name) for name in names.to_pylist()], names.type)
