"""Compares two listings, file by file."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.api.analysis import rows
from nbfileops.api.analysis.checksums import checksums, content_tags
from nbfileops.api.options.quantities import counted
from nbfileops.base.errors import error
from nbfileops.base.unicode_forms import all_composed, composed
from nbfileops.stores.entries import TEXT

OF_OTHER = ("path", "size", "etag", "modified", "account")


def diff(frame: pd.DataFrame, other: pd.DataFrame, on: str, verify: bool) -> pd.DataFrame:
    if not isinstance(other, pd.DataFrame):
        raise error("bad_input", "diff takes another listing, as nbfileops.browse gives it.")
    here, there, keys = _paired(_files(frame, on), _files(other, on), on)
    difference, compared = _compare(here, there, verify)
    unsure = (difference == "unknown") & (compared == "size")
    if verify and unsure.any():
        equal = checksums(here[unsure]) == checksums(there[unsure])
        difference[unsure] = np.where(equal, "same", "different")
        compared[unsure] = "checksum"
    elif unsure.any():
        print(
            f"{counted(int(unsure.sum()), 'pair')} of files agree in size, but have tags that "
            "cannot be compared. diff(other, verify=True) compares their checksums."
        )
    others = {f"other_{name}": there[name] for name in OF_OTHER if name in there.columns}
    return here.assign(**{on: keys}, difference=difference, compared=compared, **others)


def _files(frame: pd.DataFrame, on: str) -> pd.DataFrame:
    rows.require_columns(frame, on)
    if (failed := rows.strings(frame, "status") == "failed").any():
        raise error(
            "bad_input",
            f"{frame['path'][failed].iloc[0]} failed to list, so its files would seem to be "
            "missing. List it again, or drop the failed rows.",
        )
    files = rows.stored_files(frame)
    keys = rows.texts(files, on)
    if keys.null_count or pc.less(keys[:-1], keys[1:]).false_count:
        unfit = files[on].isna() | files[on].duplicated()
        if unfit.any():
            raise error(
                "ambiguous",
                f"{files['path'][unfit].iloc[0]} has no {on} of its own to be paired by. "
                "Compare one folder with one, or name another column with on=.",
            )
    return files.assign(size=rows.sizes(files))


def _paired(
    here: pd.DataFrame, there: pd.DataFrame, on: str
) -> tuple[pd.DataFrame, pd.DataFrame, "pd.Series[str]"]:
    """Both with a row for each key, in order; blank where that side lacks it."""
    names = [rows.texts(here, on), rows.texts(there, on)]
    sides = [
        pa.table({"key": keys, side: np.arange(len(keys))})
        for side, keys in (("here", names[0]), ("there", _respelled(names[1], names[0])))
    ]
    pairs = sides[0].join(sides[1], "key", join_type="full outer").sort_by("key")
    here, there = (
        files.reindex(pairs[side].fill_null(-1).to_numpy()).reset_index(drop=True)
        for side, files in (("here", here), ("there", there))
    )
    return here, there, rows.as_series(pairs["key"], here.index)


def _respelled(names: pa.Array, others: pa.Array) -> pa.Array:
    """A name without an exact partner is spelled like one that differs only in Unicode form."""
    if all_composed(names) is names and all_composed(others) is others:  # All is ASCII.
        return names
    free = others.filter(pc.invert(pc.is_in(others, names))).to_pylist()
    by_form = {composed(name): name for name in free}
    lone = pc.invert(pc.is_in(names, others))
    spellings = [by_form.pop(composed(name), name) for name in names.filter(lone).to_pylist()]
    return pc.replace_with_mask(names, lone, pa.array(spellings, TEXT))


def _compare(
    here: pd.DataFrame, there: pd.DataFrame, verify: bool
) -> tuple["pd.Series[str]", "pd.Series[str]"]:
    def both(name: str) -> tuple["pd.Series[str]", "pd.Series[str]"]:
        return rows.strings(here, name), rows.strings(there, name)

    paths, tags, types, accounts = map(both, ("path", "etag", "type", "account"))
    one_file = (paths[0] == paths[1]) & (accounts[0].fillna("") == accounts[1].fillna(""))
    one_file &= tags[0].notna() & tags[1].notna()
    equal_size = here["size"] == there["size"]
    rules = [
        (paths[1].isna(), "missing", "name"),
        (paths[0].isna(), "extra", "name"),
        (one_file & equal_size & (tags[0] == tags[1]), "unchanged", "version"),
        (one_file, "changed", "version"),
        # A link's size is not that of its file.
        ((types[0] == "link") | (types[1] == "link") | equal_size.isna(), "unknown", "name"),
        (~equal_size, "different", "size"),
        (here["size"] == 0, "same", "size"),
        (content_tags(here, verify) == content_tags(there, verify), "same", "etag"),
        (paths[0].notna(), "unknown", "size"),
    ]
    tests, *words = zip(*rules, strict=True)
    chosen = np.argmax([test.to_numpy(bool, na_value=False) for test in tests], axis=0)
    difference, compared = (
        rows.as_series(pa.array(each, TEXT).take(chosen), here.index) for each in words
    )
    return difference, compared
