"""Compares two listings, file by file."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.api.analysis import rows
from nbfileops.api.analysis.checksums import (
    ask_stores,
    content_tags,
    listed_files,
    live_file,
    of_accounts_without,
)
from nbfileops.api.inputs.tables import as_pandas
from nbfileops.api.options.quantities import counted
from nbfileops.base.errors import error
from nbfileops.core.operations.compare.files import File, by_proof
from nbfileops.core.operations.compare.listings import by_size_and_tag
from nbfileops.core.operations.compare.names import pair_names
from nbfileops.core.operations.compare.verdicts import Verdict, are_open, are_same
from nbfileops.core.run import Run
from nbfileops.stores.entries import TEXT

OF_OTHER = ("path", "size", "etag", "modified", "account")
Tags = Callable[[pd.DataFrame], "pd.Series[str]"]  # Gives those that stand for a file's bytes.


def diff(frame: pd.DataFrame, other: pd.DataFrame, on: str, verify: bool) -> pd.DataFrame:
    other = as_pandas(other)
    if not isinstance(other, pd.DataFrame):
        raise error("bad_input", "diff takes another listing, as nbfileops.browse gives it.")
    found = Differences(frame, other, on, lambda files: content_tags(files, verify))
    here, there = found.unsure()
    if verify and len(here):
        pairs = list(zip(listed_files(here), listed_files(there), strict=True))
        found.settle(ask_stores(frame, pairs, prove))
    elif len(here):
        print(
            f"{counted(len(here), 'pair')} of files agree in size, but have tags that "
            "cannot be compared. diff(other, verify=True) compares their checksums."
        )
    return found.rows()


async def prove(pair: tuple[File, File], run: Run) -> Verdict:
    """For the versions that were listed."""
    verdict = await by_proof(await live_file(pair[0], run), await live_file(pair[1], run), run)
    run.progress.files += 1
    return verdict


class Differences:
    """What two listings show by themselves. The `unsure` pairs can be settled afterwards."""

    def __init__(self, frame: pd.DataFrame, other: pd.DataFrame, on: str, tags: Tags) -> None:
        self._on = on
        self._here, self._there, self._keys = _paired(_files(frame, on), _files(other, on), on)
        self._difference, self._compared = _compare(self._here, self._there, tags)
        self._unsure = np.flatnonzero((self._difference == "unknown") & (self._compared == "size"))

    def unsure(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self._here.iloc[self._unsure], self._there.iloc[self._unsure]

    def settle(self, verdicts: Sequence[Verdict]) -> None:
        """One for each unsure pair. An open one leaves its pair `unknown`."""
        found = np.array(verdicts, np.int8)
        self._difference.iloc[self._unsure[~are_open(found)]] = "different"
        self._difference.iloc[self._unsure[are_same(found)]] = "same"
        self._compared.iloc[self._unsure[~are_open(found)]] = "checksum"

    def rows(self) -> pd.DataFrame:
        there, found = self._there, {"difference": self._difference, "compared": self._compared}
        others = {f"other_{name}": there[name] for name in OF_OTHER if name in there.columns}
        return self._here.assign(**{self._on: self._keys}, **found, **others)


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
    names, others = rows.texts(here, on), rows.texts(there, on)
    paired = pair_names(names, others)
    keys = pa.concat_arrays([names, others.take(paired.extras)])
    order = pc.sort_indices(keys).to_numpy()
    ours = np.concatenate([np.arange(len(names)), np.full(len(paired.extras), -1)])
    theirs = np.concatenate([paired.partners, paired.extras])
    here, there = (
        files.reindex(places[order]).reset_index(drop=True)
        for files, places in ((here, ours), (there, theirs))
    )
    return here, there, rows.as_series(keys.take(order), here.index)


def _compare(
    here: pd.DataFrame, there: pd.DataFrame, tags_of: Tags
) -> tuple["pd.Series[str]", "pd.Series[str]"]:
    def both(name: str) -> tuple["pd.Series[str]", "pd.Series[str]"]:
        return rows.strings(here, name), rows.strings(there, name)

    paths, tags, types, accounts = map(both, ("path", "etag", "type", "account"))
    one_file = (paths[0] == paths[1]) & (accounts[0].fillna("") == accounts[1].fillna(""))
    one_file &= tags[0].notna() & tags[1].notna()
    equal_size = here["size"] == there["size"]
    sizes = (each["size"].mask(of_accounts_without("trust_sizes", each)) for each in (here, there))
    found = by_size_and_tag(
        *(pa.array(each, pa.int64()) for each in sizes),
        *(pa.array(tags_of(each), TEXT) for each in (here, there)),
    )
    verdicts = pd.Series(found, here.index)
    rules = [
        (paths[1].isna(), "missing", "name"),
        (paths[0].isna(), "extra", "name"),
        (one_file & equal_size & (tags[0] == tags[1]), "unchanged", "version"),
        (one_file, "changed", "version"),
        # A link's size is not that of its file.
        ((types[0] == "link") | (types[1] == "link") | equal_size.isna(), "unknown", "name"),
        (verdicts == Verdict.OTHER_SIZE, "different", "size"),
        (verdicts == Verdict.EMPTY, "same", "size"),
        (verdicts == Verdict.SAME_TAG, "same", "etag"),
        (paths[0].notna(), "unknown", "size"),
    ]
    tests, *words = zip(*rules, strict=True)
    chosen = np.argmax([test.to_numpy(bool, na_value=False) for test in tests], axis=0)
    difference, compared = (
        rows.as_series(pa.array(each, TEXT).take(chosen), here.index) for each in words
    )
    return difference, compared
