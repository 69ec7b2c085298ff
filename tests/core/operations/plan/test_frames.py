"""Frames as input. In each test, ignoring the rule would lose a file."""

import io
import os

import pandas as pd
import pytest

import nbfileops
from nbfileops import browse, copy, delete, move, rename
from tests.core.operations.helpers import everything, refused, statuses

pytestmark = pytest.mark.rigs("local", "moto")


def test_a_row_is_that_one_file_and_never_a_pattern(place):
    place.fill("f[1].csv", "f1.csv", "g*", "g1")
    delete(pd.DataFrame({"path": [place.url + "f[1].csv"]}), yes=True, glob=True)
    delete(pd.Series([place.url + "g*"]), yes=True, glob=True)
    assert set(place.files()) == {"f1.csv", "g1"}


def test_a_folder_row_is_the_bare_folder_unless_recursive(place):
    place.fill("d/keep", "empty/", "file")
    rows = browse(place.url)
    with refused("folder_not_empty", place, match="-r"):
        delete(rows, yes=True)
    with refused("folder_not_empty", place):
        move([place.url + "d"], place.url + "out/")
    assert statuses(delete(rows, yes=True, on_error="report")) == {
        "d/": "folder_not_empty",
        "empty/": "deleted",
        "file": "deleted",
    }
    assert set(place.files()) == {"d/keep"}
    delete(browse(place.url), yes=True, recursive=True)
    assert everything(place) == {}


def test_a_folder_row_goes_when_its_contents_are_rows_too(place):
    place.fill("d/a", "d/sub/b")
    rows = browse(place.url, recursive=True, type="any")
    assert set(move(rows, place.url + "out/")["status"]) == {"moved"}
    assert set(everything(place)) == {"out/", "out/d/", "out/d/a", "out/d/sub/", "out/d/sub/b"}


def test_a_file_row_never_becomes_the_folder_that_took_its_name(place):
    place.fill("x")
    rows = browse(place.url)
    place.remove("x")
    place.fill("x/keep")
    with refused("source_not_found", place):
        delete(rows, yes=True, recursive=True)


def test_blank_rows_and_empty_frames_name_nothing(place, monkeypatch, local):
    place.fill("keep")
    local.fill("keep")
    monkeypatch.chdir(local.url)
    blank = browse(place.url + "*.none", if_empty="row")
    for nothing in (blank, blank.iloc[:0], [], ["", None], pd.DataFrame()):
        for rows in (delete(nothing, yes=True, recursive=True), move(nothing, place.url + "out/")):
            assert rows.empty
            assert list(rows.columns[:4]) == ["path", "size", "etag", "status"]
    assert set(everything(place)) == set(everything(local)) == {"keep"}


@pytest.mark.parametrize("count", [1, 20])
def test_a_changed_file_is_refused_unless_allowed(place, count):
    place.fill(*(f"in/{number}" for number in range(count)))
    rows = browse(place.url + "in/")
    place.put("in/0", b"IN/0")  # Of the same size.
    with refused("source_changed", place, match="--allow-changed"):
        delete(rows, yes=True)
    with refused("source_changed", place):
        move(rows, place.url + "out/")
    with refused("source_changed", place):
        rename(rows.assign(target=rows["name"] + ".old"))
    result = delete(rows, yes=True, on_error="report")
    failed = result[result["status"] == "failed"]
    with refused("source_changed", place):
        delete(failed, yes=True)
    delete(failed, yes=True, allow_changed=True)
    assert place.files() == {}


def test_unfinished_rows_are_taken_only_by_the_same_verb(place):
    place.fill("in/a", "in/b", "out/b")
    source, target = place.url + "in/", place.url + "out/"
    planned = copy(source, target, dry_run=True)
    for rows in (planned, planned.assign(status="cancelled"), planned[["path", "status"]]):
        with refused("unfinished_row", place):
            delete(rows, yes=True)
    result = delete(copy(source, target, if_exists="skip"), yes=True, on_error="report")
    assert statuses(result) == {"a": "deleted", "b": "unfinished_row"}
    with refused("unfinished_row", place):
        delete(result, yes=True)  # The refusal's own row is no way around it.
    assert place.files() == {"in/b": b"in/b", "out/a": b"in/a", "out/b": b"out/b"}


def test_one_failed_copy_of_a_file_protects_it_from_its_other_rows(place):
    place.fill("d/a", "two/d/a")
    done = copy(place.url + "d", place.url + "one/")
    failed = copy(place.url + "d", place.url + "two/", on_error="report")
    delete(pd.concat([failed, done]), yes=True, recursive=True, on_error="report")
    assert "d/a" in place.files()


def test_a_copied_folder_row_does_not_stand_for_what_was_left_in_it(place):
    place.fill("d/a", "d/left.txt")
    copied = copy(place.url + "d", place.url + "t", exclude="*.txt")
    with refused("folder_not_empty", place, match="Not all"):
        delete(copied, yes=True, recursive=True)


def test_moved_and_deleted_rows_are_never_sources(place):
    place.fill("a", "b")
    rows = pd.concat([move(place.url + "a", place.url + "out/"), delete(place.url + "b")])
    place.fill("a", "b")
    assert delete(rows, yes=True, allow_changed=True).empty
    assert set(place.files()) == {"a", "b", "out/a"}


