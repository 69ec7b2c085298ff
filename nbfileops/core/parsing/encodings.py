"""Bytes to text: by the byte-order mark, as UTF-8, or else by --encoding."""

import codecs
import io
import json
from typing import IO, Any

from nbfileops.core.parsing.parsed_file import ParsedFile

UTF8 = "utf-8-sig"
MARKED = (UTF8, "utf-16", "utf-32")
FEW_ROWS, THEIR_SIZE = 1000, 1 << 20


def as_text(file: Any, start: bytes, parsed: ParsedFile) -> io.TextIOWrapper:
    """`start` has the file's first bytes. Line ends are left as they are."""
    options, marked = parsed.options, json.detect_encoding(start)
    encoding = marked if marked in MARKED else options.encoding
    if marked not in MARKED and encoding != UTF8 and not options.force_encoding:
        if options.rows and options.rows <= FEW_ROWS:  # The rest is not fetched.
            data = (file := io.BufferedReader(file, THEIR_SIZE)).peek()
            is_whole = len(data) < THEIR_SIZE
        else:
            file, is_whole = io.BytesIO(data := file.read()), True
        if _is_utf8(data, is_whole):
            if not data.isascii():
                parsed.warn(f"it was read as UTF-8. If it is {encoding}, give --force-encoding.")
            encoding = UTF8
    return io.TextIOWrapper(file, encoding, newline="")


def _is_utf8(data: bytes, is_whole: bool) -> bool:
    """UTF-16 has NULs and ISO-2022 has escapes, and either may pass for ASCII."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data, is_whole)
    except UnicodeDecodeError:
        return False
    return b"\0" not in data and (not data.isascii() or (is_whole and b"\x1b" not in data))


def why_undecodable(failure: UnicodeDecodeError) -> str:
    """cp1252 takes nearly any bytes, so it is not advised for what may be damaged UTF-8."""

    def around(reach: int) -> bytes:
        return failure.object[max(failure.start - reach, 0) : failure.end + reach]

    cause = f"it is not {failure.encoding} text near {around(12)!r}"
    is_cut = failure.reason == "unexpected end of data"
    # Other encodings give some valid sequences by chance, but more that are not.
    beyond_ascii = [c for c in around(THEIR_SIZE).decode(errors="replace") if not c.isascii()]
    has_utf8 = 2 * beyond_ascii.count("\ufffd") <= len(beyond_ascii)
    if failure.encoding == "utf-8" and (is_cut or has_utf8):
        return (
            f"{cause}, and may be cut short or mix two encodings. If so, correct the file, as "
            "--encoding would garble its UTF-8. Else give --encoding, --compression or --parser."
        )
    return (
        f"{cause}. Give --encoding if no part of it is UTF-8, such as cp1252 for a file from "
        "Windows, or --compression or --parser."
    )


def is_at_hand(file: Any) -> bool:
    """In memory or on the local disk, where it costs nothing to read a part twice."""
    return isinstance(getattr(file, "raw", file), io.BytesIO | io.FileIO)


def as_utf8(text: io.TextIOWrapper) -> IO[bytes]:
    """What Arrow parses, from after any byte-order mark. Nothing may have been read yet."""
    if text.encoding != UTF8:
        return io.BytesIO(text.read().encode())
    given: Any = text.detach()
    file: IO[bytes] = given if is_at_hand(given) else io.BytesIO(given.read())
    if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        file.seek(0)
    return file


def checked(data: bytes) -> bytes:
    """Raises unless it is UTF-8. Arrow is told not to check."""
    if not data.isascii():
        data.decode()
    return data
