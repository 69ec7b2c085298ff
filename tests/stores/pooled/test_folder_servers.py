"""Whole operations that other tools get wrong, on the servers with real folders."""

import os

import fsspec
import pytest

import nbfileops
from nbfileops import FileOpsError
from nbfileops.stores.pooled.session import Reader
from nbfileops.stores.pooled.store import PooledStore

every = pytest.mark.rigs("openssh", "vsftpd", "samba", "hdfs", "webhdfs", "fsspec")


@pytest.mark.rigs("openssh", "vsftpd", "samba", "fsspec")
def test_a_download_that_breaks_off_leaves_source_and_old_target(place, local, monkeypatch):
    data = bytes(6 << 20)
    place.put("a", data)
    local.put("a", b"old")
    nbfileops.browse(place.url)  # Imports the store, and so its reader.
    for kind in Reader.__subclasses__():

        def breaking(self, read=kind.read):
            if hasattr(self, "has_read"):
                raise ConnectionResetError
            self.has_read = True
            return read(self)

        monkeypatch.setattr(kind, "read", breaking)
    with pytest.raises(ConnectionError):
        nbfileops.move(f"{place.url}a", local.url, overwrite=True, retries=0)
    assert (place.files(), local.files()) == ({"a": data}, {"a": b"old"})


@pytest.mark.rigs("openssh", "vsftpd", "samba", "fsspec")
def test_a_file_that_arrives_during_a_move_stays(place, local, monkeypatch):
    place.put("d/a")
    remove_folder = PooledStore.remove_folder

    async def too_late(self, path):
        place.put("d/late")
        await remove_folder(self, path)

    monkeypatch.setattr(PooledStore, "remove_folder", too_late)
    nbfileops.move(f"{place.url}d", f"{local.url}t", on_error="report")
    assert (place.files(), local.files()) == ({"d/late": b"d/late"}, {"t/a": b"d/a"})


@every
def test_keys_that_folders_cannot_hold_are_refused(place, s3):
    s3.fill("up/../victim", "gap/a//b", "gap/a/b", "both/a", "both/a/b")
    place.put("victim")
    for folder, code in ("up", "unsafe_name"), ("gap", "unsafe_name"), ("both", "collision"):
        with pytest.raises(FileOpsError) as caught:
            nbfileops.copy(f"{s3.url}{folder}/", f"{place.url}t", overwrite=True)
        assert caught.value.code == code
    assert place.files() == {"victim": b"victim"}


@pytest.mark.rigs("asyncssh", "openssh", "pyftpdlib", "vsftpd")
def test_deleting_a_folder_does_not_go_through_its_links(place):
    place.fill("outside/kept", "d/a")
    disk = place.rig.disk / place.folder
    (disk / "d/link").symlink_to("../outside")
    nbfileops.delete(f"{place.url}d/", yes=True)
    assert (os.listdir(disk), place.files()) == (["outside"], {"outside/kept": b"outside/kept"})


@pytest.mark.rigs("openssh", "hdfs")
def test_a_package_that_takes_over_a_scheme_in_fsspec_is_not_used(place, request):
    scheme = place.url.partition(":")[0]
    usual = fsspec.get_filesystem_class(scheme)
    request.addfinalizer(lambda: fsspec.register_implementation(scheme, usual, clobber=True))
    fsspec.register_implementation(scheme, object, clobber=True)
    place.put("a")
    assert list(nbfileops.browse(place.url)["size"]) == [1]
