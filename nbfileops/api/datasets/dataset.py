"""Builds the dataset: a fragment for each file, with what its folders say about its rows."""

import re
from functools import reduce
from operator import and_
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

from nbfileops.api.datasets import formats
from nbfileops.api.datasets.files import DataFile, Handler
from nbfileops.api.datasets.guards import check_headers_agree, doubts
from nbfileops.api.datasets.inspection import Inspection, data_files
from nbfileops.api.datasets.scanners import FileSystemDataset, UnionDataset
from nbfileops.api.datasets.schemas import joined
from nbfileops.api.datasets.whole_text import see_all_rows
from nbfileops.api.login import only_store
from nbfileops.api.output.foreground import say
from nbfileops.base.errors import error
from nbfileops.base.paths import folder_of
from nbfileops.base.tasks import both
from nbfileops.core.files.table_formats import in_tables, is_log_file, may_be_table_file
from nbfileops.core.listing.partitions import partition_columns
from nbfileops.core.run import Run
from nbfileops.stores.entries import TEXT
from nbfileops.stores.locations import Location

_PARTITIONS = re.compile(r"(?:(?<![^/])[^/=]+=[^/]*/)+$")


def dataset(frame: pd.DataFrame, format: Any, partitions: bool, loose_files: bool) -> ds.Dataset:
    files = data_files(frame)
    if loose_files:
        files = [file for file in files if not is_log_file(file.location.path)]
    inspection = Inspection(frame)

    async def inspect() -> None:
        formats.choose_formats(files, format)
        await inspection.read_schemas(files)
        await see_all_rows(files, inspection.run)

    if files:
        only_store(file.location.store for file in files)
        inspection.execute(
            inspect() if loose_files else _unless_in_table(files, inspect(), inspection.run)
        )
    files = [file for file in files if file.schema is not None]
    if not files:
        raise error("bad_input", "These rows name no file with data, so there is no schema.")
    check_headers_agree(files)
    schema = joined(files)
    for doubt in doubts(files):
        say(doubt)
    names = tuple(schema.names)
    for file in files:
        file.columns = names if file.format is formats.JSON else ()
    keys, guarantees = _partitions(files, schema) if partitions else ([], [None] * len(files))
    schema = pa.schema([*schema, *((key, pa.string()) for key in keys)], schema.metadata)
    children = [_of_one_format(group, schema) for group in _by_format(files, guarantees)]
    return children[0] if len(children) == 1 else UnionDataset(schema, children)


async def _unless_in_table(files: list[DataFile], inspection: Any, run: Run) -> None:
    """Only the folders in which a table's log would lie are looked at, not those of the data."""
    folders = {
        (file.location.store, folder_of(file.location.path)): file.location
        for file in files
        if may_be_table_file(file.location.path, formats.kind_by_name(file.location.name))
    }
    samples: dict[object, Location] = {
        (store, _PARTITIONS.sub("", folder)): file for (store, folder), file in folders.items()
    }

    async def look() -> None:
        for failure in (await in_tables(samples.values(), run, "loose_files=True")).values():
            raise failure

    await both(look(), inspection)


def _partitions(files: list[DataFile], schema: pa.Schema) -> tuple[list[str], list[Any]]:
    """The new columns, and for each file the expression that all its rows meet."""
    taken, columns = {name.lower() for name in schema.names}, {}
    urls = pa.array([file.location.url for file in files], TEXT)
    for name, values in partition_columns(urls).items():
        while name.lower() in taken:  # Arrow would put the folder's value in place of the file's.
            name = f"partition_{name}"
        taken.add(name.lower())
        columns[name] = values.to_pylist()
    if not columns:
        return [], [None] * len(files)

    def equals(name: str, value: str | None) -> ds.Expression:
        return ds.field(name).is_null() if value is None else ds.field(name) == value

    rows = list(zip(*columns.values(), strict=True))
    guarantees = {row: reduce(and_, map(equals, columns, row)) for row in set(rows)}
    return list(columns), [guarantees[row] for row in rows]


def _by_format(files: list[DataFile], guarantees: list[Any]) -> list[list[tuple[DataFile, Any]]]:
    groups: list[list[tuple[DataFile, Any]]] = []
    for file, guarantee in zip(files, guarantees, strict=True):
        group = next((each for each in groups if _same_format(each[0][0], file)), None)
        if group is None:
            groups.append(group := [])
        group.append((file, guarantee))
    return groups


def _same_format(one: DataFile, other: DataFile) -> bool:
    return one.format is other.format or (one.kind == other.kind and one.format == other.format)


def _of_one_format(group: list[tuple[DataFile, Any]], schema: pa.Schema) -> ds.Dataset:
    """Local files too go through a handler: Arrow would cast a new version to the old types."""
    files = {formats.arrow_path(file): file for file, _ in group}
    format, fragments = group[0][0].format, []
    for file, guarantee in group:
        path = formats.arrow_path(file)
        # Its own handler, so that a fragment that is sent to a worker takes no other file along.
        own = fs.PyFileSystem(Handler({path: file}))
        fragments.append(format.make_fragment(path, own, guarantee))
    return FileSystemDataset(fragments, schema, format, fs.PyFileSystem(Handler(files)))
