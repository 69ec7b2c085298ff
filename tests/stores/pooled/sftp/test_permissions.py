"""What is private stays so across SFTP, and no server's way with modes fails a transfer."""

import os

import pytest

import nbfileops
from nbfileops.stores.contract import WriteOptions
from tests.rigs.unprivileged import IS_ROOT
from tests.stores.pooled.support import run

both = pytest.mark.rigs("asyncssh", "openssh")
TREE = {"": 0o700, "key": 0o600, "shared": 0o750, "shared/note": 0o640, "plain": 0o644}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return os.stat(path).st_mode & 0o777


def modes(folder):
    return {name: mode(f"{folder}/{name}") for name in TREE}


def disk(place):
    return place.rig.disk / place.folder


def private_tree(local):
    local.fill("a/key", "a/shared/note", "a/plain")
    for name, bits in TREE.items():
        os.chmod(f"{local.url}a/{name}", bits)
    return f"{local.url}a"


def with_mode(file, bits):
    os.chmod(file, bits)
    return file


@both
def test_up_within_the_server_and_back(place, local):
    rows = nbfileops.move(private_tree(local), place.url)
    nbfileops.copy(f"{place.url}a", f"{place.url}b")
    assert modes(disk(place) / "a") == modes(disk(place) / "b") == TREE
    nbfileops.undo(rows, yes=True)
    assert modes(f"{local.url}a") == TREE


@both
def test_a_backup_is_as_private_as_its_file(place, local):
    nbfileops.sync(f"{private_tree(local)}/", f"{place.url}a/")
    local.put("a/shared/note", b"a longer note")
    nbfileops.sync(f"{local.url}a/", f"{place.url}a/", backup_dir=f"{place.url}old/")
    assert modes(disk(place) / "a") == TREE
    assert [mode(disk(place) / "old/shared" / name) for name in ("", "note")] == [0o750, 0o640]


@pytest.mark.rigs("openssh")
def test_an_ordinary_file_gets_what_is_usual_at_its_target(place, local, configured):
    url = configured(place, "Subsystem sftp internal-sftp -u 002")
    nbfileops.add_account("team", url, **place.rig.settings)
    given = {"plain": 0o644, "fixed": 0o444, "key": 0o400, "script": 0o755}
    wanted = {"plain": 0o664, "fixed": 0o664, "key": 0o600, "script": 0o755}
    nbfileops.copy([with_mode(local.put(name), bits) for name, bits in given.items()], "team:")
    assert {name: mode(disk(place) / name) for name in given} == wanted
    for name, bits in given.items():
        os.chmod(disk(place) / name, bits)
    os.umask(0o002)
    nbfileops.copy("team:*", f"{local.url}back/", glob=True)
    assert {name: mode(f"{local.url}back/{name}") for name in given} == wanted


@pytest.mark.parametrize("upload", ["staged", "direct"])
def test_a_server_that_refuses_modes_gets_the_files(vendor, local, upload):
    place = vendor("no-modes", upload=upload)
    source = private_tree(local)
    for _ in range(2):
        nbfileops.copy(f"{source}/", "vendor:a/", overwrite=True)
        assert place.files() == local.files()


def test_a_server_that_ignores_the_mode_on_opening_is_told_again(vendor, local):
    place = vendor("deaf-open")
    nbfileops.copy(with_mode(local.put("key"), 0o600), "vendor:")
    assert mode(disk(place) / "key") == 0o600


@pytest.mark.parametrize("user", ["mode-000", "mode-444", "mode-744"])
def test_made_up_modes_are_not_copied(vendor, local, user):
    vendor(user).put("a/b")
    nbfileops.copy("vendor:a", local.url)
    assert (mode(f"{local.url}a"), mode(f"{local.url}a/b")) == (0o755, 0o644)


def test_a_direct_upload_is_private_only_if_it_is_new(vendor, local):
    place = vendor("tester", upload="direct")
    place.put("old")
    keys = [with_mode(local.put(name), 0o600) for name in ("old", "new")]
    nbfileops.copy(keys, "vendor:", overwrite=True)
    assert (mode(disk(place) / "old"), mode(disk(place) / "new")) == (0o644, 0o600)


@pytest.mark.rigs("openssh")
def test_a_login_that_may_change_no_mode_replaces_like_with_like(place, local, forbidding):
    nbfileops.add_account("narrow", forbidding(place, "setstat,fsetstat"), **place.rig.settings)
    for old, new in [(0o600, 0o644), (0o640, 0o644), (0o644, 0o600)]:
        place.put("a")
        os.chmod(disk(place) / "a", old)
        nbfileops.copy(with_mode(local.put("a", b"new"), new), "narrow:", overwrite=True)
        assert (place.files(), mode(disk(place) / "a")) == ({"a": b"new"}, old)


@both
def test_a_replaced_file_keeps_its_group_or_passes_on_no_rights(place, own):
    """Started by root, OpenSSH runs as a user outside the group, and the other as root."""
    place.put("a")
    file = with_mode(disk(place) / "a", 0o660)
    if IS_ROOT:
        os.chown(file, 1234, 4242)
    old = file.stat()
    run(own.put("a", b"new", overwrite=True))
    new = file.stat()
    if IS_ROOT and place.rig.name == "openssh":
        assert mode(file) == 0o600
    else:
        assert (new.st_uid, new.st_gid, mode(file)) == (old.st_uid, old.st_gid, 0o660)


@pytest.mark.rigs("openssh")
def test_openssh_keeps_a_group_that_the_login_is_in(place, own):
    place.put("a")
    file = with_mode(disk(place) / "a", 0o640)
    group = file.stat().st_gid
    if IS_ROOT:  # New files get the folder's group.
        os.chown(disk(place), -1, 4242)
        os.chmod(disk(place), 0o2777)
    run(own.put("a", b"new", overwrite=True))
    assert (file.stat().st_gid, mode(file)) == (group, 0o640)


@both
def test_a_link_to_a_private_file_is_replaced_by_a_private_one(place, own):
    place.put("real")
    (disk(place) / "link").symlink_to(with_mode(disk(place) / "real", 0o600))
    run(own.put("link", b"new", overwrite=True))
    assert (disk(place) / "link").lstat().st_mode == 0o100600


@both
@pytest.mark.parametrize("bits", [0o400, 0o664])
def test_an_overwrite_that_gives_up_its_connection_keeps_the_mode(place, client, bits):
    place.put("a")
    file, data = with_mode(disk(place) / "a", bits), bytes(3 << 20)
    own = client(place.url, **place.rig.settings)

    async def paused():
        upload = await own.store.write(f"{own.folder}a", WriteOptions(overwrite=True))
        await upload.write(data)
        await upload.step(upload.suspend)
        await upload.write(data)
        await upload.finish()
        await upload.commit()

    run(paused())
    assert (file.stat().st_size, mode(file)) == (2 * len(data), bits)
