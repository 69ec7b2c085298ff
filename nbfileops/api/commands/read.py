"""`read`, the function behind `%fread`."""

import asyncio
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfileops.api.frames import pass_through, to_frame
from nbfileops.api.inputs.gather import Locations, gather, make_resolver
from nbfileops.api.inputs.keys import load_keys
from nbfileops.api.options.definitions import SIZE, flag, setting, takes
from nbfileops.api.options.quantities import counted
from nbfileops.api.options.read import ReadOptions
from nbfileops.api.output.foreground import execute, make_run, print_notices, remember, say
from nbfileops.api.polling.checkpoints import hand_over, open_checkpoint
from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.tasks import each
from nbfileops.core import results
from nbfileops.core.files.finding import SourceFile, find_files
from nbfileops.core.files.loading import FILES_AT_ONCE, Loader, ends_read
from nbfileops.core.files.spare_copies import keeping_spares
from nbfileops.core.files.table_formats import LOG_FILES, in_tables, may_be_table_file
from nbfileops.core.listing.lookalikes import is_absent
from nbfileops.core.listing.sources import Source
from nbfileops.core.parsing.formats import check_options_apply, format_of
from nbfileops.core.polling.checkpoints import note_reading

OUTCOMES = results.LISTING.append(pa.field("rows", pa.int64()))


@takes(ReadOptions)
def read(*sources: Locations, **options: Any) -> pd.DataFrame:
    """Parse files into one frame of their contents, in path order, with columns joined by name.

    A column has one type for all files. A column in doubt stays text and a table in doubt is
    refused, each with the option that decides it. `last_result()` has a row for each file.
    """
    chosen = ReadOptions.parse(options)
    if not sources:
        raise error("bad_input", "Name what to read, as in read('data/*.csv').")
    command = _ReadCommand(sources, chosen)
    with keeping_spares(say) as used:
        frame = execute(command.frame(), command.run, chosen, lambda: command.outcomes("cancelled"))
        if not (chosen.rows or chosen.columns or chosen.fields or chosen.sheet):
            used.update(file.location for file in command.files if not file.failure)
    remember(command.outcomes("read"))
    if command.checkpoint and not chosen.fields:
        parsed = _rows([file for file in command.files if not file.failure])
        hand_over(command.checkpoint, parsed, chosen, command.run)
        print_notices(command.run)
    return frame


