"""A spreadsheet's serial dates: days since 1900 or 1904, saved as plain numbers."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.core.parsing.dates import DATE, iso_dates, to_dates
from nbfileops.core.parsing.options import ParseOptions
from nbfileops.core.parsing.parsed_file import ParsedFile, quoted
from nbfileops.core.parsing.text_values import TextValues, dtype_option
from nbfileops.stores.entries import text

EPOCHS = {"1900": np.datetime64("1899-12-30", "us"), "1904": np.datetime64("1904-01-01", "us")}
_SERIAL = r"[1-9]\d{4}(?:[.,]\d+)?"  # From 1927 to 2173. With fewer digits it may be a year.
_FIRST, _LAST = 30_000, 60_000  # From 1982 to 2064, which days since 1970 do not reach.
_DAY = 86_400_000  # In milliseconds, as fine as a spreadsheet's times are.
# Not sales_to_date, nor date_id.
_DATE_NAME = re.compile(
    r"(?:.* )?(?<!\bto )(?:date|datetime|timestamp|\w*datum|fecha)(?: of .*)?"
    r"|\w+ed (?:at|on)|day|dob|birthday"
)


def with_serials(texts: TextValues, options: ParseOptions, *, forced: bool) -> pa.Array | None:
    """The whole column as dates, if it has serial numbers in place of some or, `forced`, of all."""
    if forced and options.date_format and not options.serial_dates:
        return None  # The format may be one of five digits.
    if not forced and not texts.all_match(f"{DATE}|{_SERIAL}"):
        return None
    is_serial = texts.matching(_SERIAL)
    if not is_serial.any() or (is_serial.all() and not forced):
        return None
    if not options.serial_dates:
        system = texts.file_of_first(is_serial).date_system
        texts.refuse(
            is_serial,
            f"which may be a spreadsheet's serial number for a date. Give --serial-dates {system} "
            f"if so, or {texts.string_option}.",
        )
    numbers = pc.if_else(is_serial, pc.replace_substring(texts.values, ",", "."), text("0"))
    ticks = np.rint(numbers.cast(pa.float64()).to_numpy() * _DAY).astype("timedelta64[ms]")
    dates = texts.spread(pa.array(EPOCHS[str(options.serial_dates)] + ticks, mask=~is_serial))
    if is_serial.all():
        return dates
    rest = TextValues(
        texts.name, texts.spread(pc.if_else(is_serial, text(None), texts.values)), texts.files
    )
    written = iso_dates(rest, options.date_format) or to_dates(
        rest, options.date_format, forced=True
    )
    if written is None or written.type.tz:
        texts.refuse(is_serial, f"without a zone, unlike others. Give {texts.string_option}.")
        return None
    return pc.coalesce(rest.spread(written), dates.cast(written.type))


def may_be_serials(values: pa.Array | pa.ChunkedArray) -> bool:
    if values.type not in (pa.int32(), pa.int64(), pa.float64()) or values.null_count == len(
        values
    ):
        return False
    return all(_FIRST <= end <= _LAST for end in pc.min_max(values).as_py().values())


def warn_of_serials(
    name: str, values: pa.ChunkedArray, parsed: ParsedFile, notify: Callable[[str], None]
) -> None:
    """Numbers alone prove nothing, so they stay numbers."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()
    if _DATE_NAME.fullmatch(words) and may_be_serials(values):
        notify(
            f"Column {quoted(name)} holds numbers. {cure_for_serials(name, parsed)}; "
            "--dtype with int or float confirms the numbers."
        )


def cure_for_serials(name: str, parsed: ParsedFile) -> str:
    return (
        f"If the numbers are a spreadsheet's serial dates, give {dtype_option(name, 'datetime')} "
        f"--serial-dates {parsed.date_system}"
    )