def test_repeated_rows_count_once_in_the_latest_version(place):
    place.put("a", b"first")
    old = browse(place.url).assign(detected=pd.Timestamp("2026-01-01", tz="UTC"))
    place.put("a", b"the second")
    new = browse(place.url).assign(detected=pd.Timestamp("2026-01-02", tz="UTC"))
    assert move(pd.concat([new, old, new]), place.url + "out/")["status"].tolist() == ["moved"]
    assert place.files() == {"out/a": b"the second"}


def test_all_rows_form_one_plan_and_the_name_stands_in_for_the_relative_path(place):
    place.fill("x/a", "y/a")
    rows = browse(place.url, recursive=True)
    with refused("collision", place):
        move(rows[["path"]], place.url + "out/", overwrite=True)
    move(rows, place.url + "out/")
    assert place.files() == {"out/x/a": b"x/a", "out/y/a": b"y/a"}


def test_a_target_column_is_exact_and_a_target_overrides_it(place, local, monkeypatch):
    place.fill("a", "b")
    monkeypatch.chdir(local.url)
    rows = browse(place.url)
    for bad in (None, "", "c", "sub/c"):
        with refused("bad_input", place, local):
            move(rows.assign(target=[place.url + "fine", bad]))
    with refused("bad_input", place, match="needs a target"):
        move(rows)
    copy(rows.assign(target="unused"), place.url + "over/")
    move(rows.assign(target=[place.url + "x/one", local.url + "two"]))
    assert place.files() == {"over/a": b"a", "over/b": b"b", "x/one": b"a"}
    assert local.files() == {"two": b"b"}


def test_a_file_is_not_moved_to_two_places(place):
    place.fill("a")
    rows = pd.DataFrame({"path": place.url + "a", "target": [place.url + "b", place.url + "c"]})
    with refused("collision", place):
        move(rows)
    copy(rows)
    assert set(place.files()) == {"a", "b", "c"}


def test_a_filter_column_names_a_folder_to_search(place):
    place.fill("in/a.tmp", "in/keep.csv", "other/b.log", "other/keep.tmp")
    rows = pd.DataFrame(
        {
            "path": [place.url + "in", place.url + "other/"],
            "filter": ["*.tmp", "*.log"],
            "status": ["mine", "too"],
        }
    )
    result = delete(rows, yes=True, pass_through=True)
    assert result["original_status"].tolist() == ["mine", "too"]
    assert set(place.files()) == {"in/keep.csv", "other/keep.tmp"}


def test_filters_and_excludes_hold_for_rows(place):
    place.fill("a.csv", "keep/b.csv", "c.txt")
    delete(browse(place.url, recursive=True), filter="**.csv", exclude="keep", yes=True)
    assert set(place.files()) == {"keep/b.csv", "c.txt"}


def test_a_relative_path_cannot_leave_the_target(place):
    place.fill("in/a", "victim")
    rows = browse(place.url + "in/").assign(relative_path="../victim")
    with refused("unsafe_name", place) as caught:
        move(rows, place.url + "out/", overwrite=True, sanitize=True)
    with refused("bad_input", place):
        move(caught.value.result, overwrite=True)


def test_a_dry_run_saved_as_csv_is_fed_back_as_it_was_planned(place, local):
    place.fill("d/007", "d/keep.tmp", "d/sub/b", "d/empty/")
    plan = move(place.url + "d", local.url + "t", exclude="*.tmp", dry_run=True)
    assert everything(local) == {}
    place.fill("d/sub/late")
    result = move(pd.read_csv(io.StringIO(plan.to_csv(index=False))))
    assert result["path"].tolist() == plan["path"].tolist()
    assert set(everything(local)) == {"t/", "t/007", "t/sub/", "t/sub/b", "t/empty/"}
    assert set(place.files()) == {"d/keep.tmp", "d/sub/late"}


def test_failed_rows_fed_back_finish_the_job(place):
    place.fill("d/a", "d/sub/b", "out/d/sub/b")
    result = move(place.url + "d", place.url + "out/", on_error="report")
    failed = result[result["status"] == "failed"]
    assert set(failed["relative_path"]) == {"d/", "d/sub/", "d/sub/b"}
    move(failed, overwrite=True)
    assert place.files() == {"out/d/a": b"d/a", "out/d/sub/b": b"d/sub/b"}
    assert "d/" not in place.folders()


def test_update_skips_a_row_whose_source_is_gone_only_if_its_target_matches(place, local):
    place.fill("d/a", "d/b", "d/c")
    plan = move(place.url + "d", local.url + "t", dry_run=True)
    move(plan)
    local.put("t/b", b"D/B")
    os.utime(local.url + "t/b", (1, 1))
    local.remove("t/c")
    assert statuses(move(plan, if_exists="update", on_error="report")) == {
        "d/": "skipped",
        "d/a": "skipped",
        "d/b": "source_not_found",
        "d/c": "source_not_found",
    }


def test_a_row_reaches_the_account_that_it_came_from(rigs):
    moto, minio = rigs("moto").place(), rigs("minio").place()
    minio.rig.client.create_bucket(Bucket=(bucket := f"both-{minio.folder[:-1]}"))
    moto.rig.client.create_bucket(Bucket=bucket)
    for place in (moto, minio):
        place.rig.client.put_object(Bucket=bucket, Key="a", Body=b"same")
        nbfileops.add_account(f"{place.rig.name}-too", f"s3://{bucket}", **place.rig.settings)
    delete(browse(f"s3://{bucket}/", account="minio-too"), yes=True)
    assert browse(f"s3://{bucket}/", account="moto-too")["name"].tolist() == ["a"]
    assert browse(f"s3://{bucket}/", account="minio-too").empty