class _ReadCommand:
    def __init__(self, sources: Iterable[object], options: ReadOptions) -> None:
        self._options, self._parsing = options, options.parse_options()
        self.run = make_run(options)
        keys = load_keys(options.key_files(), self.run)
        self._loader = Loader(self._parsing, keys, setting("max_read_bytes", SIZE), self.run)
        self._inputs = gather(sources, options, make_resolver(), self.run)
        if options.checkpoint and any(each.location.store.pin for each in self._inputs.sources):
            raise error(
                "bad_option",
                "A checkpoint remembers one version of a file, so it takes no rows with a "
                "version_id. List the files without --versions.",
            )
        self.checkpoint = open_checkpoint(options, self.run)
        self.files: list[SourceFile] = []

    async def frame(self) -> pd.DataFrame:
        found = await self._find_all()
        parsers = {self._parser(file) for file in found if file.entry}
        if None not in parsers:
            self._check_options(parsers)
        self.files = await self._wanted(found)
        try:
            frame = await self._loader.frame(self.files, self._options.partitions)
        finally:
            await asyncio.to_thread(self._note_failures)
        if None in parsers and not self.checkpoint:  # An archive shows its format once it is open.
            opened = {file.parsed.parser for file in self.files if file.parsed}
            self._check_options(parsers | opened)
        if failures := [file.failure for file in self.files if file.failure]:
            self.run.notify(
                f"Left out {counted(len(failures), 'failed file')}; nbfileops.last_result() has "
                f"each cause. The first: {failures[0]}"
            )
        return await asyncio.to_thread(self._with_origins, frame)

    def outcomes(self, status: str) -> pd.DataFrame:
        """A row for each file: `failed`, or else this status."""
        files = self.files
        return to_frame(
            _rows(
                files,
                status=["failed" if file.failure else status for file in files],
                error=[file.failure and file.failure.code for file in files],
                message=[
                    file.failure.message if file.failure else _notices(file) for file in files
                ],
                rows=[
                    f.parsed.stated_count or f.parsed.count
                    if f.parsed and status == "read"
                    else None
                    for f in files
                ],
            )
        )

    def _check_options(self, parsers: set[str | None]) -> None:
        """A folder or a poll's batch may lack a format today and hold it tomorrow."""
        try:
            check_options_apply(self._parsing, parsers)
        except FileOpsError as failure:
            typed = (any(format_of(str(one), self._parsing)) for one in self._inputs.sources)
            if self._parsing.parser or (self._inputs.frame is None and all(typed)):
                raise
            self.run.notify(failure.message)

    def _parser(self, file: SourceFile) -> str | None:
        return format_of(file.location.name, self._parsing)[0]

    def _note_failures(self) -> None:
        failed = [file for file in self.files if file.failure]
        # A look at the first rows does not clear a file that failed further on.
        note_reading(_rows(failed if self._parsing.rows else self.files), _rows(failed))

    async def _find_all(self) -> list[SourceFile]:
        """Each file once, in path order."""
        found = await each(self._inputs.sources, self._find, FILES_AT_ONCE)
        if folders := sum(count for _, count in found):
            self.run.notify(f"Passed over {counted(folders, 'folder')}; -r reads what they hold.")
        files = [file for some, _ in found for file in some]
        distinct = {_key(file): file for file in files[::-1]}
        return [distinct[key] for key in sorted(distinct)]

    async def _find(self, source: Source) -> tuple[list[SourceFile], int]:
        options = self._options
        selection = options.selection(
            limit=None if self.checkpoint else options.limit,
            excludes=options.exclude + (LOG_FILES if options.loose_files else ()),
        )
        try:
            files, folders = await find_files(source, selection, self.run)
            if not (files or source.row or self.checkpoint or options.if_empty == "ignore"):
                cure = "Add -r for its folders" if folders else "Check the path"
                message = f"{source} gave no files. {cure}, or give --if-empty ignore."
                raise error("source_not_found", message)
        except FileOpsError as failure:
            if options.if_empty == "ignore" and is_absent(failure):
                return [], 0
            if ends_read(failure, self.run):
                raise
            return [SourceFile(source.location, failure=failure)], 0
        return files, folders

    async def _wanted(self, files: list[SourceFile]) -> list[SourceFile]:
        """Applies the checkpoint and the limit, and fails the files that belong to a table."""
        options = self._options
        if self.checkpoint:
            files = list(compress(files, ~self.checkpoint.owns(_rows(files))))
            recorded = await asyncio.to_thread(self.checkpoint.recorded, _rows(files))
            files = list(compress(files, ~recorded))
            if not options.fields:
                await asyncio.to_thread(self.checkpoint.withdraw, _rows(files))
            if not files:
                self.run.notify(f"No new files; {int(recorded.sum()):,} are in the checkpoint.")
        kept = np.cumsum([not file.failure for file in files]) <= (options.limit or len(files))
        files = [file for file, keep in zip(files, kept, strict=True) if keep or file.failure]
        suspects = [
            file
            for file in (() if options.loose_files else files)
            if not file.named and may_be_table_file(file.relative_path, self._parser(file))
        ]
        if failures := await in_tables([file.location for file in suspects], self.run):
            for file in suspects:
                file.failure = file.failure or failures.get(file.location.parent)
        return files

    def _with_origins(self, frame: pd.DataFrame) -> pd.DataFrame:
        options, files = self._options, [file for file in self.files if file.parsed]
        named = (options.name_column, options.path_column, options.relative_path_column)
        if named == (None,) * 3 and not options.pass_through:
            return frame
        counts = [file.parsed.count for file in files if file.parsed]
        owners, described = np.repeat(np.arange(len(files)), counts), _rows(files)
        for source in ("name", "path", "relative_path"):
            if (name := getattr(options, option := f"{source}_column")) is None:
                continue
            if options.fields:
                example = described[source][0].as_py() if files else None
                field = {"name": name, "type": "string", "example": example, "files": len(files)}
                frame = pd.DataFrame(
                    [*frame.to_dict("records"), field], columns=frame.columns
                ).astype(frame.dtypes)
            elif name in frame.columns:
                raise error(
                    "bad_option", f"There is already a column {name}. Change {flag(option)}."
                )
            else:
                frame[name] = to_frame(described.select([source]).take(owners))[source].array
        if options.pass_through:
            return pass_through(frame, [files[at].origin for at in owners], self._inputs.frame)
        return frame


def _key(file: SourceFile) -> tuple[str, ...]:
    location, pin = file.location, file.location.store.pin
    version = (str(file.entry and file.entry.modified), pin.id) if pin else ()
    return location.url, location.account or "", *version


def _rows(files: list[SourceFile], **more: Any) -> pa.Table:
    columns = {
        name: [file.entry and getattr(file.entry, name) for file in files]
        for name in ("size", "etag", "type", "modified", "storage_class")
    }
    columns["path"] = [file.location.url for file in files]
    columns["name"] = [file.location.name for file in files]
    columns["account"] = [file.location.account for file in files]
    columns["relative_path"] = [file.relative_path for file in files]
    pins = [file.location.store.pin for file in files]
    columns["version_id"] = [pin and pin.id for pin in pins]
    columns["version_status"] = ["old" if pin and pin.was_old else None for pin in pins]
    ids = (results.VERSION_ID, results.VERSION_STATUS) if any(pins) else ()
    schema = pa.schema([*OUTCOMES, *ids])
    return results.table(schema, len(files), columns | more)


def _notices(file: SourceFile) -> str | None:
    return " ".join(file.parsed.notices if file.parsed else ()) or None
