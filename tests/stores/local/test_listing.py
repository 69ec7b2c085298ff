"""The local listing reads names first and looks at the files later. Both must agree with a stat."""

import errno
import os

import pytest

from nbfileops import browse
from nbfileops.stores.contract import ListQuery
from nbfileops.stores.entries import to_entries
from nbfileops.stores.local import listing
from nbfileops.stores.local.listing import FolderScan
from nbfileops.stores.locations import Resolver


def names_read(local):
    folder = Resolver().resolve(local.url)
    return FolderScan(folder.store, ListQuery(folder.path), [folder.path]).fill()


@pytest.mark.parametrize("year", [1960, 1970, 2026, 2300])
def test_any_time_is_the_one_that_a_stat_gives(local, year):
    local.fill("a", "b")
    os.utime(f"{local.url}a", ns=((year - 1970) * 31_556_952 * 10**9 + 123_456_789,) * 2)
    assert browse(local.url).iloc[:1].equals(browse(f"{local.url}a"))


def test_files_that_go_or_become_folders_meanwhile_are_left_out(local):
    local.fill("folder", "gone", "stays")
    sheet = names_read(local)
    for name in ("folder", "gone"):
        os.unlink(local.url + name)
    os.mkdir(f"{local.url}folder")
    [entry] = to_entries(sheet.columns())
    assert (f"/{entry.path}", entry.size, sheet.failures) == (f"{local.url}stays", 5, [])


def test_a_file_that_cannot_be_looked_at_is_a_failure(local, monkeypatch):
    def lstat(path, real=os.lstat):
        if path.endswith("/refused"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path)

    local.fill("open", "refused")
    monkeypatch.setattr(listing, "_of_plain_files", lambda paths: None)  # Root is never refused.
    monkeypatch.setattr(os, "lstat", lstat)
    rows = browse(local.url, on_error="report").fillna({"error": ""})
    assert dict(zip(rows["name"], rows["error"], strict=True)) == {
        "open": "",
        "refused": "access_denied",
    }


def test_a_tree_of_many_pages_gives_each_entry_once(local, monkeypatch):
    files = sorted(f"{a}/{b}{c}" for a in "aéz" for b in ("", "b/", "b.") for c in "123")
    local.fill(*files)
    os.symlink("1", f"{local.url}a/link")
    whole = browse(local.url, recursive=True, type="any")
    monkeypatch.setattr(listing, "PAGE", 2)
    assert browse(local.url, recursive=True, type="any").equals(whole)
    assert list(whole["relative_path"][whole["type"] == "file"]) == files
