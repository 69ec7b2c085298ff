"""CSV and its kin. CleverCSV tells the delimiter; Arrow or Python's strict reader splits rows."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from nbfileops.base.errors import require
from nbfileops.core.parsing.grids import Grid, read_grid
from nbfileops.core.parsing.headers import Row
from nbfileops.core.parsing.parsed_file import ParsedFile, quoted
from nbfileops.stores.entries import TEXT

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_LINES, SAMPLE_SIZE = 24, 8192
BLOCK = 1 << 20  # It stays in the processor's cache through all passes.
BLOCKS_AT_ONCE = 16
LONGEST_FIELD = 2**31 - 1
_QUOTE, _SPACE, _CR, _LF = b'" \r\n'
_QUOTED = re.compile(r'"(?<![^,;\t|\n ]")(?:[^"]++|"")*+(?:"|\Z)')
_BACKSLASH_QUOTED = re.compile(r'(?s)"((?:[^"\\]++|\\.)*+)"')


def read_csv(text: IO[str], parsed: ParsedFile) -> None:
    _read(text, parsed, parsed.options.delimiter)


def read_tsv(text: IO[str], parsed: ParsedFile) -> None:
    _read(text, parsed, parsed.options.delimiter or "\t")


def _read(text: IO[str], parsed: ParsedFile, delimiter: str | None) -> None:
    if parsed.options.backslash_quotes:
        text = io.StringIO(_BACKSLASH_QUOTED.sub(_with_doubled_quotes, text.read()), newline="")
    lines = text.readlines(SAMPLE_SIZE)
    wanted = (parsed.options.skip_rows or 0) + 2
    while len(lines) < wanted and (more := text.readlines(SAMPLE_SIZE)):
        lines += more
    if lines and "\0" in lines[0]:
        raise parsed.failure(
            "its first line has NUL bytes, as UTF-16 or a binary file has. "
            "Give --encoding utf-16-le, --compression or --parser."
        )
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's convention.
        delimiter, lines[0] = delimiter or declared[1], "\n"
    delimiter = delimiter or _delimiter(lines[parsed.options.skip_rows :], parsed)
    parsed.semicolons = delimiter == ";"
    splitter = _Splitter(lines, text, delimiter, parsed)
    read_grid(splitter.rows(), parsed, even=True, in_bulk=splitter.add_blocks)
    if len(parsed.columns) == len(parsed.names) == 1 and not parsed.options.delimiter:
        name, (column,) = parsed.names[0], parsed.columns.values()
        held = (each for each in DELIMITERS if each in name)
        if any(not pc.match_substring(column.values, each).false_count for each in held):
            raise parsed.failure(f"it gives only the one column {quoted(name)}. Give --delimiter.")


def _with_doubled_quotes(field: re.Match[str]) -> str:
    """The reader's own `escapechar` would also drop the backslashes outside quotes."""
    return '"' + re.sub(r'\\(["\\])', r"\1", field[1]).replace('"', '""') + '"'


def _delimiter(lines: list[str], parsed: ParsedFile) -> str:
    clevercsv = require("clevercsv", "Reading CSV", "read")
    # What quotes hold says nothing of the delimiter, and a long text would fill the sample.
    rows = _QUOTED.sub('"x"', "".join(lines).replace("\0", "")).split("\n")
    sample = "\n".join(rows[:SAMPLE_LINES])[:SAMPLE_SIZE]
    present = [each for each in DELIMITERS if each in sample and not _is_stray(each, rows)]
    # Sniffing costs several times as much as parsing a small file.
    if not present or (len(present) == 1 and present[0] in rows[0]):
        return present[0] if present else ","
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=present)
    if dialect is None:
        raise parsed.failure("several delimiters fit it equally well. Give --delimiter.")
    return str(dialect.delimiter or ",")


def _is_stray(mark: str, rows: list[str]) -> bool:
    """As in the text of a single column: neither in the first row nor in two rows running."""
    has = [mark in row for row in rows if row.strip()]
    return len(has) > 2 and not has[0] and not any(map(all, pairwise(has)))


