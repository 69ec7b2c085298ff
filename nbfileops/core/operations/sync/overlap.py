"""Refuses folders of a sync that lie in each other, by which it would copy or delete its source."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import compress
from os.path import commonprefix
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.base.columns import as_mask
from nbfileops.base.errors import NOT_THERE, FileOpsError, error
from nbfileops.base.paths import folder_of, folders_above, name_of
from nbfileops.base.tasks import each
from nbfileops.core.listing.found import Found
from nbfileops.core.listing.lookup import Existing, look_up_all
from nbfileops.core.listing.selection import Matcher, Selection, last_parts
from nbfileops.core.listing.walk import Walk
from nbfileops.core.operations.compare.names import in_one_piece
from nbfileops.core.operations.plan.identities import Identities
from nbfileops.core.operations.plan.same_file_probe import (
    AT_ONCE,
    MOST_OTHERS,
    same_folders,
    shared_folder,
)
from nbfileops.core.operations.sync.extras import may_hold
from nbfileops.core.operations.sync.request import SyncRequest
from nbfileops.core.operations.sync.trees import Tree
from nbfileops.core.run import Progress, Run
from nbfileops.stores.entries import TEXT, Entry, to_entries, with_start
from nbfileops.stores.locations import Location


class Changes(NamedTuple):
    new: list[Entry]  # The source's.
    replaced: list[Entry]  # The target's.
    extra: list[Entry]  # The target's, to be deleted.


class _Cut(NamedTuple):
    """An entry's path, parted at one of its slashes."""

    entry: Entry
    folder: str
    rest: str


async def refuse_overlap(request: SyncRequest, identities: Identities) -> None:
    """As far as the stores can tell from the names."""
    source, target, backup = request.source, request.target, request.backup_dir
    pairs = [(source, target), (target, source)]
    for folder in (source, target) if backup else ():
        pairs += [(folder, backup or folder), (backup or folder, folder)]
    for outer, inner in pairs:
        below = await identities.below(outer, inner)
        if below == "":
            raise error("same_file", f"{outer} and {inner} are one folder. Choose another.")
        if below and inner is not backup:
            raise _inside(inner, outer)
        selection = request.operation.selection
        if below and Matcher(outer.path, None, selection).concerns(outer.path + below):
            raise _holds_backups(outer, inner, below)


async def refuse_hidden_overlap(
    source: Tree, target: Tree, changes: Changes, whole: bool, run: Run
) -> None:
    """No store can tell that sftp://localhost/data/in/ lies in /data/.

    But then one side's files show again in a subfolder of the other. That calls for a probe,
    which is written in the target. `whole` says that the listings leave nothing out.
    """
    if source.top.store.abilities.object_store and target.top.store is source.top.store:
        return

    async def refuse_as_source(folder: Location) -> None:
        if await same_folders(folder, [source.top], run):
            raise _inside(source.top, target.top)

    new, replaced, extra = changes
    suspects = {
        *_holding(source, extra, target.top, whole),
        *_holding(source, replaced, target.top, whole=False, by_names=False),
        *_namesakes(source.top, extra if whole else [*extra, *replaced], target.top),
    }
    folders = set(_holding(target, new, source.top, whole))
    if extra or (replaced and not whole):
        suspects |= await _found_in_source(source, [*extra, *replaced], target.top, whole, run)
    if extra:
        folders |= _ending_in(source, extra, target.top)
        folders |= set() if whole else await _named_as_target(source.top, target.top, run)
    await each(suspects, refuse_as_source, AT_ONCE)
    if folders and await same_folders(target.top, list(folders), run):
        raise _inside(target.top, source.top)
    if any(entry.type != "folder" for entry in extra):
        everything = source if whole else await _unfiltered(source, extra, target.top, run)
        await _refuse_shared_folders(everything, extra, target.top, run)


