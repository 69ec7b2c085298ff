"""Gives a new file the owner, group, mode and ACL of the one that it is to replace."""

import errno
import os
import stat
import sys
from contextlib import suppress
from struct import Struct

from nbfileops.stores.modes import for_another_group, is_private

ACL = "system.posix_acl_access"
_NO_ACL = (errno.ENODATA, errno.ENOTSUP)
_HEADER = 4  # Bytes before an ACL's rules.
_RULE = Struct("<HHI")  # For whom, which rights, and a user's or group's id.
_OWN_GROUP, _NAMED_GROUP, _MASK, _OTHERS = 4, 8, 16, 32


def replaced_file(path: str) -> os.stat_result | None:
    """A link stands for the file that it leads to only if that has something to hide."""
    with suppress(OSError):
        old = os.lstat(path)
        if stat.S_ISLNK(old.st_mode) and is_private((behind := os.stat(path)).st_mode):
            old = behind
        if stat.S_ISREG(old.st_mode):
            return old
    return None


def carry_over(path: str, old: os.stat_result, descriptor: int) -> None:
    """The new file begins as its owner's alone, and stays so if the rights cannot be set."""
    new = os.fstat(descriptor)
    has_group = new.st_gid == old.st_gid
    if not has_group:
        with suppress(OSError):
            os.fchown(descriptor, -1, old.st_gid)
            has_group = os.fstat(descriptor).st_gid == old.st_gid  # Some mounts only pretend.
    with suppress(OSError):
        if not _copy_acl(path, descriptor, has_group):
            mode = old.st_mode & 0o777
            os.fchmod(descriptor, mode if has_group else for_another_group(mode))
    if new.st_uid != old.st_uid:
        with suppress(OSError):
            os.fchown(descriptor, old.st_uid, -1)


def _copy_acl(path: str, descriptor: int, has_group: bool) -> bool:
    """Whether there is one. It sets the mode too, whose group bits are then only its mask."""
    if sys.platform != "linux":
        return False
    try:
        acl = os.getxattr(path, ACL)
    except OSError as failure:
        if failure.errno not in _NO_ACL:
            raise
        with suppress(OSError):  # The folder's default may have given the new file one.
            os.removexattr(descriptor, ACL)
        return False
    os.setxattr(descriptor, ACL, acl if has_group else _for_another_group(acl))
    return True


def _for_another_group(acl: bytes) -> bytes:
    rules, shared = list(_RULE.iter_unpack(acl[_HEADER:])), 0o7
    for whom, rights, _ in rules:
        if whom in (_OWN_GROUP, _NAMED_GROUP, _MASK, _OTHERS):
            shared &= rights
    return acl[:_HEADER] + b"".join(
        _RULE.pack(whom, shared if whom in (_OWN_GROUP, _OTHERS) else rights, number)
        for whom, rights, number in rules
    )
