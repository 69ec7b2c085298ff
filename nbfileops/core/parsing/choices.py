"""What the user said about the files' form."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The options of `read` of the same names. None leaves a matter to the file."""

    parser: str | None = None
    compression: str | None = None
    encoding: str = "utf-8-sig"
    force_encoding: bool = False
    delimiter: str | None = None
    no_quotes: bool = False
    backslash_quotes: bool = False
    pad_rows: bool = False
    sheet: str | None = None
    records: str | None = None
    skip_rows: int | None = None
    unit_rows: int | None = None
    skip_footer: int | None = None
    no_header: bool = False
    names: tuple[str, ...] = ()
    rows: int | None = None
    fields: bool = False
    columns: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    dtype: Mapping[str, str] = field(default_factory=dict)  # Under "", that of all other columns.
    decimal: str | None = None
    date_format: str | None = None
    serial_dates: str | None = None
    keep_text: bool = False

    def renamed(self, name: str) -> str:
        return _look_up(self.rename, name) or name

    def wants(self, name: str) -> bool:
        """Options may use a column's old name or its new one."""
        chosen = {folded(self.renamed(each)) for each in self.columns}
        return not chosen or folded(self.renamed(name)) in chosen

    def dtype_of(self, new_name: str) -> str | None:
        by_new_name = {self.renamed(name): dtype for name, dtype in self.dtype.items()}
        return _look_up(by_new_name, new_name) or self.dtype.get("")


def tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def folded(name: str) -> str:
    return tidied(name).casefold()


def _look_up(by_name: Mapping[str, str], name: str) -> str | None:
    close = (value for key, value in by_name.items() if folded(key) == folded(name))
    return by_name.get(name) or next(close, None)