async def _unfiltered(source: Tree, extra: list[Entry], top: Location, run: Run) -> Tree:
    """The extras' namesakes, also where the filters leave them out: a mount could lead there."""
    if source.top.store.abilities.object_store or top.store.abilities.object_store:
        return source
    if all(folder_of(entry.path) == top.path for entry in extra):
        return source
    run.progress.note = "looking for mounts of the source"
    wanted = pa.array({name_of(entry.path) for entry in extra}, TEXT)
    namesakes = Selection(recursive=True, names=wanted)
    readable = replace(run, on_error="report", progress=Progress())
    files = (await Walk(source.top, namesakes, readable).found()).entries
    run.progress.note = ""
    names = in_one_piece(with_start(files["path"], "", source.top.path))
    return replace(source, files=files, names=names)


async def _refuse_shared_folders(source: Tree, extra: list[Entry], top: Location, run: Run) -> None:
    """A mount, or a link that the server follows, can put any folder of the source in the target.

    Its files then have one name and size in both. Their times may differ with the protocol.
    """
    alike: dict[tuple[str, int], list[str]] = defaultdict(list)
    for entry in _named_alike(source, extra):
        alike[name_of(entry.path), entry.size].append(entry.path)
    pairs: dict[tuple[str, str], tuple[str, str]] = {}
    crowds: set[tuple[str, int]] = set()
    in_target: set[str] = set()
    for entry in extra:
        others = alike.get(looks := (name_of(entry.path), entry.size), [])
        if len(others) > MOST_OTHERS:
            crowds.add(looks)
            in_target.add(entry.path)
            continue
        for other in others:
            # One probe does for all of a folder that was renamed.
            tail = len(commonprefix([entry.path[::-1], other[::-1]]))
            pairs[entry.path[:-tail], other[:-tail]] = entry.path, other
    in_target.update(path for path, _ in pairs.values())
    in_source = {path for _, path in pairs.values()}.union(*(alike[looks] for looks in crowds))
    these = {top.at(folder_of(path)) for path in in_target}
    those = {source.top.at(folder_of(path)) for path in in_source}
    if pair := await shared_folder([*these], [*those], run):
        cure = "Choose folders that lie apart, or --exclude it."
        raise error("inside_source", f"{pair[0]} and {pair[1]} are one folder. {cure}")


def named_like(tree: Tree, parts: list[Found]) -> list[Entry]:
    """Of files that are held as columns, those that could repeat one of the tree's."""
    if not (parts and len(tree.names)):
        return []
    files = pa.concat_tables(part.entries for part in parts)
    return _with_name_in(files, last_parts(pa.chunked_array([tree.names])))


def _named_alike(tree: Tree, entries: list[Entry]) -> list[Entry]:
    """The tree's files that have the name of one of the entries, in whichever folder."""
    names = pa.array({name_of(entry.path) for entry in entries}, TEXT)
    return _with_name_in(tree.files, names) if entries else []


def _with_name_in(files: pa.Table, names: pa.Array | pa.ChunkedArray) -> list[Entry]:
    return to_entries(files.filter(pc.is_in(last_parts(files["path"]), names)))


async def _found_in_source(
    source: Tree, doomed: list[Entry], top: Location, whole: bool, run: Run
) -> set[Location]:
    """The folders below `top` whose doomed entries the source has too, whatever the filters say."""
    cuts = [cut for cut in _cuts(doomed, top) if cut.rest]
    names = {cut.rest for cut in cuts}
    listed = as_mask(pc.is_in(source.names, pa.array(names, TEXT)))
    seen: dict[str, Existing] = {e.path: e for e in to_entries(source.files.filter(listed))}
    seen |= {entry.path: entry for entry in source.folders.values()}
    if not whole:
        asked = (source.top.path + name for name in names if may_hold(source.top, name))
        found = await look_up_all((source.top.at(path) for path in asked if path not in seen), run)
        seen |= found.get(source.top.store, {})
    suspects, leads = set(), Counter[str]()
    for entry, folder, rest in cuts:
        there = seen.get(source.top.path + rest)
        if isinstance(there, Entry) and entry.size and there.size == entry.size:
            suspects.add(folder)
        # Names count too: a file may be growing, or the source may refuse the look.
        lacks = there is None or (isinstance(there, FileOpsError) and there.has_code(*NOT_THERE))
        leads[folder] += -1 if lacks else 1
    return {top.at(path) for path, lead in leads.items() if lead > 0 or path in suspects}


