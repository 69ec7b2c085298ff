"""Dates and times, where the text leaves no doubt. The patterns suit Python and Arrow."""

from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.core.parsing.text_values import TextValues

_MONTH, _DAY = r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_ZONE = r"(?:Z| UTC| ?[-+]\d\d(?::?\d\d)?)"
_CLOCK = r"(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AaPp][Mm])?"
_TIME = rf"(?:{_CLOCK}{_ZONE}?)?"
_YEAR = r"[12]\d{3}"
_DOTTED = rf"{_YEAR}\.(?:0[1-9]|1[0-2])\.[0-3]\d"  # 2026.1.2 is a version.
_YEAR_FIRST = rf"(?:(?:[1-9]\d{{3}}|0001)-{_MONTH}-{_DAY}|{_YEAR}/{_MONTH}/{_DAY}|{_DOTTED}){_TIME}"
_NAMED = rf"(?:{_DAY}[ -]{_MONTH_NAME}[ -]|{_MONTH_NAME} {_DAY},? ){_YEAR}{_TIME}"
_DAY_FIRST = rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_TIME}"
_MONTH_FIRST = rf"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}{_TIME}"
_SHORT_YEAR = rf"(?:\d\d?/\d\d?/\d\d|{_DAY}-{_MONTH_NAME}-\d\d){_TIME}"
DATE = "|".join((_YEAR_FIRST, _NAMED, _DAY_FIRST, _MONTH_FIRST, _SHORT_YEAR))


def iso_dates(texts: TextValues, date_format: str | None) -> pa.Array | None:
    """The quick way, for a column of which Arrow reads every value."""
    if texts.share(_YEAR_FIRST) == 1 and not (date_format or "").startswith("%Y-%d"):
        for unit, zone in product(("us", "ns"), (None, "UTC")):
            with suppress(pa.ArrowInvalid):
                return texts.values.cast(pa.timestamp(unit, zone))
    return None


def to_dates(texts: TextValues, date_format: str | None, *, forced: bool) -> pa.Array | None:
    """Timestamps, in UTC where they have zones. None leaves the column as text."""
    if date_format:
        dates = _by_format(texts, date_format)
        failure = f"which does not fit --date-format {date_format}"
        forced = forced or texts.all_match(DATE)
    elif forced or texts.all_match(DATE):
        dates = _by_shape(texts, forced)
        failure = "which is no date in a known form. Give --date-format"
    else:
        return None
    if dates is not None and forced:
        texts.refuse(np.asarray(dates.is_null()), f"{failure}, or give {texts.string_option}.")
    return None if dates is None or dates.null_count else dates


def _by_format(texts: TextValues, date_format: str) -> pa.Array:
    zoned = "%z" in date_format.lower()
    dates = _parsed(texts.values, date_format, zoned)
    if dates.null_count and not zoned and not date_format.startswith("%Y"):
        # A workbook may hold real dates beside those that were typed as text.
        plain = texts.matching(_YEAR_FIRST) & ~texts.matching(f".*{_CLOCK}{_ZONE}")
        dates = pc.coalesce(dates, _parsed(pc.if_else(plain, texts.values, None), "ISO8601", False))
    return dates


def _by_shape(texts: TextValues, forced: bool) -> pa.Array | None:
    """Each file must show by itself whether its days or its months come first."""
    texts.refuse(
        texts.matching(_SHORT_YEAR),
        "whose order and century are unclear. Give --date-format, such as %d/%m/%y, %m/%d/%y or "
        f"%d-%b-%y, or {texts.string_option}.",
    )
    day_first, month_first = texts.matching(_DAY_FIRST), texts.matching(_MONTH_FIRST)
    shows_days = texts.in_files_with(day_first & ~month_first)
    shows_months = texts.in_files_with(month_first & ~day_first)
    texts.refuse(
        shows_days & month_first & ~day_first,
        f"among dates that start with the day. Correct it, or give {texts.string_option}.",
    )
    by_days, by_months = (
        pc.replace_substring_regex(texts.values, r"^0?(\d\d?)[-/.]0?(\d\d?)[-/.](\d{4})", order)
        for order in (r"\3-\2-\1", r"\3-\1-\2")
    )
    matters = np.asarray(pc.not_equal(by_days, by_months))
    texts.refuse(
        matters & day_first & ~shows_days & ~shows_months,
        "where either the day or the month may come first. Give --date-format, such as %d/%m/%Y "
        f"or %m/%d/%Y, or {texts.string_option}.",
    )
    zoned = texts.matching(f".*{_CLOCK}{_ZONE}")
    if zoned.any() and not zoned.all():
        texts.refuse(~zoned & forced, f"without a zone, unlike others. Give {texts.string_option}.")
        return None
    values = pc.if_else(texts.matching(DATE), pc.if_else(shows_days, by_days, by_months), None)
    return _parsed(values, "mixed", bool(zoned.any()))


def _parsed(values: pa.Array, date_format: str, zoned: bool) -> pa.Array:
    """Null where a value does not fit."""
    distinct = values.dictionary_encode()
    written = pd.Index(distinct.dictionary.to_pylist(), dtype=object)
    dates = pa.array(pd.to_datetime(written, format=date_format, errors="coerce", utc=zoned))
    with suppress(pa.ArrowInvalid):
        dates = dates.cast(pa.timestamp("us", dates.type.tz))
    return dates.take(distinct.indices)
