"""Workbooks, by calamine. What it does not tell of an .xlsx sheet is looked up in the XML."""

import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from datetime import date, time
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from nbfileops.base.errors import require, suggestion
from nbfileops.core.parsing.grids import Block, first_rows, read_grid
from nbfileops.core.parsing.headers import HEAD_ROWS
from nbfileops.core.parsing.open_documents import Area, look_up
from nbfileops.core.parsing.parsed_file import ParsedFile, quoted
from nbfileops.stores.entries import TEXT

RECORDS = "nbfileops_records"  # A named range, in which a blank row is a row of missing values.
_RANGE = re.compile(r"'?(.+?)'?!\$A\$\d+:\$[A-Z]+\$(\d{1,7})")
_ZERO_PADDED = re.compile(r"0[0\\ -]*0")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')
_UNCALCULATED = re.compile(
    rb'c (?![^>]*t="str")[^>]*?\br="([A-Z]+)(\d+)"[^>]*><(?:\w+:)?f\b[^>]*>'
    rb"(?:[^<]*</[\w:]+>)?(?:<[\w:]+ ?/>|<[\w:]+></[\w:]+>)?</(?:\w+:)?c>"
)


def read_workbook(file: IO[bytes], parsed: ParsedFile) -> None:
    calamine = require("python_calamine", "Reading a workbook", "read")
    is_xls = file.read(4) == b"\xd0\xcf\x11\xe0"  # It may hold a zip file, with its theme.
    package = zipfile.ZipFile(file) if not is_xls and zipfile.is_zipfile(file) else None
    # The zip reader gives no more of a member than its stated size.
    parsed.spend(sum(each.file_size for each in package.infolist()) if package else file.seek(0, 2))
    file.seek(0)
    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
    except calamine.PasswordError:
        raise parsed.failure("it has a password. Save it without one.") from None
    sheet = _chosen_sheet(book, calamine, parsed, is_xls)
    if sheet is None:
        return
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    formulas, merges, records_end = list[Area](), list[Area](), 0
    if not package:
        merges = [(*start, *end) for start, end in sheet.merged_cell_ranges]
    elif "content.xml" in package.namelist():
        formulas, merges = look_up(package.read("content.xml"), sheet.name, rows)
    elif "xl/workbook.xml" in package.namelist():
        xml = _sheet_xml(package, sheet.name, parsed)
        _show_zeros(rows, xml, package)
        formulas, merges = _formulas_and_merges(xml)
        if rows and (records_end := _records_end(package, sheet.name)):
            parsed.budget.check(32 * records_end * len(rows[0]), parsed.url)
            rows += [[""] * len(rows[0])] * (records_end - len(rows))
    as_text = _as_text(parsed.options.decimal or ".")
    if parsed.options.rows:
        blocks = [Block.of(first_rows((list(map(as_text, row)) for row in rows), parsed), parsed)]
    else:  # Below the head, most columns are of one type.
        blocks = [_block(part, as_text) for part in (rows[:HEAD_ROWS], rows[HEAD_ROWS:])]
    read_grid(blocks, parsed, records_end)
    _check_formulas_and_merges(formulas, merges, parsed)


def _chosen_sheet(book: Any, calamine: Any, parsed: ParsedFile, is_xls: bool) -> Any:
    def load(name: str) -> Any:
        sheet = book.get_sheet_by_name(name, load_merged_cells=is_xls)
        if sheet.end:  # One cell far off makes many empty ones.
            parsed.budget.check(32 * (sheet.end[0] + 1) * (sheet.end[1] + 1), parsed.url)
        return sheet

    def width(sheet: Any) -> int:
        rows = sheet.to_python(nrows=HEAD_ROWS)
        return max((sum(bool(str(cell).strip()) for cell in row) for row in rows), default=0)

    listed = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [each.name for each in listed]
    if (name := parsed.options.sheet) is not None and name not in names:
        hint = suggestion(name, names) or f" It has: {', '.join(map(quoted, names))}."
        raise parsed.failure(f"it has no sheet {quoted(name)} for --sheet.{hint}")
    if name is not None or len(names) == 1:
        return load(name or names[0])
    shown = (each.name for each in listed if each.visible == calamine.SheetVisibleEnum.Visible)
    used = [sheet for sheet in map(load, shown) if width(sheet)]
    tables = [sheet for sheet in used if width(sheet) > 1] or used
    if len(tables) > 1:
        found = ", ".join(quoted(sheet.name) for sheet in tables[:10])
        raise parsed.failure(f"it has tables in several sheets: {found}. Choose one with --sheet.")
    if tables and len(used) > 1:
        parsed.warn(
            f"read the sheet {quoted(tables[0].name)}, the only one with several columns. "
            "--sheet chooses another."
        )
    return tables[0] if tables else None


