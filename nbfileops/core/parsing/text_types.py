"""Gives a column of text its type. What is in doubt stays text, with a notice."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.base.unicode_forms import composed
from nbfileops.core.parsing import text_buffers
from nbfileops.core.parsing.dates import DATE, iso_dates, to_dates
from nbfileops.core.parsing.numbers import CODE, CURRENCY, NUMBER, to_numbers
from nbfileops.core.parsing.parsed_file import Notify, TypeInDoubtError
from nbfileops.core.parsing.serials import with_serials_as_dates
from nbfileops.core.parsing.text_values import MISSING, Evidence, TextValues, remarks
from nbfileops.stores.entries import TEXT, text

# With a space less or an accent composed, these would name another file.
FILE_NAMES = ("path", "relative_path", "target")
_TRUE, _FALSE = "(?i:true|t|yes|y|1)", "(?i:false|f|no|n|0)"
_PRICE = rf"[-+−]?(?:{CURRENCY}\pZ?)?(?:{NUMBER})(?:\pZ?{CURRENCY})?"
_AMOUNT = rf"\(?{_PRICE}(?: ?%| [\pL°/]{{1,5}}|-|\))?"
_TICKET = r"[A-Z][\w./ -]*\d\w*|\d+[A-H]"  # PC 17599, or the house number 12A.


def converted(
    texts: TextValues, may_be_numbers: bool, evidence: Evidence, notify: Notify
) -> pa.Array | None:
    """None leaves it as text."""
    try:
        values = _converted(texts, may_be_numbers, evidence, notify)
        if values is not None:
            return texts.spread(values)
        _explain_text(texts, may_be_numbers)
    except TypeInDoubtError as failure:
        notify(failure.causes)
    return None


def tidied(texts: TextValues, notify: Notify) -> pa.Array:
    """Cells that stay text. Values that look equal must be equal when grouped or joined."""
    column = stored = texts.column
    if not texts.options.keep_text and texts.name not in FILE_NAMES:
        column = texts.trimmed
        if (apart := text_buffers.with_marks(column)) is not None:
            # Arrow's own utf8_normalize does not compose in every release.
            joined = [composed(v) for v in column.filter(apart).to_pylist()]
            column = pc.replace_with_mask(column.combine_chunks(), apart, pa.array(joined, TEXT))
            column = pa.chunked_array([column])
    if column is not stored:
        rows = np.flatnonzero(np.asarray(pc.not_equal(column, stored).fill_null(False)))
        what = "whose spaces were trimmed or accents composed. --keep-text keeps them as stored."
        if len(rows):
            notify(remarks(texts.name, stored, rows, texts.files, what))
    if not text_buffers.has_empty(column):
        return column
    return pc.if_else(pc.equal(column, text("")), text(None), column)


def _converted(
    texts: TextValues, may_be_numbers: bool, evidence: Evidence, notify: Notify
) -> pa.Array | None:
    dtype = texts.dtype
    if not len(texts.chunks):
        words = texts.trimmed.unique()
        if not dtype and (not may_be_numbers or text("None") in words):  # As among discounts.
            return None
        if not dtype and text("NA") in words:  # Namibia, or North America.
            rows = np.flatnonzero(np.asarray(pc.equal(texts.trimmed, text("NA")).fill_null(False)))
            cure = f"--na-values NA confirms that, and {texts.option('string')} keeps it"
            what = f"and no other value, so it was read as missing. {cure}."
            notify(remarks(texts.name, texts.trimmed, rows, texts.files, what))
        return pa.nulls(0, TEXT)
    if dtype == "bool":
        texts.refuse(~texts.matching(f"{_TRUE}|{_FALSE}"), "which is neither true nor false")
        return pa.array(texts.matching(_TRUE))
    if not dtype and texts.are_words:
        if may_be_numbers and texts.all_match("(?i:true|false)"):
            return pa.array(text_buffers.lengths(texts.chunks) == len("true"))
        if not texts.options.date_format:  # That may be a month's name.
            return None
    is_numeric = dtype in ("int", "float", "decimal") or (not dtype and may_be_numbers)
    if is_numeric and (numbers := to_numbers(texts, evidence)) is not None:
        return numbers
    dates = iso_dates(texts) or to_dates(with_serials_as_dates(texts), evidence, notify)
    if dtype == "date" and dates is not None:
        timed = np.asarray(pc.not_equal(pc.floor_temporal(dates, unit="day"), dates))
        texts.refuse(timed, "which has a time of day", texts.option("datetime"))
    return dates


def _explain_text(texts: TextValues, may_be_numbers: bool) -> None:
    """Says why a column that looks like numbers or dates stays text."""
    if not texts.are_words and texts.share(DATE) >= 0.5:
        texts.doubt(~texts.matching(DATE), "which is no date", "--na-values if it means missing")
    if not may_be_numbers:
        if texts.all_match(NUMBER) and not texts.matching(CODE).any():
            cure = texts.option("int" if texts.all_match(r"-?\d+") else "float")
            texts.doubt(texts.matching(NUMBER), "in quotes", cure)
        return
    # The first pattern is there because the second takes milliseconds to compile.
    shares = map(texts.share, (rf"\(?{_PRICE}.*", _AMOUNT))
    are_amounts = not texts.are_words and all(share >= 0.5 for share in shares)
    if are_amounts and (odd := ~texts.matching(NUMBER)).any():
        if texts.all_match(rf"{_PRICE}-?|\({_PRICE}\)"):
            texts.doubt(odd, "which is written like money", f"{texts.option('decimal')} if so")
        are_tickets = texts.matching(_TICKET)[odd].mean() >= 0.5
        are_labels = odd.all() and not texts.all_match(_AMOUNT)  # "0 daily" and "1-5 daily".
        if not (are_labels or (are_tickets and texts.matching(r"\d+")[~odd].all())):
            texts.doubt(odd, "which is no plain number", "--na-values if it means missing")
    if not texts.filled.all():
        words = pa.array([word for word in MISSING if word not in ("", "None")], TEXT)
        if len(rows := np.flatnonzero(np.asarray(pc.is_in(texts.trimmed, words)))):
            word, confirm = texts.trimmed[rows[0]].as_py(), texts.option("string")
            what = f"which stays text. Give --na-values {word!r} if it means missing, or {confirm}."
            raise TypeInDoubtError(remarks(texts.name, texts.trimmed, rows, texts.files, what))
