"""Finds the header in the first rows of a delimited file or a sheet."""

import re
from dataclasses import dataclass, field
from itertools import count, dropwhile, pairwise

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
_NO_UNIT = re.compile(r"(?i)^\W*\d|\d\d|^[-–—?.* ]+$|^(unknown|missing|none|n\.?/?a\.?|tb[acd])$")
_TRUTHS = ("true", "false")
_INDEX = re.compile(r"index|level_\d")  # As pandas and %fwrite call an unnamed one.
_KINDS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"[^@\s]+@[^@\s.]+\.[^@\s]+",  # An e-mail address.
        r"([a-z][a-z\d]*://|www\.|/|[a-z]:\\|\\\\).+",  # A URL or a full path.
        r"[\da-f][\da-f:-]{15,}",  # A hash, a UUID or a MAC address.
        r"true|false|yes|no",
        r"[-+.\de]+(\s+[-+.\de]+)+",  # A row of numbers that needs --delimiter space.
    )
]


@dataclass
class Header:
    names: list[str]  # "" where one is lacking.
    cells: list[str] = field(default_factory=list)  # As they stand in the file.
    number: int = 0
    data_start: int = 0  # Among the rows that are not blank.
    unnamed: range = range(0)  # The columns that may hold values without a name.
    hint: str = ""  # For a row that is too wide.


def filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell and not cell.isspace()]


def filled_width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)


def find_header(head: list[Row], parsed: ParsedFile) -> Header:
    """`head` has no blank rows."""
    options = parsed.options
    if options.names or options.no_header:
        width = max(filled_width(cells) for _, cells in head)
        return Header(list(options.names) or [f"column_{at + 1}" for at in range(width)])
    is_given = options.skip_rows is not None
    start = 0 if is_given else _after_title(head, parsed)
    (number, cells), below = head[start], head[start + 1 :]
    # In a sheet, what stands further off than the next column is a note.
    width = filled_width(cells) + 1 if parsed.parser == "excel" else len(cells)
    names = [clean_name(cell) for cell in cells[:width]]
    if start:
        parsed.warn(
            f"passed over the title {quoted(filled(head[0][1])[0])}, down to the "
            f"header in row {number}. --skip-rows {number - 1} confirms that."
        )
    first = filled(below[0][1]) if below else []
    has_values = any(_is_value(cell) and not _YEAR.fullmatch(cell) for cell in first)
    if has_values and not options.extra_columns and _has_row_names(names, below):
        names = ["", *names]
        if not is_given:
            parsed.warn(
                "its rows have one field more than its header, as R writes row names, so the "
                f"first became column_1. --skip-rows {number - 1} confirms that, and "
                "--extra-columns takes the last for the extra one."
            )
    if not is_given:
        _check_is_header(names, number, below, parsed)
    if options.unit_rows is None:
        _check_no_units(names, below, parsed)
    # A saved index has no name. Neither need other columns, once no header can follow this one.
    is_sure = is_given or (has_values and len(filled(names)) > max(filled_width(names) / 2, 1))
    unnamed = range(len(names) if is_sure else all(names[1 : filled_width(names)]))
    is_title = len(filled(names)) == 1 and len(first) > 2 and not has_values
    hint = f" If row {number} is a title, give --skip-rows {number}." if is_title else ""
    data_start = start + 1 + (options.unit_rows or 0)
    return Header(_distinct(names), cells, number, data_start, unnamed, hint)


def _after_title(head: list[Row], parsed: ParsedFile) -> int:
    """Narrow rows above a wider table are no data, if a blank row or a sure header ends them."""
    start = widest = 0
    for at, (number, cells) in enumerate(head):
        width = len(filled(cells))
        if at and width > widest:
            if widest <= 2 and number > head[at - 1][0] + 1:
                start = at
            elif _is_sure_header(cells, head[at + 1 :], widest):
                left = next(place for place, cell in enumerate(cells) if cell.strip())
                if all(filled_width(row) <= left + 1 or row[0][:1] == "#" for _, row in head[:at]):
                    return at
                raise parsed.failure(
                    f"row {number} looks like the header, but has rows above it. Give --skip-rows "
                    f"{number - 1} to drop those, or --skip-rows {head[start][0] - 1} "
                    f"--extra-columns if row {head[start][0]} is the header."
                )
        is_comment = cells[0].startswith("# ") and len(cells) != len(head[-1][1])
        widest = max(widest, 1 if is_comment else width)
        if widest >= len(head[-1][1]) and widest > 1:
            break
    return start


