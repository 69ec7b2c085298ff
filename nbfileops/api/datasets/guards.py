"""Puts %fread's questions to a block of CSV: is that a header, and are those numbers?"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.api.datasets.files import DataFile
from nbfileops.base.errors import FileOpsError, error
from nbfileops.core.parsing.budget import Budget
from nbfileops.core.parsing.headers import HEAD_ROWS, check_not_repeated, find_header
from nbfileops.core.parsing.joining import by_name
from nbfileops.core.parsing.options import ParseOptions
from nbfileops.core.parsing.parsed_file import Column, FilesFailedError, ParsedFile
from nbfileops.core.parsing.text_types import converted
from nbfileops.core.parsing.text_values import Evidence, TextValues
from nbfileops.stores.entries import TEXT

_OPTIONS = ParseOptions(unit_rows=0)  # A row of units only makes its columns text.
_SHORT_NUMBER = r"^(-?(0|[1-9]\d{0,7})(\.\d{0,7})?)?$"


class Guards:
    def __init__(self, texts: pa.Table, delimiter: str) -> None:
        self._names, self._columns = texts.column_names, [each.cast(TEXT) for each in texts.columns]
        self._parsed = ParsedFile(
            "",
            _OPTIONS,
            Budget(0),
            count=len(texts),
            names=self._names,
            columns={
                name: Column("cells", cells)
                for name, cells in zip(self._names, self._columns, strict=True)
            },
            semicolons=delimiter == ";",
        )
        self._evidence = Evidence([self._parsed])

    def check_header(self, file: DataFile) -> None:
        below = zip(*(cells[: HEAD_ROWS - 1].to_pylist() for cells in self._columns), strict=True)
        parsed, rows = self._parsed, list(enumerate([self._names, *map(list, below)], 1))
        try:
            header = find_header(rows, parsed)
            if parsed.header_may_be_data:
                check_not_repeated(1, parsed)
        except FileOpsError:
            raise _no_header(file) from None
        if header.number != 1:  # A scan cannot drop a title.
            raise _no_header(file)
        file.header_may_be_data, file.header_in_doubt = (
            parsed.header_may_be_data,
            bool(parsed.notices),
        )

    def allow(self, at: int, guessed: pa.ChunkedArray) -> bool:
        """Whether %fread gives the values that Arrow has made of that column."""
        if not _is_quantity(guessed.type):
            return True
        is_short = pc.match_substring_regex(self._columns[at], _SHORT_NUMBER)
        if not self._parsed.semicolons and pc.all(is_short).as_py():
            return True
        texts = TextValues(self._names[at], self._columns[at], [self._parsed])
        values = converted(texts, True, self._evidence, lambda _: None)
        if values is None or not (_is_quantity(values.type) or values.null_count == len(values)):
            return False
        ours, arrows = (np.asarray(x.cast(pa.float64(), safe=False)) for x in (values, guessed))
        return np.array_equal(ours, arrows, equal_nan=True)


def check_headers_agree(files: list[DataFile]) -> None:
    """In files of text alone, only the other files can show that a first row is data."""
    if not any(file.header_may_be_data for file in files):
        return
    heads = [
        ParsedFile(
            "", _OPTIONS, Budget(0), names=f.schema.names, header_may_be_data=f.header_may_be_data
        )
        for f in files
    ]
    try:
        by_name(heads, _OPTIONS, lambda _: None)
    except FilesFailedError as failure:
        raise _no_header(files[min(failure.causes)]) from None


def doubts(files: list[DataFile]) -> Iterator[str]:
    if file := next((each for each in files if each.header_in_doubt), None):
        yield f"The first row of {file.location} was taken for the header, but may be data."
    if names := sorted(frozenset().union(*(each.kept_texts for each in files))):
        yield (
            f"Kept as text, since a number could misstate a value: {', '.join(names[:5])}"
            f"{' and more' * (len(names) > 5)}. Cast them in the query."
        )


def _no_header(file: DataFile) -> FileOpsError:
    """%fread's own message names options that a dataset lacks."""
    parsing = f"csv.ParseOptions(delimiter={file.format.parse_options.delimiter!r})"
    return error(
        "parse_failed",
        f"The first row of {file.location} may be no header. Use %fread, or give format: "
        f"ds.CsvFileFormat({parsing}), with read_options=csv.ReadOptions(column_names=[...]) if "
        "the row is data. Arrow then guesses the types, so make codes such as 007 strings in "
        "csv.ConvertOptions(column_types=...).",
    )


def _is_quantity(kind: pa.DataType) -> bool:
    return kind in (pa.int64(), pa.float64(), pa.bool_())
