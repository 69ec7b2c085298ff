"""Finds the header in the first rows of a delimited file or a sheet."""

import re

import pyarrow.compute as pc

from nbfileops.base.errors import FileOpsError
from nbfileops.core.parsing.dates import DATE
from nbfileops.core.parsing.numbers import NUMBER
from nbfileops.core.parsing.options import clean_name
from nbfileops.core.parsing.parsed_file import ParsedFile, quoted
from nbfileops.core.parsing.text_values import MISSING
from nbfileops.stores.entries import text

Row = tuple[int, list[str]]  # With its number, from 1.

HEAD_ROWS = 30

_NUMBER, _DATE = re.compile(NUMBER, re.ASCII), re.compile(DATE, re.ASCII)
_YEAR = re.compile(r"(19|20)\d\d")
_TRUTHS = ("true", "false")
_KINDS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"[^@\s]+@[^@\s.]+\.[^@\s]+",  # An e-mail address.
        r"([a-z][a-z\d]*://|www\.|/|[a-z]:\\|\\\\).+",  # A URL or a full path.
        r"[\da-f][\da-f:-]{15,}",  # A hash, a UUID or a MAC address.
        r"true|false|yes|no",
    )
]


def filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell and not cell.isspace()]


def split_header(head: list[Row], parsed: ParsedFile) -> tuple[list[str], list[Row]]:
    """The names, "" where one is lacking, and the rows below. `head` has no blank rows."""
    options = parsed.options
    if options.names:
        return list(options.names), head
    if options.no_header:
        width = max(_filled_width(cells) for _, cells in head)
        return [f"column_{at + 1}" for at in range(width)], head
    start = 0 if options.skip_rows is not None else _after_title(head)
    number, cells = head[start]
    below = head[start + 1 :]
    # A blank last name counts where its column is full: a shifted row alone would not fill it.
    width = _filled_width(cells)
    if width < len(cells) and len(below) > 1:
        width = max(width, min(_filled_width(row) for _, row in below))
    names = [clean_name(cell) for cell in cells[:width]]
    if options.skip_rows is None:
        _check_is_header(names, number, below, parsed)
    if start:
        parsed.warn(
            f"passed over the title {quoted(filled(head[0][1])[0])}, down to the "
            f"header in row {number}. --skip-rows {number - 1} confirms that."
        )
    if options.unit_rows is None:
        _check_no_units(names, below, parsed)
    return _distinct(names), below[options.unit_rows or 0 :]


def header_hint(head: list[Row]) -> str:
    """The option that takes the first of the fullest rows for the header."""
    number = max(head, key=lambda row: len(filled(row[1])))[0]
    return f"If the header is in row {number}, give --skip-rows {number - 1}."


def _filled_width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)


def _after_title(head: list[Row]) -> int:
    """Only narrow rows that a blank row parts from a wider table are surely not data."""
    start = widest = 0
    for at, (number, cells) in enumerate(head):
        width = len(filled(cells))
        if at and width > widest and number > head[at - 1][0] + 1:
            start = at
        widest = max(widest, width)
        if widest > 2:
            break
    return start


def is_above_numbers(names: list[str], below: list[Row]) -> bool:
    """Whether it is surely no title or row of group names, since no header can follow it."""
    first = filled(below[0][1]) if below else []
    has_numbers = any(_NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in first)
    return has_numbers and len(filled(names)) > max(len(names) / 2, 1)


def check_not_repeated(number: int, parsed: ParsedFile) -> None:
    """After the rows are in. Once may be chance, as in a table that lists field names."""
    counts = {
        name: pc.equal(column.values, text(name)).true_count
        for name in parsed.names
        if (column := parsed.columns.get(parsed.options.renamed(name)))
    }
    if sum(counts.values()) >= min(len(parsed.names), 2):
        name = max(counts, key=counts.__getitem__)
        raise _may_be_data(f"{quoted(name)}, which recurs below it", number, parsed)


