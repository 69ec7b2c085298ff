"""Carries any text in a header, by the encoded words of RFC 2047, as S3 itself does."""

import re
from base64 import b64encode
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header, make_header

PLAIN = re.compile(r"[!-~]([ -~]*[!-~])?")
_ENCODED = re.compile(r"(=\?utf-8\?[bq]\?[!->@-~]*\?=\s*)+", re.IGNORECASE)


def header_value(text: str) -> str:
    if PLAIN.fullmatch(text) and not _ENCODED.fullmatch(text):
        return text
    return f"=?UTF-8?B?{b64encode(text.encode(errors='replace')).decode()}?="


def header_text(value: str) -> str:
    if _ENCODED.fullmatch(value):
        with suppress(ValueError, HeaderParseError):
            return str(make_header(decode_header(value)))
    return value
