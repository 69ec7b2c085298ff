"""Modes and owners over SFTP. Any server may refuse, ignore or invent them."""

import stat
from contextlib import suppress
from dataclasses import replace

from nbfileops.stores.entries import Entry
from nbfileops.stores.modes import OWN, for_another_group, is_private
from nbfileops.stores.pooled.sftp import protocol
from nbfileops.stores.pooled.sftp.connections import SshConnection
from nbfileops.stores.pooled.sftp.protocol import (
    Attributes,
    Code,
    Packet,
    SftpClient,
    StatusError,
    word,
)


def entry_of(found: Attributes | None, path: str, ssh: SshConnection) -> Entry | None:
    """With its mode, unless that is made up."""
    entry = found.to_entry(path) if found else None
    if found and entry and entry.type != "link" and _has_true_mode(found, ssh):
        return replace(entry, mode=found.mode & 0o777)
    return entry


def mode_field(mode: int | None) -> bytes:
    return word(0) if mode is None else word(protocol.MODE) + word(mode)


def replaced_file(
    client: SftpClient, ssh: SshConnection, name: bytes, looking: int
) -> Attributes | None:
    """From the reply to an LSTAT. A link stands for its file only if that has something to hide."""
    with suppress(StatusError):
        try:
            old = client.reply(looking).attributes()
        except StatusError as failure:
            if failure.code != Code.UNSUPPORTED:
                raise
            old = client.ask(Packet.STAT, name).attributes()
        if stat.S_ISLNK(old.mode):
            behind = client.ask(Packet.STAT, name).attributes()
            old = behind if is_private(behind.mode) else old
        if ssh.is_windows:
            return None
        if stat.S_ISREG(old.mode) and (ssh.is_openssh or old.mode & 0o777):
            return old
    return None


def kept_mode(old: Attributes, new: Attributes | None) -> int:
    """What the new file may have of the old one's mode, with the group that it has now."""
    mode = old.mode & 0o777 | (0 if old.mode & stat.S_IRUSR else OWN)
    has_group = not old.owner or (new and new.owner and new.owner.group == old.owner.group)
    return mode if has_group else for_another_group(mode)


def give_owner(
    client: SftpClient, kind: Packet, file: bytes, old: Attributes, new: Attributes
) -> list[int]:
    """Sends the requests. The group goes alone first, as only root may give a file away."""
    if not (old.owner and new.owner):
        return []
    owners = dict.fromkeys([new.owner._replace(group=old.owner.group), old.owner])
    return [
        client.send(kind, file, word(protocol.OWNER), *map(word, owner))
        for owner in owners
        if owner != new.owner
    ]


def _has_true_mode(found: Attributes, ssh: SshConnection) -> bool:
    """Windows and gateways make modes up, such as 0000, or 0744 for files and folders alike.

    So a server other than OpenSSH is believed only where its mode hides something.
    """
    needed = stat.S_IXUSR if stat.S_ISDIR(found.mode) else stat.S_IRUSR
    hides = bool(found.mode & needed) and is_private(found.mode)
    return ssh.is_openssh or (hides and not ssh.is_windows)
