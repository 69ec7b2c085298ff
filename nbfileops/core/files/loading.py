"""Fetches files side by side, and parses each on a thread."""

import asyncio
import io

from nbfileops.core.decryption import Key
from nbfileops.core.files.readers import (
    RangedFile,
    file_entry,
    is_encrypted,
    wants_one_fetch,
    whole_file,
)
from nbfileops.core.parsing.budget import Budget
from nbfileops.core.parsing.choices import Choices
from nbfileops.core.parsing.formats import check_known, form_of, parse
from nbfileops.core.parsing.parts import Part
from nbfileops.core.run import Run
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError
from nbfileops.stores.locations import Location

SMALL = 128 << 10  # One request for all of it is quicker than several for parts.
PARSERS_AT_ONCE = 4


class Loader:
    def __init__(self, choices: Choices, key: Key | None, budget: Budget, run: Run) -> None:
        self._choices, self._key, self._budget, self._run = choices, key, budget, run
        self._parsers = asyncio.Semaphore(PARSERS_AT_ONCE)

    def reserve(self, location: Location, entry: Entry) -> None:
        """Refuses what a name and a size already rule out, before anything is fetched."""
        if entry.size:
            check_known(location.name, Part(location.url, self._choices, self._budget))
        if self.takes_whole(location, entry):
            self._budget.spend(entry.size, location.url)

    def takes_whole(self, location: Location, entry: Entry) -> bool:
        parser, compression = form_of(location.name, self._choices)
        by_column = parser == "parquet" and self._choices.columns and not compression
        by_column = by_column and not wants_one_fetch(location, entry)
        by_row = self._choices.rows and parser != "bytes"
        return entry.size <= SMALL or not (by_column or by_row)

    async def load(self, location: Location, entry: Entry) -> Part:
        """After `reserve`."""
        part = Part(location.url, self._choices, self._budget)
        parser, compression = form_of(location.name, self._choices)
        if not entry.size and not parser:
            return part  # Such as a marker among a frame's rows.
        if self.takes_whole(location, entry) or await self._is_encrypted(location, entry, part):
            file = await whole_file(location, entry, self._run, self._key)
            if compression or parser in ("parquet", "excel"):
                part.spend(-entry.size)  # It counts as it is unpacked.
            await self._parse_whole(file, location, part, parser)
        else:
            counts = not compression and parser not in ("parquet", "excel")
            ranged = RangedFile(location, entry, self._run, lambda size: part.spend(size * counts))
            await asyncio.to_thread(parse, io.BufferedReader(ranged), location.name, part)
        if not part.count:
            part.notices.append(f"{location} holds no rows.")
        return part

    async def _parse_whole(
        self, file: io.BytesIO, location: Location, part: Part, parser: str | None
    ) -> None:
        """Asks for an instruction file only where the bytes may be ciphertext, to save requests."""
        may_be_encrypted = parser == "bytes" or self._choices.encoding != Choices.encoding
        refusal = None
        try:
            async with self._parsers:
                await asyncio.to_thread(parse, file, location.name, part)
        except FileOpsError as fault:
            if fault.code != "parse_failed":
                raise
            refusal = fault
        if (refusal or may_be_encrypted) and not self._key:
            await is_encrypted(location, Entry(location.path), self._run, None)
        if refusal:
            raise refusal

    async def _is_encrypted(self, location: Location, entry: Entry, part: Part) -> bool:
        """Then all of it must be fetched and checked, however little is wanted."""
        store = location.store
        if store.abilities.metadata:
            entry = store.check_version(location.path, await file_entry(location, self._run), entry)
        if encrypted := await is_encrypted(location, entry, self._run, self._key):
            part.spend(entry.size)
        return encrypted