class _Splitter:
    """Arrow is quick, but forgives broken quotes and names no row, so it gets only clean blocks."""

    def __init__(self, lines: list[str], text: IO[str], delimiter: str, parsed: ParsedFile) -> None:
        self._held = io.StringIO("".join(lines), newline="")  # Taken from the text, not yet split.
        self._text, self._delimiter, self._parsed = text, delimiter, parsed
        self._number = 0
        self._line = ""
        self._refused = 0  # How much of what is held must be split row by row.

    def rows(self) -> Iterator[Row]:
        options = self._parsed.options
        csv.field_size_limit(LONGEST_FIELD)
        reader = csv.reader(
            self._lines(),
            delimiter=self._delimiter,
            quoting=csv.QUOTE_NONE if options.no_quotes else csv.QUOTE_MINIMAL,
            skipinitialspace=not options.keep_text or self._delimiter == " ",
            strict=True,
        )
        try:
            for cells in reader:
                self._number += 1
                # A line of spaces is blank, whereas "" is a cell.
                yield self._number, [] if cells == [""] and '"' not in self._line else cells
        except csv.Error:
            raise self._parsed.failure(
                f"a quote in row {self._number + 1:,} is not closed at the end of its field. "
                'Correct it, or give --backslash-quotes if it has \\" for a quote, as from Spark, '
                "or --no-quotes if quotes are plain text."
            ) from None

    def add_blocks(self, grid: Grid) -> None:
        """Stops at a block that needs a closer look, until `rows` has gone through that."""
        if self._held.tell() < self._refused:
            return
        at_once = 1  # It grows, so that little is wasted on a file that is irregular all through.
        with ThreadPoolExecutor(min(pa.cpu_count(), BLOCKS_AT_ONCE)) as pool:
            while tables := [
                (block, pool.submit(self._table, block, grid.width))
                for block in islice(iter(self._next_block, b""), at_once)
            ]:
                for at, (block, split) in enumerate(tables):
                    table = split.result()
                    if table is None or not grid.add_table(table, self._number + 1):
                        rest = b"".join(later for later, _ in tables[at:]).decode()
                        self._held = io.StringIO(rest + self._held.read(), newline="")
                        self._refused = len(block.decode())
                        return
                    self._number += len(table)
                at_once = min(2 * at_once, BLOCKS_AT_ONCE)

    def _next_block(self) -> bytes:
        """Whole rows as UTF-8, if their quotes are in order."""
        start = self._held.read(BLOCK)
        pieces = [start, self._text.read(BLOCK - len(start)), self._next_line()]
        lines = [piece.encode() for piece in pieces]
        quotes = sum(int(np.count_nonzero(np.frombuffer(b, np.uint8) == _QUOTE)) for b in lines)
        while quotes % 2 and len(lines) < SAMPLE_SIZE and (line := self._next_line()):
            lines.append(line.encode())
            quotes += line.count('"')
        return b"".join(lines)

    def _next_line(self) -> str:
        return self._held.readline() or self._text.readline()

    def _lines(self) -> Iterator[str]:
        while line := self._held.readline() or self._text.readline():
            self._line = line
            yield line

    def _table(self, block: bytes, width: int) -> pa.Table | None:
        quoting = not self._parsed.options.no_quotes
        if len(block) <= SAMPLE_SIZE or not self._delimiter.isascii():
            return None
        if not _is_clean(block, ord(self._delimiter), quoting):
            return None
        names = [str(at) for at in range(width)]
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block)),
                arrow_csv.ParseOptions(
                    delimiter=self._delimiter,
                    quote_char=quoting and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
            )
        except ValueError:  # Uneven rows.
            return None


def _is_clean(block: bytes, delimiter: int, quoting: bool) -> bool:
    """Quotes enclose whole fields. Outside them is no leading space and no lone CR."""
    # A byte-order mark may start a repeated header. Arrow is not trusted with NULs.
    if b"\0" in block or (BOM_UTF8[:1] in block and BOM_UTF8 in block):
        return False
    data = np.frombuffer(b"".join((b"\n", block, b"\n")), np.uint8)
    is_gap = (data == delimiter) | (data == _LF)
    is_odd = is_gap[:-1] & (data[1:] == _SPACE)
    if b"\r" in block:
        is_odd |= (data[:-1] == _CR) & (data[1:] != _LF)
    if not quoting or b'"' not in block:
        return not is_odd.any()
    quotes = np.flatnonzero(data == _QUOTE)
    # A doubled quote counts as the end of one quoted stretch and the start of the next.
    beside = np.concatenate((quotes[::2] - 1, quotes[1::2] + 1))
    return bool(
        len(quotes) % 2 == 0
        and (is_gap[beside] | (data[beside] == _QUOTE) | (data[beside] == _CR)).all()
        and (np.searchsorted(quotes, np.flatnonzero(is_odd), "right") % 2).all()
    )
