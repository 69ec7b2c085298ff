"""Excel workbooks, with openpyxl, which keeps errors and number formats that others drop."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, time
from itertools import islice
from typing import IO, Any

from nbfileops.base.errors import require, suggestion
from nbfileops.core.parsing.grids import read_grid
from nbfileops.core.parsing.headers import HEAD_ROWS, Row, filled
from nbfileops.core.parsing.parsed_file import ParsedFile, quoted

_ZERO_PADDED = re.compile(r"0[0\\ -]*0")
# Built-in formats of Chinese, Japanese, Korean and Thai Excel, which openpyxl takes for numbers.
_ASIAN_DATES = {*range(27, 37), *range(50, 59), *range(71, 79), 81}
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+(\d+):[A-Z]+(\d+))"')


def read_workbook(file: IO[bytes], parsed: ParsedFile) -> None:
    openpyxl = require("openpyxl", "Reading a workbook", "read")
    if not zipfile.is_zipfile(file):
        raise parsed.failure(
            "it is no .xlsx workbook, or it has a password. Save it as .xlsx without one, "
            "or give --parser if it is something else."
        )
    # The zip reader gives no more of a member than its stated size.
    parsed.spend(sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
    reader = openpyxl.reader.excel.ExcelReader(file, read_only=True, data_only=True)
    reader.read()
    with closing(reader.wb) as book:
        parsed.date_system = "1904" if book.epoch.year == 1904 else "1900"
        sheet = _chosen_sheet(book, parsed)
        if sheet is None:
            return
        blanks: set[tuple[int, int]] = set()
        read_grid(_rows(sheet, parsed, blanks), parsed, even=False)
        _warn_of_merged_rows(reader, sheet.title, parsed)
    if blanks:
        with closing(openpyxl.load_workbook(file, read_only=True)) as book:
            _check_calculated(book[sheet.title], blanks, parsed)


def _chosen_sheet(book: Any, parsed: ParsedFile) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if (name := parsed.options.sheet) is not None:
        if name not in sheets:
            hint = suggestion(name, sheets) or f" It has: {', '.join(map(quoted, sheets))}."
            raise parsed.failure(f"it has no sheet {quoted(name)} for --sheet.{hint}")
        return sheets[name]
    if len(sheets) == 1:
        return book.worksheets[0]
    widths = {
        name: max(
            (len(filled(row)) for _, row in islice(_rows(sheet, parsed), HEAD_ROWS)), default=0
        )
        for name, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    used = [name for name, width in widths.items() if width]
    tables = [name for name in used if widths[name] > 1] or used
    if len(tables) > 1:
        names = ", ".join(map(quoted, tables[:10]))
        raise parsed.failure(f"it has tables in several sheets: {names}. Choose one with --sheet.")
    if tables and len(used) > 1:
        parsed.warn(
            f"read the sheet {quoted(tables[0])}, the only one with several columns. "
            "--sheet chooses another."
        )
    return sheets[tables[0]] if tables else None


def _rows(
    sheet: Any, parsed: ParsedFile, blanks: set[tuple[int, int]] | None = None
) -> Iterator[Row]:
    """`blanks` gathers the cells that are stored without a value, as an uncalculated formula is."""
    sheet.reset_dimensions()  # Some writers state a smaller extent than they fill.
    decimal = parsed.options.decimal or "."
    for number, cells in enumerate(sheet.iter_rows(), 1):
        parsed.spend(len(cells) + 1)
        row = ["" if cell.value is None else _as_text(cell, decimal) for cell in cells]
        if blanks is not None and "" in row:
            blanks.update(
                (number, cell.column)
                for cell in cells
                if cell.value is None and cell.data_type == "n" and hasattr(cell, "column")
            )
        yield number, row


def _warn_of_merged_rows(reader: Any, title: str, parsed: ParsedFile) -> None:
    """Filling them would suit a label, but count an amount twice."""
    if parsed.options.rows or parsed.row_numbers is None or not parsed.count:
        return
    # A read-only sheet offers no merged ranges.
    path = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == title)
    merges = _MERGED.findall(reader.archive.read(path))
    first, last = parsed.row_numbers[[0, -1]]
    for cells, top, bottom in merges:
        if first <= int(top) < min(int(bottom), last):
            parsed.warn(
                f"merged cells, such as {cells.decode()}, have their value in the "
                "first row only. The frame's ffill() repeats it."
            )
            return


def _as_text(cell: Any, decimal: str) -> str:
    """As text that reads back exactly, so that a sheet is typed by the same rules as CSV."""
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")
    if isinstance(value, bool):
        return str(value).lower()
    if cell.data_type == "n" and cell.has_style and cell.style_array.numFmtId in _ASIAN_DATES:
        from openpyxl.utils.datetime import from_excel

        value = from_excel(value, cell.parent.parent.epoch)
    if isinstance(value, int) and value >= 0 and _ZERO_PADDED.fullmatch(cell.number_format):
        return _padded(value, cell.number_format.replace("\\", ""))
    if isinstance(value, float):
        return repr(value).replace(".", decimal)
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    return str(value)


def _padded(value: int, layout: str) -> str:
    """A postcode is often a number whose format shows its zeros."""
    digits = list(str(value).zfill(layout.count("0")))
    shaped = [digits.pop() if char == "0" else char for char in reversed(layout)]
    return "".join([*digits, *reversed(shaped)])


def _check_calculated(sheet: Any, blanks: set[tuple[int, int]], parsed: ParsedFile) -> None:
    options, numbers = parsed.options, parsed.row_numbers
    ends_early = options.rows or options.skip_footer
    last = numbers[-1] if ends_early and numbers is not None and len(numbers) else max(blanks)[0]
    sheet.reset_dimensions()
    for cells in sheet.iter_rows(min_row=(options.skip_rows or 0) + 1, max_row=last):
        parsed.spend(0)
        for cell in cells:
            if cell.data_type == "f" and (cell.row, cell.column) in blanks:
                raise parsed.failure(
                    f"the formula in {cell.coordinate} was saved without its value. "
                    "Open the workbook in a spreadsheet program and save it again."
                )
