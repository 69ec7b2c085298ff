"""What calamine does not tell of an .ods sheet, looked up in its XML."""

import io
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

Area = tuple[int, int, int, int]  # Top, left, bottom and right, from 0.

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_PADDED = r"0[\d -]*\d"
# Walking the XML is slow, and a file without any of these is spared it.
_SIGNS = (
    rb'rows-spanned="(?!1")',
    rb":formula=[^<]*(?:/>|></)",
    rb'value-type="float"[^<]*<\w+:p>%b<' % _PADDED.encode(),
)


def look_up(xml: bytes, sheet: str, rows: list[list[Any]]) -> tuple[list[Area], list[Area]]:
    """Its formulas without a value, and its merged cells. `rows` get the zeros that are shown."""
    formulas, merges = list[Area](), list[Area]()
    has_signs = any(re.search(sign, xml) for sign in _SIGNS)
    for (top, left, bottom, right), cell in _cells(xml, sheet) if has_signs else ():
        kind, shown = cell.get(f"{_OFFICE}value-type"), cell.findtext("{*}p")
        if cell.get(f"{_TABLE}formula") and kind is None and shown is None:
            formulas.append((top, left, top, left))
        if (height := _count(cell, "rows-spanned")) > 1:
            merges.append((top, left, top + height - 1, left + _count(cell, "columns-spanned") - 1))
        if kind == "float" and shown and re.fullmatch(_PADDED, shown):
            for row in rows[top : bottom + 1]:
                if row[left] == int(re.sub(r"\D", "", shown)):  # Else it is shown rounded.
                    row[left : right + 1] = [shown] * (right + 1 - left)
    return formulas, merges


def _cells(xml: bytes, sheet: str) -> Iterator[tuple[Area, ElementTree.Element]]:
    """Equal neighbours are stored as one."""
    top, name = 0, None
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        if element.tag == f"{_TABLE}table":
            if event == "end" and name == sheet:
                return
            name = element.get(f"{_TABLE}name")
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if name == sheet:
                left, height = 0, _count(element, "rows-repeated")
                for cell in element:
                    width = _count(cell, "columns-repeated")
                    yield (top, left, top + height - 1, left + width - 1), cell
                    left += width
                top += height
            element.clear()


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
