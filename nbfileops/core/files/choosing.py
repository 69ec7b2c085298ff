"""Finds the files that a read's source stands for."""

from dataclasses import dataclass, replace

from nbfileops.core.engine import each
from nbfileops.core.files.readers import file_entry
from nbfileops.core.files.tables import LOG_FILES, table_error
from nbfileops.core.found import Found
from nbfileops.core.listing import interpret, look_at, named
from nbfileops.core.run import Run
from nbfileops.core.selection import Selection
from nbfileops.core.sources import Source
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError
from nbfileops.stores.locations import Location

# What jobs, office programs and desktops leave beside the data.
MARKERS = (
    *("_SUCCESS", "_temporary", "_started_*", "_committed_*", "_metadata", "_common_metadata"),
    *(
        "_spark_metadata",
        "*.crc",
        "*.done",
        "*.instruction",
        "*_$folder$",
        "~$*",
        ".~lock.*",
        "._*",
    ),
    *(".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini", ".ipynb_checkpoints", ".gitkeep"),
)


@dataclass(frozen=True)
class File:
    location: Location
    entry: Entry | None  # None where it could not be found.
    relative_path: str | None = None
    origin: int | None = None  # The input frame's row.
    fault: FileOpsError | None = None
    named: bool = False  # The user typed this very file, rather than a folder, pattern or list.


@dataclass(frozen=True)
class Choice:
    files: list[File]
    folders: int = 0  # Those that were not entered.


async def choose(source: Source, selection: Selection, run: Run, loose_files: bool) -> Choice:
    row = source.row
    origin = row.index if row else None
    if row and not row.filter and not source.location.is_folder:
        try:
            entry = await file_entry(source.location, run)
        except FileOpsError as fault:
            if fault.code == "not_a_file" and row.type == "link":
                return Choice([])  # As in a folder, a link to a folder is not followed.
            raise
        if not named(source.location, entry, selection, row.relative_path).entries.num_rows:
            return Choice([])
        relative_path = row.relative_path or source.location.name
        return Choice([File(source.location, entry, relative_path, origin)])
    if row and not row.filter and not selection.descends:
        return Choice([], folders=1)
    files: list[File] = []
    folders = 0
    if loose_files:
        selection = replace(selection, excludes=(*selection.excludes, *LOG_FILES))
    for found in await _found(source, selection, run):
        entries = found.to_entries()
        for entry in entries:  # Spares the advice to add -r where that would be refused.
            if found.relative(entry.path) == "_delta_log/":
                raise table_error(found.folder)
        links = [entry for entry in entries if entry.type == "link"]
        followed = await each(links, lambda link: _followed(found, link, run), 8)  # noqa: B023
        plain = [File(found.folder.at(e.path), e) for e in entries if e.type == "file"]
        failed = [File(found.folder.at(path), None, fault=fault) for path, fault in found.failures]
        chosen = [*plain, *filter(None, followed), *failed]
        files += [
            replace(
                file,
                relative_path=found.relative(file.location.path),
                origin=origin,
                named=not row and file.location == source.location,
            )
            for file in chosen
        ]
        folders += sum(entry.type == "folder" for entry in entries)
    return Choice(files, folders)


async def _found(source: Source, selection: Selection, run: Run) -> list[Found]:
    # A marker that is asked for by name, or by a pattern such as *.done, is wanted.
    asked = (str(source), *selection.filters)
    markers = [each for each in MARKERS if not _is_asked_for(each, asked)]
    selection = replace(selection, excludes=(*selection.excludes, *markers), markers=False)
    meant = await interpret(source, replace(selection, type="file"), run)
    if isinstance(meant, Found):
        return [meant]
    shows_folders = not (selection.descends or selection.filters or selection.limit)
    return await look_at(meant, replace(selection, type="any" if shows_folders else "file"), run)


def _is_asked_for(marker: str, texts: tuple[str, ...]) -> bool:
    names = [text.rpartition("/")[2] for text in texts]
    if marker.startswith("*"):
        return any(name.endswith(marker[1:]) for name in names)
    return any(name.startswith(marker.removesuffix("*")) for name in names)


async def _followed(found: Found, link: Entry, run: Run) -> File | None:
    location = found.folder.at(link.path)
    try:
        return File(location, await file_entry(location, run))
    except FileOpsError as fault:
        return None if fault.code == "not_a_file" else File(location, None, fault=fault)
