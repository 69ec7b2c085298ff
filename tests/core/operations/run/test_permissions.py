"""A copy is never more open than its source, or than the file it replaces."""

import errno
import os
import shutil
import struct
import zipfile

import pytest

import nbfileops
from tests.rigs.unprivileged import IS_ROOT

ACL = "system.posix_acl_access"


def mode(path):
    return os.stat(path).st_mode & 0o777


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("verb", [nbfileops.copy, nbfileops.move])
def test_private_files_and_folders_stay_private(local, verb):
    local.fill("a/key", "a/run.sh", "a/secret/deep/note", "a/open/note")
    modes = {"key": 0o600, "run.sh": 0o755, "secret": 0o700, "secret/deep": 0o750, "open": 0o755}
    for name, bits in modes.items():
        os.chmod(f"{local.url}a/{name}", bits)
    verb(f"{local.url}a", f"{local.url}b")
    assert {name: mode(f"{local.url}b/{name}") for name in modes} == modes


def test_a_replaced_file_keeps_its_own_permissions(local):
    os.chmod(local.put("old"), 0o600)
    nbfileops.copy(local.put("new"), f"{local.url}old", overwrite=True)
    assert (local.files()["old"], mode(f"{local.url}old")) == (b"new", 0o600)


def acl(group, others=0):
    """The owner and user 1234 may read and write."""
    rules = [(1, 6, -1), (2, 6, 1234), (4, group, -1), (16, 6, -1), (32, others, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)


def overwrite(local, name="old"):
    nbfileops.copy(local.put("new"), local.url + name, overwrite=True)
    assert local.files()[name] == b"new"
    return os.lstat(local.url + name)


@pytest.fixture
def foreign(local):
    """A file with an owner and, where this user has a second one, a group other than the usual."""
    others = [4242] if IS_ROOT else [group for group in os.getgroups() if group != os.getegid()]
    os.chown(local.put("old"), 1234 if IS_ROOT else -1, others[0] if others else -1)
    return os.stat(f"{local.url}old")


def test_a_replaced_file_keeps_its_owner_and_group(local, foreign):
    os.chmod(f"{local.url}old", 0o640)
    new = overwrite(local)
    assert (new.st_uid, new.st_gid, new.st_mode) == (foreign.st_uid, foreign.st_gid, 0o100640)


def test_a_replaced_file_keeps_its_acl(local):
    os.setxattr(local.put("old"), ACL, acl(group=0))
    overwrite(local)
    assert os.getxattr(f"{local.url}old", ACL) == acl(group=0)


def test_a_replaced_file_does_not_gain_its_folders_default_acl(local):
    os.chmod(local.put("old"), 0o640)
    os.setxattr(local.url, "system.posix_acl_default", acl(group=4))
    overwrite(local)
    assert (ACL in os.listxattr(f"{local.url}old"), mode(f"{local.url}old")) == (False, 0o640)


def test_a_group_that_cannot_be_kept_passes_on_no_rights(local, foreign, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "fchown", refuse)
    old, is_kept = f"{local.url}old", foreign.st_gid == os.getegid()
    os.chmod(old, 0o664)
    assert overwrite(local).st_mode & 0o777 == (0o664 if is_kept else 0o644)
    os.chown(old, -1, foreign.st_gid)
    os.setxattr(old, ACL, acl(group=4))
    overwrite(local)
    assert os.getxattr(old, ACL) == acl(group=4 if is_kept else 0)


@pytest.mark.parametrize(("behind", "wanted"), [(0o600, 0o600), (0o444, 0o644)])
def test_a_link_to_a_private_file_is_replaced_by_a_private_one(local, behind, wanted):
    os.chmod(local.put("real"), behind)
    os.symlink("real", f"{local.url}link")
    assert overwrite(local, "link").st_mode == 0o100000 | wanted


@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_private_members_of_an_archive_stay_private(local, form):
    local.fill("a/keys/id", "a/run.sh", "a/fixed", "a/plain")
    given = {"keys": 0o700, "keys/id": 0o600, "run.sh": 0o4755, "fixed": 0o400, "plain": 0o644}
    for name, bits in given.items():
        os.chmod(f"{local.url}a/{name}", bits)
    archive = shutil.make_archive(f"{local.url}a", form, f"{local.url}a")
    os.umask(0o002)
    nbfileops.copy(f"{archive}/", f"{local.url}b/")
    got = {name: os.stat(f"{local.url}b/{name}").st_mode & 0o7777 for name in given}
    assert got == given | {"run.sh": 0o755, "fixed": 0o600, "plain": 0o664}


def test_the_made_up_mode_of_a_zip_member_is_not_kept(local):
    with zipfile.ZipFile(f"{local.url}a.zip", "w") as archive:
        archive.writestr("f", b"data")
    nbfileops.copy(f"{local.url}a.zip/f", local.url)
    assert mode(f"{local.url}f") == 0o644


@pytest.fixture
def private(local):
    """The folders `a/` and `a/open/secret/` are."""
    local.fill("a/open/secret/note", "a/top")
    for folder in ("a", "a/open/secret"):
        os.chmod(local.url + folder, 0o700)
    return lambda top: [mode(f"{local.url}{top}/{each}") for each in ("", "open", "open/secret")]


@pytest.mark.parametrize("no_check", [False, True])
def test_a_pattern_keeps_the_folders_that_it_repeats_private(local, private, no_check):
    options = {"no_check": True, "overwrite": True} if no_check else {}
    nbfileops.move(f"{local.url}a/**", f"{local.url}b/", glob=True, **options)
    assert private("b") == [0o755, 0o755, 0o700]


def test_a_sync_keeps_its_top_folder_private(local, private):
    nbfileops.sync(f"{local.url}a/", f"{local.url}above/b/")
    assert [mode(f"{local.url}above"), *private("above/b")] == [0o755, 0o700, 0o755, 0o700]


def test_a_folder_that_exists_keeps_its_mode(local, private):
    local.put("b/open/secret/other")
    nbfileops.sync(f"{local.url}a/", f"{local.url}b/")
    assert private("b") == [0o755] * 3


def test_a_private_folder_stays_so_in_a_backup_and_when_it_comes_back(local, private):
    local.put("source/top")
    rows = nbfileops.sync(
        f"{local.url}source/", f"{local.url}a/", delete=True, yes=True, backup_dir=f"{local.url}b/"
    )
    assert private("b") == [0o700, 0o755, 0o700]
    nbfileops.undo(rows, yes=True)
    assert private("a") == [0o700, 0o755, 0o700]
