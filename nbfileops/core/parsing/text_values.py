"""The filled values of one column, from all files."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.base.forks import cached_property
from nbfileops.core.parsing import text_buffers
from nbfileops.core.parsing.parsed_file import FilesFailedError, ParsedFile, quoted
from nbfileops.stores.entries import TEXT

Mask = npt.NDArray[np.bool_]

# Missing among numbers, dates and truth values. Among text, "NA" may be Namibia.
MISSING = (
    *("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "-NaN", "-nan", "NaT"),
    *("NULL", "null", "None", "\\N"),
)
_LONGEST_MISSING = max(map(len, MISSING))
SAMPLE = 200


class TextValues:
    def __init__(self, name: str, column: pa.Array, files: Sequence[ParsedFile]) -> None:
        self.name, self.files = name, files
        trimmed = text_buffers.trimmed(column)
        self.values = trimmed
        self._filled = np.ones(len(column), bool)
        if trimmed.null_count or (text_buffers.lengths(trimmed) <= _LONGEST_MISSING).any():
            self._filled = ~np.asarray(pc.is_in(trimmed, pa.array([*MISSING, None], TEXT)))
            self.values = trimmed if self._filled.all() else trimmed.filter(self._filled)

    def matching(self, pattern: str) -> Mask:
        return _matching(self.values, pattern)

    def all_match(self, pattern: str) -> bool:
        """A sample spares most columns the whole test."""
        return self.share(pattern) == 1 and text_buffers.all_match(self.values, pattern)

    def share(self, pattern: str) -> float:
        """How much of a sample matches."""
        return float(_matching(self._sample, pattern).mean())

    def in_files_with(self, marked: Mask) -> Mask:
        """For each value, whether its file holds one of these."""
        return np.isin(self._owners, np.unique(self._owners[marked]))

    def in_semicolon_files(self) -> Mask:
        return np.array([parsed.semicolons for parsed in self.files])[self._owners]

    def spread(self, converted: pa.Array) -> pa.Array:
        """Back among the missing values."""
        if len(self.values) == len(self._filled):
            return converted
        return converted.take(pa.array(np.cumsum(self._filled) - 1, mask=~self._filled))

    def file_of_first(self, among: Mask) -> ParsedFile:
        return self.files[int(self._owners[np.argmax(among)])]

    def first(self, among: Mask) -> str:
        """Where the first of them is, for a message."""
        return f"{self.file_of_first(among).url}: {self._described(int(np.argmax(among)))}"

    def refuse(self, unfit: Mask, cause_and_cure: str) -> None:
        """Raises for every file that holds one of them."""
        if not unfit.any():
            return
        owners, firsts = np.unique(self._owners[unfit], return_index=True)
        raise FilesFailedError(
            {
                int(file): self.files[file].failure(f"{self._described(at)}, {cause_and_cure}")
                for file, at in zip(owners, np.flatnonzero(unfit)[firsts], strict=True)
            }
        )

    @property
    def string_option(self) -> str:
        """The option that leaves this column alone."""
        return dtype_option(self.name, "string")

    def _described(self, at: int) -> str:
        file = self._owners[at]
        place = self.files[file].place(int(self._positions[at] - self._starts[file]))
        return f"column {quoted(self.name)} has {quoted(self.values[at].as_py())} in {place}"

    @cached_property
    def _sample(self) -> pa.Array:
        step = max(len(self.values) // SAMPLE, 1)
        return self.values.take(np.arange(0, len(self.values), step))

    @cached_property
    def _positions(self) -> npt.NDArray[np.int64]:
        return np.flatnonzero(self._filled)

    @cached_property
    def _starts(self) -> npt.NDArray[np.int64]:
        return np.cumsum([0, *(parsed.count for parsed in self.files)])

    @cached_property
    def _owners(self) -> npt.NDArray[np.int64]:
        return np.searchsorted(self._starts, self._positions, side="right") - 1


def dtype_option(name: str, dtype: str) -> str:
    return f"--dtype {name if name.isidentifier() else quoted(name)}={dtype}"


def _matching(values: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(values, f"^(?:{pattern})$"))
