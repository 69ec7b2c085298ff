import pytest

from nbfileops.stores.local import LocalStore
from tests.core.parsing.files import Folder


@pytest.fixture
def fetched(monkeypatch):
    """The length of each range that is read from the local disk; None for a whole file."""
    lengths, read = [], LocalStore.read

    def counting(store, path, **range_):
        lengths.append(range_.get("length"))
        return read(store, path, **range_)

    monkeypatch.setattr(LocalStore, "read", counting)
    return lengths


@pytest.fixture
def folder(local):
    return Folder(local)