def _as_text(decimal: str) -> Callable[[Any], str]:
    """As text that reads back exactly, so that a sheet is typed by the same rules as CSV."""

    def as_text(value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", decimal)
        if isinstance(value, date | time):
            return value.isoformat().removesuffix("T00:00:00")
        return (
            str(value).lower() if isinstance(value, bool) else str(getattr(value, "value", value))
        )

    return as_text


def _block(rows: list[list[Any]], as_text: Callable[[Any], str]) -> Block:
    def column(cells: Sequence[Any]) -> pa.Array:
        types = set(map(type, cells))
        if types in ({str}, {bool}):
            return pa.array(cells).cast(TEXT)
        if types == {float} and all(map(float.is_integer, cells)) and max(map(abs, cells)) < 1e16:
            return pa.array(cells).cast(pa.int64()).cast(TEXT)
        return pa.array(map(as_text, cells), TEXT, size=len(cells))

    columns = list(map(column, zip(*rows, strict=True)))
    lengths = np.full(len(rows), len(columns), np.int32)
    return Block([pa.chunked_array([column]) for column in columns], lengths)


def _elements(package: zipfile.ZipFile, member: str, path: str) -> Iterator[dict[str, str]]:
    """Their attributes, without namespaces."""
    if member in package.namelist():
        for element in ElementTree.fromstring(package.read(member)).iterfind(path):
            yield {name.rpartition("}")[2]: value for name, value in element.items()}


def _sheet_xml(package: zipfile.ZipFile, name: str, parsed: ParsedFile) -> bytes:
    for settings in _elements(package, "xl/workbook.xml", "{*}workbookPr"):
        parsed.date_system = "1904" if settings.get("date1904") in ("1", "true") else "1900"
    ids = {each["name"]: each["id"] for each in _elements(package, "xl/workbook.xml", "*/{*}sheet")}
    links = {e["Id"]: e["Target"] for e in _elements(package, "xl/_rels/workbook.xml.rels", "*")}
    target = links[ids[name]]
    return package.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _records_end(package: zipfile.ZipFile, sheet: str) -> int:
    book = ElementTree.fromstring(package.read("xl/workbook.xml"))
    found = _RANGE.fullmatch(book.findtext(f"*/{{*}}definedName[@name='{RECORDS}']", ""))
    return int(found[2]) if found and found[1].replace("''", "'") == sheet else 0


def _show_zeros(rows: list[list[Any]], xml: bytes, package: zipfile.ZipFile) -> None:
    """A postcode is often a number whose format shows its zeros."""
    formats = _elements(package, "xl/styles.xml", "{*}numFmts/*")
    codes = {each["numFmtId"]: each["formatCode"] for each in formats}
    for style, each in enumerate(_elements(package, "xl/styles.xml", "{*}cellXfs/*")):
        if not _ZERO_PADDED.fullmatch(layout := codes.get(each.get("numFmtId", ""), "")):
            continue
        pattern = rb'c (?=[^>]*\bs="%d")[^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>' % style
        for letters, number in re.findall(pattern, xml):
            at = _place(letters, number)[1]
            row = rows[int(number) - 1] if int(number) <= len(rows) else []
            if at < len(row) and type(row[at]) in (int, float) and row[at] == abs(row[at]) // 1:
                digits = list(str(int(row[at])).zfill(layout.count("0")))
                shaped = [digits.pop() if c == "0" else c for c in layout[::-1] if c != "\\"]
                row[at] = "".join([*digits, *reversed(shaped)])


def _place(letters: bytes, number: bytes) -> tuple[int, int]:
    column = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
    return int(number) - 1, column - 1


def _cell_name(row: int, column: int) -> str:
    before = _cell_name(row, column // 26 - 1).rstrip("0123456789") if column >= 26 else ""
    return f"{before}{chr(65 + column % 26)}{row + 1}"


def _formulas_and_merges(xml: bytes) -> tuple[list[Area], list[Area]]:
    formulas = _UNCALCULATED.findall(xml) if b"f>" in xml else ()
    merges = _MERGED.findall(xml, max(xml.rfind(b"sheetData>"), 0))
    return (
        [(*_place(*cell), *_place(*cell)) for cell in formulas],
        [(*_place(*ends[:2]), *_place(*ends[2:])) for ends in merges],
    )


def _check_formulas_and_merges(
    formulas: list[Area], merges: list[Area], parsed: ParsedFile
) -> None:
    options, rows = parsed.options, parsed.row_positions
    first, last = rows[[0, -1]] if rows is not None and len(rows) else (-1, -1)
    for top, left, _, _ in formulas:
        is_read = top <= last or not (options.rows or options.skip_footer)
        if is_read and top >= (options.skip_rows or 0):
            raise parsed.failure(
                f"the formula in {_cell_name(top, left)} was saved without its value. "
                "Open the workbook in a spreadsheet program and save it again."
            )
    # Filling merged cells would suit a label, but count an amount twice.
    for top, left, bottom, right in merges:
        if first <= top < min(bottom, last):
            return parsed.warn(
                f"merged cells, such as {_cell_name(top, left)}:{_cell_name(bottom, right)}, have "
                "their value in the first row only. The frame's ffill() repeats it."
            )
    return None
