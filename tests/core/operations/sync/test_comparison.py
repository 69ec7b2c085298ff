"""No file that differs is taken for the same."""

import os
import time
from zipfile import ZipInfo

import pandas as pd
import pytest

import nbfileops
from tests.core.operations.helpers import refused
from tests.core.operations.sync.support import (
    LONG_AGO,
    changes,
    fill,
    next_tick,
    places,
    put,
    routes,
    sync,
)
from tests.rigs.base import DiskRig
from tests.stores.archive.packing import zipped
from tests.wrapping import counting, once, raising, wrapped

MEDIUM = 1_100_000  # Too large to be hashed on every run.


@routes("local>local local>minio local>openssh", "local>azurite local>gcs local>samba local>fsspec")
@pytest.mark.parametrize("size", [3, MEDIUM])
def test_a_local_edit_is_found_even_if_its_very_time_was_put_back(rigs, route, size):
    source, target = places(rigs, route)
    put(source, "f", b"a" * size)
    sync(source, target)
    next_tick()
    put(source, "f", b"b" * size)
    assert changes(sync(source, target)) == {"f": "copied"}
    assert target.files() == source.files()


def write_dated(place, local, data, at):
    """An object's own time cannot be set, so it gets the metadata `mtime`."""
    if isinstance(place.rig, DiskRig):
        put(place, "f", data, at)
    else:
        nbfileops.copy(put(local, "f", data, at), place.url, overwrite=True, quiet=True)


def each_source(quick, slow):
    pairs = [f"{one}>{other}" for one in slow.split() for other in ("local", "minio", "openssh")]
    return routes(quick, " ".join(pair for pair in pairs if pair not in quick.split()))


@each_source(
    "local>minio gcs>local openssh>minio pyftpdlib>local",
    "local minio azurite gcs openssh pyftpdlib vsftpd samba fsspec webhdfs hdfs",
)
def test_an_edit_whose_time_was_set_back_is_found_in_each_source(rigs, local, route):
    source, target = places(rigs, route)
    shows_changes = route.split(">")[0] in ("local", "minio", "azurite", "gcs")
    write_dated(source, local, b"a" * MEDIUM, LONG_AGO)
    sync(source, target)
    for letter in (b"b", b"c"):  # The second edit has the very time of the first.
        assert changes(sync(source, target)) == {}
        next_tick()
        write_dated(source, local, letter * MEDIUM, LONG_AGO - 1)
        checksum = letter == b"c" and not shows_changes
        assert changes(sync(source, target, checksum=checksum)) == {"f": "copied"}
        assert target.files() == {"f": letter * MEDIUM}


@routes("local>local openssh>local", "minio>local")
def test_an_edit_of_a_local_target_is_found_even_if_its_very_time_was_put_back(rigs, route):
    source, target = places(rigs, route)
    put(source, "f", b"one")
    sync(source, target)
    time_kept = os.stat(f"{target.url}f").st_mtime_ns
    next_tick()
    target.put("f", b"two")
    os.utime(f"{target.url}f", ns=(time_kept, time_kept))
    assert changes(sync(source, target)) == {"f": "copied"}
    assert target.files() == {"f": b"one"}


@pytest.mark.parametrize("between", ["left out", "failed", "failed checksum", "running"])
def test_a_sync_that_did_not_copy_an_edit_does_not_hide_it_from_the_next(rigs, between):
    source, target = places(rigs, "local>openssh")
    put(source, "f", b"one")
    sync(source, target)
    next_tick()

    async def edit_meanwhile(name, path, call, data):
        if name == "stat" and path.endswith("/new") and source.files()["f"] == b"one":
            next_tick()
            put(source, "f", b"two")
        return await call(data)

    if between == "running":
        put(source, "new")
        with wrapped(edit_meanwhile, target):
            assert changes(sync(source, target)) == {"new": "copied"}
    elif "failed" in between:
        put(source, "f", b"two")
        with wrapped(once("commit", raising("no_space")), target):
            rows = sync(source, target, on_error="report", checksum="checksum" in between)
        assert changes(rows) == {"f": "no_space"}
    else:
        put(source, "f", b"two")
        assert changes(sync(source, target, newer_than="1d")) == {}
    assert changes(sync(source, target)) == {"f": "copied"}


@routes("openssh>local local>openssh", "openssh>minio azurite>openssh pyftpdlib>openssh")
def test_an_edit_right_after_a_sync_is_found_although_times_are_whole_seconds(rigs, route):
    source, target = places(rigs, route)
    for data in (b"one", b"two", b"six"):
        put(source, "f", data, at=None)
        assert changes(sync(source, target)) == {"f": "copied"}
    assert target.files() == {"f": b"six"}


@routes("openssh>local local>openssh")
def test_an_edit_right_after_an_update_is_found_although_times_are_whole_seconds(rigs, route):
    source, target = places(rigs, route)
    for data in (b"one", b"two", b"six"):
        nbfileops.copy(put(source, "f", data, at=None), target.url, if_exists="update")
        assert target.files() == {"f": data}


@routes("local>local local>minio local>openssh openssh>local")
def test_the_fixed_time_of_a_reproducible_build_is_not_trusted(rigs, route):
    source, target = places(rigs, route)
    for release in "12":
        put(source, f"{release}/f", release.encode() * MEDIUM, at=499_162_500)  # As npm's.
    next_tick()
    for release in "12":
        nbfileops.sync(source.url + release, target.url)
        assert target.files() == {"f": release.encode() * MEDIUM}
    for _ in range(2):  # The first remembers what it has compared.
        with counting(target) as calls:
            assert changes(nbfileops.sync(source.url + "2", target.url)) == {}
    assert calls["open"] == 0