def _is_sure_header(cells: list[str], below: list[Row], widest_above: int) -> bool:
    names, first = filled(cells), filled(below[0][1]) if below else []
    is_varied = 4 * len(set(names)) > 3 * len(names)  # A bank may repeat Currency.
    if len(first) <= widest_above or not is_varied or not any(map(_is_value, first)):
        return False
    return not any(_is_value(name) and not _YEAR.fullmatch(name) for name in names) and any(
        _is_above_values(name, _column(below, at))
        for at, name in enumerate(map(str.strip, cells))
        if name and not _is_value(name)
    )


def _has_row_names(names: list[str], below: list[Row]) -> bool:
    is_wider = all(len(row) == len(names) + 1 and row[-1].strip() for _, row in below)
    return is_wider and len(filled(names)) > 1 and len({row[0] for _, row in below}) == len(below)


def check_not_repeated(number: int, parsed: ParsedFile) -> None:
    """After the rows are in. Once may be chance, as in a table that lists field names."""
    counts = {
        name: pc.sum(pc.equal(column.values, text(name)), min_count=0).as_py()
        for name in parsed.names
        if (column := parsed.columns.get(parsed.options.renamed(name)))
    }
    if sum(counts.values()) >= min(len(parsed.names), 2):
        name = max(counts, key=counts.__getitem__)
        raise _may_be_data(f"{quoted(name)}, which recurs below it", number, parsed)


def _check_is_header(names: list[str], number: int, below: list[Row], parsed: ParsedFile) -> None:
    values = {
        at: name
        for at, name in enumerate(names)
        if _is_value(name) and not (_DATE.fullmatch(name) and _are_numbers(_column(below, at)))
    }
    if values:
        _check_are_labels(values, names, number, below, parsed)
        return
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


def _check_are_labels(
    values: dict[int, str], names: list[str], number: int, below: list[Row], parsed: ParsedFile
) -> None:
    """Years in order are, and so is the 0, 1, 2 that pandas writes. Other values are data."""
    labels, cells = list(values.values()), [cell for at in values for cell in _column(below, at)]
    are_years = all(map(_YEAR.fullmatch, labels)) and sorted(set(labels)) in (labels, labels[::-1])
    counts = list(dropwhile(_INDEX.fullmatch, names))
    are_counts = filled(counts) == list(map(str, range(len(labels))))
    if are_years:
        steps = {abs(int(one) - int(other)) for one, other in pairwise(labels)}
        if steps and not names[0]:
            return
        is_regular = steps == {1} or (len(labels) > 2 and len(steps) == 1)
        above_years = 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in cells) > len(cells)
        if steps:
            is_data = above_years and not is_regular
        else:  # One year must stand above other numbers.
            is_data = not _are_numbers(cells) or any(len(c) == 4 and c.isdecimal() for c in cells)
        # An amount or two can look like years, and "apples,2000" like "country,2023".
        words = ((at, name) for at, name in enumerate(names) if at not in values)
        is_named = any(name and _is_above_values(name, _column(below, at)) for at, name in words)
        is_sure = is_named or ((is_regular or len(labels) > 2) and not above_years)
    elif are_counts and names[0] != "0":
        return
    else:
        is_sure = not all(cell.lstrip("-").isdecimal() for cell in cells)
        is_data = not (are_counts and (len(labels) > 1 or is_sure))
    if is_data:
        raise _may_be_data(quoted(labels[0]), number, parsed)
    if not is_sure:
        parsed.warn(
            f"took row {number} for the header, although it holds {quoted(labels[0])}. Give "
            f"--no-header if it is data, and else --skip-rows {number - 1}."
        )


def _are_numbers(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells)) and not any(map(_DATE.fullmatch, cells))


def _check_no_units(names: list[str], rows: list[Row], parsed: ParsedFile) -> None:
    if len(rows) < 3 or any(map(_is_value, filled(rows[0][1]))):
        return
    (number, first), missing = rows[0], (*MISSING, *parsed.options.na_values)
    for at, cell in enumerate(first[: len(names)]):
        if not names[at] or cell.strip() in missing or _NO_UNIT.search(cell):
            continue
        below = [value for value in _column(rows[1:], at) if value not in missing]
        if len(below) > 1 and all(map(_is_value, below)):
            raise parsed.failure(
                f"row {number} has {quoted(cell)} above a column of values, like a row of units or "
                f"a second header. Give --unit-rows 1 to drop it, --skip-rows {number - 1} if it "
                "is the header, or --unit-rows 0 if it is data."
            )


def _is_value(cell: str) -> bool:
    if len(cell) >= 60 or cell.isalpha():
        return False
    return cell.isdigit() or bool(_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _distinct(names: list[str]) -> list[str]:
    """A repeated name gets a number, as in pandas."""
    result, seen, firsts = [], set(names), {n: at for at, n in [*enumerate(names)][::-1]}
    for at, name in enumerate(names):
        if name and firsts[name] < at:
            name = next(new for n in count(1) if (new := f"{name}.{n}") not in seen)
            seen.add(name)
        result.append(name)
    return result
