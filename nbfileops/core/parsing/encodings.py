"""Keeps --encoding from garbling text that is Unicode, which would raise no error."""

import codecs
import io
import re
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from nbfileops.core.parsing.choices import Choices
from nbfileops.core.parsing.parts import Part, shown
from nbfileops.stores.errors import FileOpsError

FEW_ROWS = 1000
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
}
# Beyond ASCII, but for what cp1252's É or ß before a sign, as in CAFÉ®, happens to be in UTF-8.
_UNICODE = re.compile("[^\0-\x7f\u0240-\u027f\u07c0-\u07ff]")


def spare_unicode(file: Any, part: Part) -> IO[bytes]:
    """A file that is Unicode is read as that. One that is so only in part is refused."""
    if part.choices.rows and part.choices.rows <= FEW_ROWS:
        file = io.BufferedReader(file, FEW_ROWS << 10)
        data = file.peek()
        is_whole = len(data) < FEW_ROWS << 10
    else:
        data, is_whole = file.read(), True
        file = io.BytesIO(data)
    own = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    # UTF-16 without a mark has NULs, and ISO-2022 has escapes; both may pass for UTF-8.
    is_other = b"\0" in data or (data.isascii() and b"\x1b" in data)
    if own in (None, Choices.encoding) and not is_other:
        try:
            codecs.getincrementaldecoder("utf-8")().decode(data, is_whole)
            own = Choices.encoding if is_whole or not data.isascii() else None
        except UnicodeDecodeError as fault:
            if mixture := _mixture(fault, part):
                raise mixture from None
    if own and own != part.choices.encoding:
        if not data.isascii():
            part.notices.append(f"{part.url} is {own.removesuffix('-sig')}, and was read as that.")
        part.choices = replace(part.choices, encoding=own)
    return file  # type: ignore[no-any-return]


def not_decoded(fault: UnicodeDecodeError, part: Part) -> FileOpsError:
    return (fault.encoding == "utf-8" and _mixture(fault, part)) or part.refusal(
        f"it is not {fault.encoding} text near {_around(fault)!r}. Give --encoding, "
        "such as cp1252 or utf-16 for a file from Windows, or --compression or --parser."
    )


def _mixture(fault: UnicodeDecodeError, part: Part) -> FileOpsError | None:
    """The refusal for bytes that are not UTF-8, if one of their lines is."""
    data = fault.object
    if b"\0" in data or data.decode(errors="ignore").isascii():
        return None
    for line in data.splitlines():
        with suppress(UnicodeDecodeError):
            if not line.isascii() and (found := _UNICODE.search(text := line.decode())):
                near = text[max(found.start() - 12, 0) : found.end() + 12]
                return part.refusal(
                    f"it mixes UTF-8 ({shown(near)}) with another encoding ({_around(fault)!r}), "
                    "so either would garble some lines. Save it in one, or give --encoding with "
                    "--force-encoding if none of it is meant as UTF-8."
                )
    return None


def _around(fault: UnicodeDecodeError) -> bytes:
    return fault.object[max(fault.start - 12, 0) : fault.end + 12]
