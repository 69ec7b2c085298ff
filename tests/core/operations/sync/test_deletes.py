"""Files that look like extras, and are none."""

import os
from dataclasses import replace
from datetime import timedelta

import pytest

import nbfileops
from nbfileops.stores.entries import Entry, to_batch, to_entries
from tests.core.operations.helpers import refused
from tests.core.operations.sync.support import changes, fill, mirror, places, put, routes
from tests.wrapping import raising, wrapped

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


@pytest.mark.parametrize("options", [{"newer_than": "1d"}, {"include": "*_*"}, {"exclude": "a\tb"}])
def test_the_sanitized_copy_of_a_file_that_is_left_out_is_kept(rigs, options):
    source, target = places(rigs, "local>local")
    fill(source, "a\tb")
    put(source, "new_", at=None)
    for name in ("a_b", "old_"):
        put(target, name, at=None)
    rows = mirror(source, target, sanitize=True, **options)
    assert changes(rows) == {"new_": "copied", "old_": "deleted"}


def test_the_copy_in_another_letter_case_of_a_file_outside_the_bounds_is_kept(rigs):
    source, target = places(rigs, "local>samba")
    put(source, "Report", b"grown large")
    put(target, "report", b"small")
    assert changes(mirror(source, target, max_size=5)) == {}


@pytest.mark.parametrize("options", [{"exclude": "kept"}, {"max_size": 25}])
def test_an_object_that_is_left_out_keeps_its_envelope(rigs, options):
    source, target = places(rigs, "local>minio")
    fill(source, "f")
    fill(target, "f", "old", "old.instruction", "kept.instruction")
    put(target, "kept", b"k" * 99)
    assert changes(mirror(source, target, **options)).keys() == {"old", "old.instruction"}


@pytest.mark.parametrize("below", ["", "/f"])
@routes("local>local", "local>minio")
def test_a_new_name_and_its_unicode_twin_stay_apart(rigs, route, below):
    source, target = places(rigs, route)
    for name in (COMPOSED, DECOMPOSED):
        fill(source, name + below)
        assert changes(mirror(source, target)) == {name + below: "copied"}
    assert target.files() == source.files()
    source.remove(COMPOSED + below)
    mirror(source, target)
    assert target.files() == source.files()


@pytest.mark.rigs("openssh")
def test_a_source_inside_the_target_is_found_although_filters_hide_the_repetition(place):
    fill(place, "in/a.csv", "in/in/b.csv")
    with refused("inside_source", place):
        disk = place.rig.disk / place.folder
        nbfileops.sync(f"{place.url}in/", disk, include="in/*.csv", delete=True, yes=True)


@pytest.mark.rigs("openssh")
def test_a_source_inside_the_target_is_found_although_it_holds_mostly_links(place):
    fill(place, "t/in/a")
    disk = place.rig.disk / place.folder
    os.symlink("t/in", disk / "alias")
    for name in "bc":
        os.symlink("a", disk / "t/in" / name)
    with refused("inside_source", place):
        nbfileops.sync(f"{place.url}alias/", disk / "t", delete=True, yes=True)


@routes("local>local local>minio")
def test_a_folder_with_a_file_that_is_left_out_does_not_become_a_file(rigs, route):
    source, target = places(rigs, route)
    fill(source, "x")
    fill(target, "x/keep.log", "x/y")
    with refused("target_exists", target, match="keep.log, which is not synced"):
        mirror(source, target, exclude="*.log")


def test_a_folder_of_included_files_becomes_a_file(rigs):
    source, target = places(rigs, "local>local")
    fill(source, "out.csv")
    fill(target, "out.csv/day=1/part-0.csv")
    mirror(source, target, include="*.csv")
    assert target.files() == source.files()


@pytest.mark.parametrize("side", [0, 1])
def test_backups_in_either_folder_are_found_under_another_name(rigs, side):
    both = source, target = places(rigs, "openssh>openssh")
    fill(source, "f")
    fill(both[side], "old/earlier")
    disk = both[side].rig.disk / both[side].folder
    with refused("inside_source", source, target, match="--exclude '/old/'"):
        mirror(source, target, backup_dir=f"{disk}/old/")
    assert changes(mirror(source, target, backup_dir=f"{disk}/old/", exclude="/old/")) == {
        "f": "copied"
    }


@pytest.mark.rigs("openssh")
@pytest.mark.parametrize(
    ("files", "options"),
    [
        ("in/a.csv in/in/b.csv", {"include": "in/*.csv"}),
        ("in/a.csv in/deep/b.csv in/deep/c.txt", {"include": ["in/deep/*", "*/c.txt"], "depth": 3}),
        ("in/a.csv in/b.txt", {"exclude": "/a.csv", "include": ["in/*.csv", "/b.txt"]}),
        ("in/a in/b in/c in/empty/", {"exclude": ["/a", "/b", "/empty/", "in/c"]}),
    ],
)
def test_a_source_inside_the_target_is_found_under_an_alias_and_any_filter(place, files, options):
    fill(place, *(f"t/{name}" for name in files.split()), "t/in/z")
    disk = place.rig.disk / place.folder
    os.symlink("t/in", disk / "alias")
    with refused("inside_source", place):
        nbfileops.sync(f"{place.url}alias/", disk / "t", delete=True, yes=True, **options)


