"""Keeps --encoding from garbling text that is Unicode, which would raise no error."""

import codecs
import io
import re
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from nbfileops.base.errors import FileOpsError
from nbfileops.core.parsing.options import ParseOptions
from nbfileops.core.parsing.parsed_file import ParsedFile, quoted

FEW_ROWS = 1000
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
}
# Beyond ASCII, but for what cp1252's É or ß before a sign, as in CAFÉ®, happens to be in UTF-8.
_UNICODE = re.compile("[^\0-\x7f\u0240-\u027f\u07c0-\u07ff]")


def prefer_unicode(file: Any, parsed: ParsedFile) -> IO[bytes]:
    """A file that is Unicode is read as that. One that is so only in part is refused."""
    if parsed.options.rows and parsed.options.rows <= FEW_ROWS:
        file = io.BufferedReader(file, FEW_ROWS << 10)
        data = file.peek()
        is_whole = len(data) < FEW_ROWS << 10
    else:
        data, is_whole = file.read(), True
        file = io.BytesIO(data)
    own = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    # UTF-16 without a mark has NULs, and ISO-2022 has escapes; both may pass for UTF-8.
    is_other = b"\0" in data or (data.isascii() and b"\x1b" in data)
    if own in (None, ParseOptions.encoding) and not is_other:
        try:
            codecs.getincrementaldecoder("utf-8")().decode(data, is_whole)
            own = ParseOptions.encoding if is_whole or not data.isascii() else None
        except UnicodeDecodeError as failure:
            if mixture := _mixed_encodings_error(failure, parsed):
                raise mixture from None
    if own and own != parsed.options.encoding:
        if not data.isascii():
            parsed.notices.append(
                f"{parsed.url} is {own.removesuffix('-sig')}, and was read as that."
            )
        parsed.options = replace(parsed.options, encoding=own)
    return file  # type: ignore[no-any-return]


def decoding_error(failure: UnicodeDecodeError, parsed: ParsedFile) -> FileOpsError:
    return (
        failure.encoding == "utf-8" and _mixed_encodings_error(failure, parsed)
    ) or parsed.failure(
        f"it is not {failure.encoding} text near {_around(failure)!r}. Give --encoding, "
        "such as cp1252 or utf-16 for a file from Windows, or --compression or --parser."
    )


def _mixed_encodings_error(failure: UnicodeDecodeError, parsed: ParsedFile) -> FileOpsError | None:
    """The error for bytes that are not UTF-8, if one of their lines is."""
    data = failure.object
    if b"\0" in data or data.decode(errors="ignore").isascii():
        return None
    for line in data.splitlines():
        with suppress(UnicodeDecodeError):
            if not line.isascii() and (found := _UNICODE.search(text := line.decode())):
                near = text[max(found.start() - 12, 0) : found.end() + 12]
                return parsed.failure(
                    f"it mixes UTF-8 ({quoted(near)}) with another encoding "
                    f"({_around(failure)!r}), so either would garble some lines. Save it in one, "
                    "or give --encoding with --force-encoding if none of it is meant as UTF-8."
                )
    return None


def _around(failure: UnicodeDecodeError) -> bytes:
    return failure.object[max(failure.start - 12, 0) : failure.end + 12]