@routes("", "local>minio-ftp")
def test_an_edit_right_after_a_sync_is_found_on_a_target_that_keeps_no_times(rigs, route):
    source, target = places(rigs, route)
    put(source, "f", b"one")
    for _ in range(3):
        assert changes(sync(source, target)) == {"f": "copied"}
        put(target, "f", b"two", at=None)


@routes("local>local local>openssh openssh>local openssh>openssh")
def test_two_files_that_were_written_at_one_moment_are_compared(rigs, route):
    source, target = places(rigs, route)
    now = int(time.time())
    put(target, "f", b"old", at=now)
    put(source, "f", b"new", at=now if route != "openssh>local" else None)
    if route == "openssh>local":
        put(target, "f", b"old", at=None)
    assert changes(sync(source, target)) == {"f": "copied"}


def test_checksum_trusts_no_time(rigs):
    source, target = places(rigs, "openssh>local")
    fill(source, "f", "same")
    sync(source, target)
    put(source, "f", b"g")
    assert changes(sync(source, target)) == {}
    rows = nbfileops.copy(source.url, target.url, if_exists="update", checksum=True, dry_run=True)
    assert changes(rows) == {"f": "planned"}
    rows = sync(source, target, checksum=True)
    assert changes(rows) == {"f": "copied"}
    assert rows["verified"].tolist()[1] == "checksum"


@routes("minio>gcs", "gcs>azurite azurite>azurite")
def test_an_object_that_is_replaced_by_one_with_its_size_and_kept_time_is_found(rigs, route, local):
    source, target = places(rigs, route)
    for letter in (b"a", b"b"):
        nbfileops.copy(put(local, "f", letter * (9 << 20)), source.url, overwrite=True)
        assert changes(sync(source, target)) == {"f": "copied"}


def test_tags_count_for_nothing_in_an_account_that_distrusts_them(rigs):
    source, target = places(rigs, "local>minio")
    rig = target.rig
    nbfileops.add_account(rig.name, rig.url, **rig.settings, trust_checksums=False)
    for place in (source, target):
        fill(place, "f")
    with counting(target) as calls:
        assert changes(sync(source, target)) == {}
    assert calls["open"] == 1


def test_check_gives_the_rows_of_diff_and_raises_unless_all_are_the_same(rigs, capsys):
    source, target = places(rigs, "local>minio")
    fill(source, "same", "d/new", "edited", "grown")
    fill(target, "same", "old")
    put(target, "edited", b"EDITED")
    put(target, "grown", b"g")
    with refused(
        "differs", source, target, match="4 files of 5: d/new is only in the first"
    ) as caught:
        nbfileops.check(source.url, target.url)
    here, there = (nbfileops.browse(each.url, recursive=True) for each in (source, target))
    expected = here.files.diff(there, verify=True)
    assert expected["difference"].tolist() == ["missing", "different", "different", "extra", "same"]
    pd.testing.assert_frame_equal(caught.value.result, expected)
    capsys.readouterr()
    nbfileops.FileOps.instance().read_only = True
    pd.testing.assert_frame_equal(
        nbfileops.check(source.url, target.url, on_error="report"), expected
    )
    assert (
        "2 different; 1 only in the first; 1 only in the second; 1 same." in capsys.readouterr().out
    )
    job = nbfileops.check(source.url, target.url, include="s*", background=True)
    assert job.wait()["relative_path"].tolist() == ["same"]


def test_check_trusts_no_time_and_reads_nothing_in_a_dry_run(rigs):
    source, target = places(rigs, "local>local")
    put(source, "f", b"one")
    put(target, "f", b"two")
    with refused("differs"):
        nbfileops.check(source.url, target.url)
    with counting(source) as calls:
        rows = nbfileops.check(source.url, target.url, dry_run=True)
    assert (rows["difference"].tolist(), calls["open"]) == (["unknown"], 0)


def test_check_never_passes_what_it_could_not_list_or_read(rigs):
    source, target = places(rigs, "openssh>local")
    for place in (source, target):
        fill(place, "a", "b", "d/c")
    for call, ending, unknown in (("open", "/a", "a"), ("list_page", "/d/", "d")):
        with wrapped(once(call, raising("access_denied"), ending=ending), source):
            rows = nbfileops.check(source.url, target.url, on_error="report")
        others = rows[rows["difference"] != "same"]
        assert others[["name", "difference", "error"]].to_numpy().tolist() == [
            [unknown, "unknown", "access_denied"]
        ]
        with (
            wrapped(once(call, raising("access_denied"), ending=ending), source),
            refused("access_denied"),
        ):
            nbfileops.check(source.url, target.url)


@routes("local>local minio>minio")
def test_the_fixed_times_of_an_archives_members_are_not_trusted(rigs, route):
    source, target = places(rigs, route)
    for data, expected in ((b"one", {"f": "copied"}), (b"two", {"f": "copied"}), (b"two", {})):
        url = source.put("d.zip", zipped([(ZipInfo("f"), data)]))
        rows = nbfileops.sync(f"{url}/", target.url, delete=True, yes=True)
        assert (changes(rows), target.files()) == (expected, {"f": data})
    assert rows["verified"].tolist() == ["size"]  # It was not read again.
    assert nbfileops.check(f"{url}/", target.url)["difference"].tolist() == ["same"]
    with refused("read_only", source):
        nbfileops.sync(target.url, f"{url}/")