def _ending_in(source: Tree, extra: list[Entry], top: Location) -> set[Location]:
    """The source's subfolders that hold a file at the very path of one to be deleted from `top`."""
    names = {entry.path[len(top.path) :] for entry in extra if entry.type != "folder"}
    cuts = _cuts(_named_alike(source, extra), source.top)
    return {source.top.at(cut.folder) for cut in cuts if cut.rest in names}


async def _named_as_target(source: Location, target: Location, run: Run) -> set[Location]:
    """The source's subfolders whose paths end as the target's does, with its links resolved."""
    resolved = await run.retrying(lambda: target.store.identity(target.path), target.store)
    paths = (f"/{target.path}", resolved)
    names = {path[at + 1 :] for path in paths for at in _slashes(path[:-1], 0)}
    asked = [source.at(source.path + name) for name in names if may_hold(source, name)]
    seen = (await look_up_all(asked, run)).get(source.store, {})
    return {
        folder
        for folder in asked
        if isinstance(entry := seen.get(folder.path), Entry) and entry.type == "folder"
    }


async def refuse_hidden_backups(
    request: SyncRequest, new: list[Entry], extra: list[Entry], run: Run
) -> None:
    """Earlier backups would be backed up again on every run."""
    if backup := request.backup_dir:
        for top, entries in ((request.source, new), (request.target, extra)):
            folders = _namesakes(backup, entries, top)
            if folders and (same := await same_folders(backup, folders, run)):
                raise _holds_backups(top, backup, same[0].path[len(top.path) :])


def _namesakes(folder: Location, entries: list[Entry], top: Location) -> list[Location]:
    """The folders between `top` and the entries that have that folder's name."""
    if folder.store is top.store and top.store.abilities.object_store:
        return []
    parents = {folder_of(entry.path) for entry in entries}
    above = {path for parent in parents for path in folders_above(f"{parent}.", top.path)}
    return [top.at(path) for path in above if name_of(path) == name_of(folder.path)]


def _holding(
    tree: Tree, entries: list[Entry], top: Location, whole: bool, by_names: bool = True
) -> list[Location]:
    """The folders below `top` in which the entries repeat the tree's files."""
    if not (entries and len(tree.names)):
        return []
    cuts = _cuts([entry for entry in entries if entry.type != "folder"], top)
    places = pc.index_in(pa.array([cut.rest for cut in cuts], TEXT), tree.names)
    sizes = pa.array([cut.entry.size or None for cut in cuts], pa.int64())
    alike = as_mask(pc.equal(tree.files["size"].take(places), sizes))
    folders = [cut.folder for cut in cuts]
    # By names alone, since a file that is being written has another size at each look.
    counts = Counter(compress(folders, as_mask(places.is_valid())))
    found = {path for path, count in counts.items() if by_names and count >= len(tree.names) / 2}
    return [top.at(path) for path in found.union(() if whole else compress(folders, alike))]


def _cuts(entries: list[Entry], top: Location) -> list[_Cut]:
    return [
        _Cut(entry, entry.path[: at + 1], entry.path[at + 1 :])
        for entry in entries
        for at in _slashes(entry.path, len(top.path))
    ]


def _slashes(path: str, start: int) -> list[int]:
    found = []
    while (at := path.find("/", start)) >= 0:
        found.append(at)
        start = at + 1
    return found


def _inside(inner: Location, outer: Location) -> FileOpsError:
    return error("inside_source", f"{inner} lies inside {outer}. Choose folders that lie apart.")


def _holds_backups(outer: Location, backup: Location, below: str) -> FileOpsError:
    cure = f"Choose a --backup-dir outside it, or add --exclude '/{below}'."
    return error("inside_source", f"{backup} lies inside {outer}. {cure}")