@pytest.mark.rigs("openssh")
@pytest.mark.parametrize("options", [{"include": "/*.csv"}, {"depth": 1}, {"exclude": "/in/"}])
def test_a_target_inside_the_source_is_found_under_an_alias_and_any_filter(place, options):
    fill(place, "s/a.csv", "s/in/b.csv")
    disk = place.rig.disk / place.folder
    os.symlink("s/in", disk / "alias")
    with refused("inside_source", place):
        nbfileops.sync(disk / "s", f"{place.url}alias/", delete=True, yes=True, **options)


@pytest.mark.rigs("openssh")
@pytest.mark.parametrize("options", [{}, {"include": "/in/*"}])
def test_a_source_inside_the_target_is_not_replaced_by_its_own_files(place, options):
    fill(place, "t/in/a", "t/in/in/a")
    disk = place.rig.disk / place.folder
    os.symlink("t/in", disk / "alias")
    with refused("inside_source", place):
        nbfileops.sync(f"{place.url}alias/", disk / "t", **options)


@routes("local>minio minio>local openssh>local")
def test_an_extra_that_only_looks_like_a_file_of_the_source_is_deleted(rigs, route):
    source, target = places(rigs, route)
    for place, name in ((source, "a"), (source, "d/b"), (target, "d/a"), (target, "b")):
        put(place, name, b"alike")
    rows = mirror(source, target, exclude="/a")
    assert changes(rows) == {"d/b": "copied", "d/a": "deleted", "b": "deleted"}
    assert target.files().keys() == {"d/b"}


@pytest.mark.rigs("openssh")
@pytest.mark.parametrize("copies", [0, 5])
@pytest.mark.parametrize("options", [{}, {"exclude": "sub"}, {"include": ["a", "mount/**"]}])
@pytest.mark.parametrize("namesakes", [[], ["s/mount/d/"]])
def test_a_folder_of_the_source_that_is_mounted_in_the_target_is_not_emptied(
    place, options, copies, namesakes
):
    fill(place, "s/a", "t/a", *namesakes)
    for folder in ("s/sub/d", "t/old", *(f"s/{n}" for n in range(copies))):
        put(place, f"{folder}/b", b"alike")
    disk = place.rig.disk / place.folder
    os.symlink("../s/sub", disk / "t/mount")

    async def as_a_mount(name, path, call, data):
        """A link that is listed as a folder stands in for it, since mounting takes privileges."""
        found = await call(data)
        if name != "list_page":
            return found
        entries = [
            Entry(f"{entry.path}/", type="folder") if entry.type == "link" else entry
            for entry in to_entries(found.entries)
        ]
        shift = timedelta(hours=3)  # As on a server that lists local times.
        entries = [replace(e, modified=e.modified and e.modified + shift) for e in entries]
        return replace(found, entries=to_batch(entries))

    one_folder = "t/mount/d/ and .*s/sub/d/ are one folder"
    with wrapped(as_a_mount, place), refused("inside_source", match=one_folder):
        nbfileops.sync(disk / "s", f"{place.url}t/", delete=True, yes=True, **options)
    assert (disk / "s/sub/d/b").exists()
    assert not [*disk.rglob("*nbfileops*")]


@pytest.mark.rigs("openssh")
@pytest.mark.parametrize("upload", ["staged", "direct"])
def test_extras_with_many_look_alikes_need_no_right_beyond_their_deletes(place, local, upload):
    nbfileops.add_account(place.rig.name, place.url, **place.rig.settings, upload=upload)
    for day in range(6):
        put(local, f"day={day}/_SUCCESS", b"")
        put(place, f"old={day}/_SUCCESS", b"")

    async def refusing(name, path, call, data):
        if name in ("commit", "make_folder", "remove") and (
            local.folder in path or "old=0" in path
        ):
            raising("access_denied")()
        return await call(data)

    with wrapped(refusing, place, local):
        rows = mirror(local, place, on_error="report")
    assert changes(rows)["old=0/_SUCCESS"] == "access_denied"
    assert place.files().keys() == {"old=0/_SUCCESS", *local.files()}


def test_what_the_filters_leave_out_does_not_count_as_rows(rigs, monkeypatch):
    source, target = places(rigs, "local>local")
    fill(source, "a", *(f"big/{number}" for number in range(20)))
    fill(target, "a", "old/x")
    monkeypatch.setattr(nbfileops.FileOps.instance(), "max_rows", 10)
    assert changes(mirror(source, target, exclude="big")) == {"old/x": "deleted"}
