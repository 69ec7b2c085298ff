"""A copy on the local disk is never more open than its source, or than the file it replaces."""

import os

import pytest

import nbfileops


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
