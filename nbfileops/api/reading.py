"""One read, from its sources to its frame."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfileops.api import contents
from nbfileops.api.checkpoints import open_checkpoint
from nbfileops.api.frames import pass_through, to_frame
from nbfileops.api.inputs import gather, make_resolver
from nbfileops.api.options import SIZE, setting
from nbfileops.api.quantities import counted
from nbfileops.api.read_options import ReadOptions
from nbfileops.api.running import make_run
from nbfileops.core import results
from nbfileops.core.checkpoints import note_reading
from nbfileops.core.decryption import load_key
from nbfileops.core.engine import each
from nbfileops.core.files.choosing import Choice, File, choose
from nbfileops.core.files.loading import Loader
from nbfileops.core.files.tables import in_tables
from nbfileops.core.lookalikes import is_absent
from nbfileops.core.parsing.budget import Budget
from nbfileops.core.parsing.formats import check_options_apply, form_of
from nbfileops.core.parsing.parts import Part, RefusedError
from nbfileops.core.sources import Source
from nbfileops.stores.errors import FileOpsError, error

AT_ONCE = 32
FIELD_ROWS = 500
FILE_NOTICES = 5
PREVIEW_BYTES = 64 << 20
OUTCOMES = results.LISTING.append(pa.field("rows", pa.int64()))
_END_ALL = ("too_large", "bad_pattern", "missing_library", "cancelled")


class Reading:
    def __init__(
        self, sources: Iterable[object], options: ReadOptions, *, is_preview: bool = False
    ) -> None:
        self._options, self._is_preview = options, is_preview
        self._key = None if options.decrypt_key is None else load_key(options.decrypt_key)
        self._choices = options.choices(
            rows=options.rows or (FIELD_ROWS if options.fields else None)
        )
        limit = setting("max_read_bytes", SIZE)
        self._budget = Budget(min(limit, PREVIEW_BYTES) if is_preview else limit)
        self.run = make_run(options)
        self._inputs = gather(sources, options, make_resolver(), self.run)
        self.checkpoint = open_checkpoint(options, self.run)
        self._files: list[File] = []
        self._parsers: set[str | None] = set()  # By the names; None where a name does not tell.
        self._parts: dict[int, Part] = {}  # By position in `_files`.

    async def contents(self) -> pd.DataFrame:
        try:
            self._files = await self._chosen()
            await self._load()
            if None in self._parsers and not self.checkpoint:  # Now the archives have told.
                self._check_options({*self._parsers, *(p.parser for p in self._parts.values())})
            frame = await asyncio.to_thread(self._frame)
        except MemoryError as fault:
            self._parts.clear()
            fault.__traceback__ = None  # A notebook keeps the error, and with it what was read.
            raise error(
                "too_large",
                "This read needs more memory than the kernel can get. Read fewer files, or less "
                "of them with --columns or --rows.",
            ) from None
        finally:
            self._budget.close()
            await asyncio.to_thread(self._note_failures)
        if faults := [file.fault for file in self._files if file.fault]:
            self.run.notify(
                f"Left out {counted(len(faults), 'failed file')}; nbfileops.last_result() has "
                f"each cause. The first: {faults[0]}"
            )
        return frame

    def outcomes(self, status: str) -> pd.DataFrame:
        """A row for each file: `failed`, or else this status."""
        files, parts = list(self._files), dict(self._parts) if status == "read" else {}
        return to_frame(
            _rows(
                files,
                status=["failed" if file.fault else status for file in files],
                error=[file.fault and file.fault.code for file in files],
                message=[file.fault and file.fault.message for file in files],
                rows=[parts[at].count if at in parts else None for at in range(len(files))],
            )
        )

    def parsed_rows(self) -> pa.Table:
        return _rows([file for file in self._files if not file.fault])

    def _note_failures(self) -> None:
        failed = [file for file in self._files if file.fault]
        # A look at the first rows does not clear a file that failed further on.
        note_reading(_rows(failed if self._choices.rows else self._files), _rows(failed))

    async def _chosen(self) -> list[File]:
        options = self._options
        choices = await each(self._inputs.sources, self._choose, AT_ONCE)
        found = [file for choice in choices for file in choice.files]
        distinct = {(file.location.url, file.location.account or ""): file for file in found[::-1]}
        files = [distinct[key] for key in sorted(distinct)]
        self._parsers = {self._parser(file) for file in files if file.entry}
        if None not in self._parsers:
            self._check_options(self._parsers)
        if folders := sum(choice.folders for choice in choices):
            self.run.notify(f"Passed over {counted(folders, 'folder')}; -r reads what they hold.")
        if self.checkpoint:
            own = set(self.checkpoint.own_files)
            files = [file for file in files if file.location.url not in own]
            recorded = await asyncio.to_thread(self.checkpoint.recorded, _rows(files))
            files = list(compress(files, ~recorded))
            if not options.fields:
                await asyncio.to_thread(self.checkpoint.withdraw, _rows(files))
            if not files:
                self.run.notify(f"No new files; {int(recorded.sum()):,} are in the checkpoint.")
        kept = np.cumsum([not file.fault for file in files]) <= (options.limit or len(files))
        files = [file for file, keep in zip(files, kept, strict=True) if keep or file.fault]
        return files if options.loose_files else await self._refusing_tables(files)

    def _parser(self, file: File) -> str | None:
        return form_of(file.location.name, self._choices)[0]

    def _check_options(self, parsers: set[str | None]) -> None:
        if not self._is_preview:
            check_options_apply(self._choices, [parser for parser in parsers if parser])

    async def _refusing_tables(self, files: list[File]) -> list[File]:
        suspects = [
            file.location
            for file in files
            if not file.named and (self._parser(file) == "parquet" or _is_log(file))
        ]
        refusals = await in_tables(suspects, self.run)
        if not refusals:
            return files
        return [replace(f, fault=f.fault or refusals.get(f.location.parent)) for f in files]

    async def _choose(self, source: Source) -> Choice:
        options = self._options
        selection = options.selection(limit=None if self.checkpoint else options.limit)
        try:
            choice = await choose(source, selection, self.run, options.loose_files)
            may_be_empty = source.row or self.checkpoint or options.if_empty == "ignore"
            if not choice.files and not may_be_empty:
                cure = "Add -r for its folders" if choice.folders else "Check the path"
                raise error(
                    "source_not_found",
                    f"{source} gave no files. {cure}, or give --if-empty ignore.",
                )
        except FileOpsError as fault:
            if options.if_empty == "ignore" and is_absent(fault):
                return Choice([])
            if options.on_error == "stop" or fault.code in _END_ALL:
                raise
            return Choice([File(source.location, None, fault=fault)])
        return choice

    @contextmanager
    def _failing(self, at: int) -> Iterator[None]:
        try:
            yield
        except FileOpsError as fault:
            self._fail({at: fault})

    def _fail(self, faults: dict[int, FileOpsError]) -> None:
        for at, fault in faults.items():
            self._files[at] = replace(self._files[at], fault=fault)
            self._parts.pop(at, None)
        first = faults[min(faults)]
        if self._options.on_error == "stop" or first.code in _END_ALL:
            raise first from None

    async def _load(self) -> None:
        loader = Loader(self._choices, self._key, self._budget, self.run)
        for at, file in enumerate(self._files):
            with self._failing(at):
                if file.fault:
                    raise file.fault
                if file.entry:
                    loader.reserve(file.location, file.entry)
        ready = [
            (at, f.location, f.entry) for at, f in enumerate(self._files) if f.entry and not f.fault
        ]
        size = sum(entry.size for _, place, entry in ready if loader.takes_whole(place, entry))
        progress = self.run.progress  # The bar holds this one.
        progress.activity, progress.files, progress.bytes = "Reading", 0, 0
        progress.total_files, progress.total_bytes = len(ready), size

        async def load(number: int) -> None:
            at, location, entry = ready[number]
            with self._failing(at):
                self._parts[at] = await loader.load(location, entry)
            progress.files += 1

        at_once = max((place.store.abilities.concurrency for _, place, _ in ready), default=1)
        await each(range(len(ready)), load, min(at_once, AT_ONCE))

    def _frame(self) -> pd.DataFrame:
        options = self._options
        if options.partitions:
            contents.add_partitions(list(self._parts.values()))
        while True:
            order = sorted(self._parts)
            parts, notices = [self._parts[at] for at in order], list[str]()
            build = contents.fields if options.fields else contents.joined
            try:
                frame = build(parts, self._choices, notices.append)
                break
            except RefusedError as refused:
                self._fail({order[at]: fault for at, fault in refused.faults.items()})
        of_files = [notice for part in parts for notice in part.notices]
        if len(of_files) > FILE_NOTICES:
            of_files[FILE_NOTICES:] = [f"And {len(of_files) - FILE_NOTICES:,} more such notices."]
        self.run.notices.extend([*of_files, *notices])
        files = [self._files[at] for at in order]
        if options.fields:
            return contents.with_text_fields(frame, self._origin_examples(files), len(files))
        return self._with_origins(frame, files, parts)

    def _origin_examples(self, files: list[File]) -> dict[str, str]:
        return {
            name: row[source]
            for row in _rows(files[:1]).to_pylist()
            for source in ("name", "path", "relative_path")
            if (name := getattr(self._options, f"{source}_column"))
        }

    def _with_origins(
        self, frame: pd.DataFrame, files: list[File], parts: list[Part]
    ) -> pd.DataFrame:
        options, described = self._options, _rows(files)
        owners = np.repeat(np.arange(len(parts)), [part.count for part in parts])
        for source in ("name", "path", "relative_path"):
            if (name := getattr(options, f"{source}_column")) is None:
                continue
            if name in frame.columns:
                flag = f"--{source.replace('_', '-')}-column"
                raise error("bad_option", f"There is already a column {name}. Change {flag}.")
            frame[name] = to_frame(described.select([source]).take(owners))[source]
        if options.pass_through:
            return pass_through(frame, [files[at].origin for at in owners], self._inputs.frame)
        return frame


def _is_log(file: File) -> bool:
    """A file of a table's log that came along with its folder."""
    return any(name in f"/{file.relative_path}" for name in ("/_delta_log/", "/.hoodie"))


def _rows(files: list[File], **more: Any) -> pa.Table:
    columns = {
        name: [file.entry and getattr(file.entry, name) for file in files]
        for name in ("size", "etag", "type", "modified", "storage_class")
    }
    columns["path"] = [file.location.url for file in files]
    columns["name"] = [file.location.name for file in files]
    columns["account"] = [file.location.account for file in files]
    columns["relative_path"] = [file.relative_path for file in files]
    return results.table(OUTCOMES, len(files), columns | more)
