"""Detects two things that Samba hides: links shown as folders, and stand-in names.

Both checks use the file id of "..", and a file's normalized name, in which
the links among its folders are resolved.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from smbprotocol.exceptions import SMBResponseException
from smbprotocol.open import (
    CreateDisposition,
    CreateOptions,
    ImpersonationLevel,
    Open,
    ShareAccess,
)
from smbprotocol.open import DirectoryAccessMask as Access

from nbfileops.stores.pooled.smb import protocol

AT_ONCE = 16  # Folders looked into in one round trip, if the server's credits allow.
_OBJECT_ID = 8  # FileFsObjectIdInformation, in which Samba leaves its mark.
_MARK = b"aBmS"
_SHARE_ALL = (
    ShareAccess.FILE_SHARE_READ | ShareAccess.FILE_SHARE_WRITE | ShareAccess.FILE_SHARE_DELETE
)


class FolderHead(NamedTuple):
    """The start of a folder's listing."""

    own_id: int | None
    parent_id: int | None
    child: str | None


def is_samba(file: Open) -> bool:
    try:
        return protocol.query(file, protocol.VOLUME, _OBJECT_ID)[16:20] == _MARK
    except SMBResponseException:
        return False


def linked_folders(
    folder: Open, wanted: Sequence[str], found: Sequence[protocol.Record]
) -> set[str]:
    """Those of the `wanted` subfolders that are links, given the folder's whole listing."""
    ids = {each.name: each.file_id for each in found}
    uses = Counter(ids.values())
    paths = [join(folder.file_name, name) for name in wanted]
    return {
        name
        for name, path, seen in zip(
            wanted, paths, folder_heads(folder.tree_connect, paths), strict=True
        )
        if _has_other_parent(seen, ids.get("."))
        or (uses[ids[name]] > 1 and _leads_elsewhere(folder.tree_connect, path, seen))
    }


def is_linked_folder(folder: Open) -> bool:
    tree, path = folder.tree_connect, folder.file_name
    if not within_share(folder):
        return False
    seen, above = folder_heads(tree, [path, path.rpartition("\\")[0]])
    return _has_other_parent(seen, above.own_id) or _leads_elsewhere(tree, path, seen)


def within_share(file: Open) -> str:
    """On a DFS share, paths start with the server and the share."""
    path: str = file.file_name
    return "\\".join(path.split("\\")[2:]) if file.tree_connect.is_dfs_share else path


def real_name(folder: Open, name: str) -> str | None:
    """The end of the path that a child has on the server's disk."""
    return normalized(folder.tree_connect, join(folder.file_name, name))


def real_folder(folder: Open) -> str | None:
    """Its path in the share with all links resolved; None for an empty one, which cannot tell."""
    [seen] = folder_heads(folder.tree_connect, [folder.file_name])
    inside = real_name(folder, seen.child) if seen.child else None
    return None if inside is None else inside.rpartition("\\")[0]


def restore_case(file: Open, name: str) -> None:
    """Samba may give a new name the letter case of a file that had it a moment ago."""
    try:
        spelled = protocol.normalized_name(file)
    except SMBResponseException:  # Before SMB 3.1.1 it cannot be asked.
        spelled = ""
    if spelled.rpartition("\\")[2] != name.rpartition("\\")[2]:
        protocol.rename(file, name, False)


def normalized(tree: Any, path: str) -> str | None:
    file = Open(tree, path)
    try:
        _create(file, Access.FILE_READ_ATTRIBUTES, CreateOptions.FILE_OPEN_REPARSE_POINT, True)
        try:
            return protocol.normalized_name(file)
        finally:
            file.close()
    except SMBResponseException:
        return None


def folder_heads(tree: Any, paths: Sequence[str]) -> list[FolderHead]:
    window = tree.session.connection.sequence_window
    seen: list[FolderHead] = []
    while len(seen) < len(paths):
        count = max(1, min(AT_ONCE, (window["high"] - window["low"]) // 3))
        asked = [_request_head(tree, path) for path in paths[len(seen) : len(seen) + count]]
        seen += [_receive_head(tree, requests) for requests in asked]
    return seen


def _request_head(tree: Any, path: str) -> Any:
    folder = Open(tree, path)
    steps = [
        _create(folder, Access.FILE_LIST_DIRECTORY, CreateOptions.FILE_DIRECTORY_FILE, False)[0],
        folder.query_directory("*", protocol.LISTING, max_output=1024, send=False)[0],
        folder.close(send=False)[0],
    ]
    session = tree.session
    return session.connection.send_compound(
        steps, session.session_id, tree.tree_connect_id, related=True
    )


def _receive_head(tree: Any, requests: Any) -> FolderHead:
    ids: dict[str, int] = {}
    for request in requests:
        with suppress(SMBResponseException):  # A folder that cannot be listed leads nowhere.
            response = tree.session.connection.receive(request, resolve_symlinks=False)
            if request is requests[1]:
                ids = {each.name: each.file_id for each in protocol.records(response)}
    return FolderHead(ids.pop(".", None), ids.pop("..", None), next(iter(ids), None))


def _create(file: Open, access: int, options: int, send: bool) -> Any:
    level, disposition = ImpersonationLevel.Impersonation, CreateDisposition.FILE_OPEN
    return file.create(level, access, 0, _SHARE_ALL, disposition, options, send=send)


def _has_other_parent(seen: FolderHead, parent_id: int | None) -> bool:
    return bool(seen.parent_id and parent_id and seen.parent_id != parent_id)


def _leads_elsewhere(tree: Any, path: str, seen: FolderHead) -> bool:
    inside = normalized(tree, join(path, seen.child)) if seen.child else None
    own = normalized(tree, path) if inside else None
    return bool(inside and own and not inside.startswith(f"{own}\\"))


def join(folder: str, name: str) -> str:
    return f"{folder}\\{name}" if folder else name
