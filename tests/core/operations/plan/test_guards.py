"""What a plan refuses or finds out before anything changes."""

from dataclasses import replace

import pandas as pd
import pytest

from nbfileops import add_account, browse, copy, delete, mkdir, move, rename
from tests.core.operations.helpers import refused, statuses
from tests.wrapping import wrapped

some = pytest.mark.rigs("local", "moto")


@some
@pytest.mark.parametrize(
    "line",
    [
        "rename ${url}in/*.csv *.txt",
        "copy ${url}in/a.csv ${url}arch/{stem}.csv",
        "move ${url}in/a.csv ${url}arch/*/",
        "download ${url}in/a.csv out?/",
        "mkdir ${url}dt={01..03}",
        "mkdir ${url}x[12]/y",
    ],
)
def test_a_pattern_in_a_target_is_refused(shell, place, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    place.fill("in/a.csv")
    with refused("bad_pattern", place, match="--literal"):
        shell.run(f"%fop {line}", url=place.url)
    assert not list(tmp_path.iterdir())


@some
def test_a_target_with_special_characters_can_be_a_name(shell, place):
    place.fill("a", "data[old]/z")
    shell.run("%fop copy ${url}a ${url}{b} --literal", url=place.url)
    shell.run("%fop copy ${url}a ${url}$name", url=place.url, name="[c]")
    shell.run("%fop copy ${url}a ${url}data[old]/", url=place.url)
    copy(place.url + "a", place.url + "*")
    assert set(place.files()) == {"a", "{b}", "[c]", "*", "data[old]/a", "data[old]/z"}


@some
@pytest.mark.parametrize(
    ("braces", "found"),
    [("{01..03}", "01 02 03"), ("{3..1}", "2"), ("{00..10..2}", "02 10"), ("{a..c}", "b")],
)
def test_a_range_in_braces(place, braces, found):
    place.fill(*(f"dt={value}/x" for value in ("01", "02", "03", "10", "2", "b")))
    rows = browse(f"{place.url}dt={braces}/*")
    assert list(rows["relative_path"]) == [f"dt={value}/x" for value in found.split()]


@pytest.mark.parametrize("braces", ["{1..999999999999}", "{2026-01-01..2026-01-03}", "{a..9}"])
def test_a_range_that_cannot_be_applied_is_refused(local, braces):
    with refused("bad_pattern", match="range"):
        browse(local.url + braces)


@pytest.mark.parametrize(
    "command",
    [
        lambda a, t: mkdir(t, exclude="t"),
        lambda a, t: mkdir(t, limit=1),
        lambda a, t: mkdir(t, glob=True),
        lambda a, t: copy(a, t, pass_through=True),
        lambda a, t: browse(a, pass_through=True),
        lambda a, t: copy(a, t, anon=True),
        lambda a, t: copy(a, t, decrypt_key=a),
        lambda a, t: delete(a, ignore_case=True),
        lambda a, t: rename(a, "b", target_account="other"),
        lambda a, t: delete(pd.DataFrame({"path": [a[:-1]], "filter": "*"}), filter="b", yes=True),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(local, command):
    source = local.put("a", bytes(32))
    with refused("bad_option", local):
        command(source, local.url + "t")


def test_sanitize_applies_to_exact_targets(local):
    source = local.put("a\tb")
    copy(source, local.url + "c\td", sanitize=True)
    copy(pd.DataFrame({"path": [source], "target": [local.url + "t/"]}), sanitize=True)
    assert set(local.files()) == {"a\tb", "c_d", "t/a_b"}


def test_if_empty_ignore_covers_a_missing_source(place):
    for path in ("gone/", "gone/**", "gone", "gone/a"):
        url, options = place.url + path, {"if_empty": "ignore", "glob": True}
        assert delete(url, yes=True, **options).empty
        assert move(url, place.url + "t/", **options).empty
        assert browse(url, if_empty="ignore").empty
        with pytest.raises(FileNotFoundError):
            browse(url)
    rows = copy([place.put("a"), place.url + "b"], place.url + "t/", if_empty="ignore")
    assert statuses(rows) == {"a": "copied"}


def test_if_empty_error_covers_a_folder_with_no_match(local):
    local.fill("d/a")
    with refused("source_not_found", local):
        copy(local.url + "d/", local.url + "t/", filter="b", if_empty="error")


def test_a_plan_knows_which_objects_are_archived(s3, local):
    client, (bucket, _, folder) = s3.rig.client, s3.url.removeprefix("s3://").partition("/")
    classes = {"deep": "DEEP_ARCHIVE", "back": "GLACIER", "instant": "GLACIER_IR"}
    for name, kind in classes.items():
        client.put_object(Bucket=bucket, Key=folder + name, Body=b"x", StorageClass=kind)
    client.restore_object(Bucket=bucket, Key=folder + "back", RestoreRequest={"Days": 1})
    s3.put("_SUCCESS")
    assert statuses(copy(s3.url, local.url, dry_run=True)) == {
        "deep": "archived",
        "_SUCCESS": "folder_incomplete",
        "back": "planned",
        "instant": "planned",
    }
    assert statuses(delete(s3.url + "deep", dry_run=True)) == {"deep": "planned"}


@pytest.mark.rigs("azurite")
def test_a_plan_knows_the_archive_tier(place, local):
    place.fill("cold", "hot")
    place.rig.container.get_blob_client(place.folder + "cold").set_standard_blob_tier("Archive")
    rows = copy(place.url, local.url, dry_run=True)
    assert statuses(rows) == {"cold": "archived", "hot": "planned"}


def test_a_read_only_folder_is_guarded_behind_a_link(local, tmp_path):
    source = local.put("kept/a")
    (tmp_path / "link").symlink_to(local.url + "kept")
    add_account("kept", tmp_path / "link", read_only=True)
    with refused("read_only", local):
        delete(source)


@pytest.mark.rigs("samba")
def test_a_read_only_folder_is_guarded_in_any_case_on_a_share(place):
    place.fill("d/kept/a")
    add_account("kept", place.url + "d/KEPT", read_only=True, **place.rig.settings)
    with refused("read_only", place):
        delete(place.url + "d", yes=True)


async def cut_listings(name, path, call, data):
    answer = await call(data)
    return replace(answer, entries=answer.entries[:0]) if name == "list_page" else answer


@pytest.mark.rigs("local", "pyftpdlib")
def test_a_row_that_a_cut_listing_lacks_is_not_gone(place, local):
    place.fill("a", "b", "c")
    rows = browse(place.url)
    with wrapped(cut_listings, place):
        assert set(move(rows, local.url, if_exists="update")["status"]) == {"moved"}
    assert set(local.files()) == {"a", "b", "c"}


@pytest.mark.rigs("pyftpdlib")
def test_a_cut_listing_does_not_hide_that_two_folders_are_one(place):
    place.fill("a", "b", "c")
    rows = browse(f"{place.rig.disk}/{place.folder}")
    with wrapped(cut_listings, place), refused("same_file", place):
        move(rows, place.url, overwrite=True)


@some
def test_a_frame_of_nested_folders_is_listed_once(place):
    levels = 400 if place.rig.name == "local" else 20  # On S3, each folder costs a request.
    place.fill(*("d/" * depth + "f" for depth in range(1, levels + 1)))
    rows, listed = browse(place.url, recursive=True, type="any"), []

    async def count(name, path, call, data):
        answer = await call(data)
        listed.append(answer.entries.num_rows if name == "list_page" else 0)
        return answer

    with wrapped(count, place):
        assert len(delete(rows, recursive=True, yes=True)) == 2 * levels
    assert sum(listed) <= 3 * 2 * levels
    assert not place.files()
