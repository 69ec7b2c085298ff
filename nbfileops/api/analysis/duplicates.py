"""Finds the files that hold the same bytes."""

import asyncio

import pandas as pd

from nbfileops.api.analysis import rows
from nbfileops.api.analysis.checksums import checksums, content_tags
from nbfileops.api.options.quantities import counted
from nbfileops.core import engine
from nbfileops.core.dtypes import STRING

_BUCKET = "(s3|az|wasb|abfs|gs|gcs)[ans]?://"


def duplicates(frame: pd.DataFrame, verify: bool) -> pd.DataFrame:
    files = rows.stored_files(frame)
    sizes = rows.sizes(files).fillna(0).where(rows.strings(files, "type") != "link", 0)
    files = files[sizes.duplicated(keep=False) & (sizes > 0)]
    keys = pd.DataFrame({"size": rows.sizes(files), "content": content_tags(files, verify)})
    keys["compared"] = "etag"
    # Files of one size are settled only if they all have one tag.
    tags = pd.Series(pd.factorize(keys["content"])[0], keys.index).groupby(keys["size"])
    lowest = tags.transform("min")
    undecided = (lowest < 0) | (lowest != tags.transform("max"))
    if undecided.any() and not verify:
        print(
            f"{counted(int(undecided.sum()), 'file')} share a size with others that their tags "
            "cannot be compared with. duplicates(verify=True) compares their checksums."
        )
    if not verify:
        keys = _repeated(keys.dropna())
        undecided = _have_unproven_tag(files.loc[keys.index], keys)
    if len(unproven := keys.index[undecided]):
        keys.loc[unproven, "content"] = checksums(files.loc[unproven])
        keys.loc[unproven, "compared"] = "checksum"
    keys = _repeated(keys)
    keys = _repeated(keys[~_is_same_file_again(files.loc[keys.index])])
    found = _in_groups(files.loc[keys.index], keys)
    if (unsure := _may_be_the_kept_file(found)).any():
        print(
            f"{counted(int(unsure.sum()), 'file')} not marked redundant: each has the name and "
            "time of its group's first, and may be that very file through another server or mount."
        )
    return found.assign(redundant=found["redundant"] & ~unsure)


def _have_unproven_tag(files: pd.DataFrame, keys: pd.DataFrame) -> "pd.Series[bool]":
    """Those whose tag is no proof, and all that share it."""
    unproven = content_tags(files, verify=True).isna()
    return unproven.groupby([keys["size"], keys["content"]]).transform("any")


def _repeated(keys: pd.DataFrame) -> pd.DataFrame:
    return keys[keys.duplicated(["size", "content"], keep=False)]


def _is_same_file_again(files: pd.DataFrame) -> "pd.Series[bool]":
    """A file listed under two names is no copy of itself: deleting either would lose it."""
    versions = pd.DataFrame(
        {
            "name": _names(files),
            "size": rows.sizes(files),
            "modified": rows.times(files),
        }
    )
    paths = rows.strings(files, "path")
    in_bucket = paths.str.match(_BUCKET)
    places = paths.str.replace(r"^[a-z0-9]+:/+([^/@]*)[^/]*", r"\1", regex=True).where(in_bucket)
    if (suspects := versions.duplicated(keep=False) & ~in_bucket).any():
        found = rows.locations(files[suspects])

        async def identities() -> list[str]:
            return await asyncio.gather(*(each.store.identity(each.path) for each in found))

        places = places.fillna(pd.Series(engine.run(identities()), paths.index[suspects], STRING))
    return places.notna() & places.duplicated()


def _may_be_the_kept_file(found: pd.DataFrame) -> "pd.Series[bool]":
    """Only a write could tell such a file from a copy that has kept its time."""
    paths, times = rows.strings(found, "path"), rows.times(found)
    servers = paths.str.extract(r"^(\w+://[^/]*)")[0].fillna("")
    servers = servers.mask(paths.str.match(_BUCKET), "bucket")  # Their names tell them apart.
    files = pd.DataFrame({"name": _names(found), "server": servers, "time": times})
    kept = files.groupby(found["group"]).transform("first")
    # Servers cut times to the second or the minute, so the kept file has the coarser one.
    same_time = (times.dt.floor("s") <= kept["time"]) | (times.dt.floor("min") == kept["time"])
    alike = (files["name"] == kept["name"]) & (same_time | times.isna())
    return (alike & (files["server"] != kept["server"])).astype(bool)


def _names(files: pd.DataFrame) -> "pd.Series[str]":
    return rows.strings(files, "path").str.replace(r"(?s)^.*/", "", regex=True)


def _in_groups(files: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    groups = keys.groupby(["size", "content"], sort=False)
    order = pd.DataFrame(
        {
            "saving": -keys["size"] * (groups["size"].transform("size") - 1),
            "group": groups.ngroup(),
            "modified": rows.times(files),
            "length": rows.strings(files, "path").str.len(),  # "a (copy).csv" yields to "a.csv".
        }
    )
    order = order.sort_values(list(order.columns))
    result = files.loc[order.index].assign(
        group=pd.factorize(order["group"])[0] + 1,
        redundant=order["group"].duplicated(),
        compared=keys["compared"].astype(STRING),
    )
    return result.reset_index(drop=True)