def _check_is_header(names: list[str], number: int, below: list[Row], parsed: ParsedFile) -> None:
    values = [
        name
        for at, name in enumerate(names)
        if _is_value(name) and not (_DATE.fullmatch(name) and _are_numbers(_column(below, at)))
    ]
    if _are_labels(values, names):
        return
    if values:
        raise _may_be_data(quoted(values[0]), number, parsed)
    parsed.header_may_be_data = bool(below) and not any(
        _is_above_values(name, _column(below, at)) for at, name in enumerate(names)
    )
    for at, name in enumerate(names if parsed.header_may_be_data else ()):
        if _has_shape_of(name, [cell for cell in _column(below, at) if cell != name]):
            raise _may_be_data(f"{quoted(name)}, shaped like the values below it", number, parsed)


def _may_be_data(what: str, number: int, parsed: ParsedFile) -> FileOpsError:
    return parsed.failure(
        f"row {number} holds {what}, so it may be data and no header. Give --no-header or --names "
        f"if so, and else the rows above the header: --skip-rows {number - 1}."
    )


def _column(rows: list[Row], at: int) -> list[str]:
    cells = (row[at].strip() for _, row in rows if at < len(row))
    return [cell for cell in cells if cell not in MISSING]


def _is_above_values(name: str, cells: list[str]) -> bool:
    """A word above numbers, dates or truth values is surely a name."""
    if name.lower() in _TRUTHS or (name and name in MISSING):
        return False
    return 2 * sum(_is_value(cell) or cell.lower() in _TRUTHS for cell in cells) > len(cells)


def _has_shape_of(name: str, cells: list[str]) -> bool:
    """Only shapes that names lack count: any word looks like any other, and col1 like val1."""
    if kind := next((kind for kind in _KINDS if kind.fullmatch(name)), None):
        alike = sum(bool(kind.fullmatch(cell)) for cell in cells)
    elif digits := sum(map(str.isdecimal, name)):
        shapes = (_without_numbers, _layout) if digits > 1 else (_without_numbers,)
        alike = max(list(map(shape, cells)).count(shape(name)) for shape in shapes)
    else:
        return False
    return 2 * alike > len(cells)


def _without_numbers(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _layout(cell: str) -> str:
    return re.sub(r"[^\W\d]", "a", re.sub(r"\d", "0", cell))


def _are_labels(values: list[str], names: list[str]) -> bool:
    """Years in order, or the 0, 1, 2 that pandas writes after its index."""
    if len(values) > 1 and all(map(_YEAR.fullmatch, values)):
        return sorted(set(values)) in (values, values[::-1])
    return bool(values) and names == ["", *map(str, range(len(values)))]


def _are_numbers(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells)) and not any(map(_DATE.fullmatch, cells))


def _check_no_units(names: list[str], rows: list[Row], parsed: ParsedFile) -> None:
    if len(rows) < 3 or any(map(_is_value, filled(rows[0][1]))):
        return
    number, first = rows[0]
    for at, cell in enumerate(first[: len(names)]):
        if not names[at] or cell.strip() in MISSING or re.search(r"^\W*\d|\d\d", cell):
            continue
        below = [value for _, cells in rows[1:] for value in filled(cells[at : at + 1])]
        if len(below) > 1 and all(_is_value(value) or value in MISSING for value in below):
            if all(value in MISSING for value in below):
                continue
            raise parsed.failure(
                f"row {number} has {quoted(cell)} above a column of values, like a row of units or "
                f"a second header. Give --unit-rows 1 to drop it, --skip-rows {number - 1} if it "
                "is the header, or --unit-rows 0 if it is data."
            )


def _is_value(cell: str) -> bool:
    return (
        len(cell) < 60
        and bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))
        and not cell.isalpha()
    )


def _distinct(names: list[str]) -> list[str]:
    """A repeated name gets a number, as in pandas."""
    taken, distinct = set(names), dict[str, None]()
    result = []
    for name in names:
        new, count = name, 0
        while name and (new in distinct or (count and new in taken)):
            count += 1
            new = f"{name}.{count}"
        distinct[new] = None
        result.append(new)
    return result
