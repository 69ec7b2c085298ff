"""How files travel: what is kept, what is checked, what it costs."""

import asyncio
import os
import random
from datetime import UTC, datetime

import pytest

import nbfileops
from nbfileops import browse, copy, delete, move
from nbfileops.core.files import whole_file
from nbfileops.core.operations.run import transfer
from tests.core.operations.helpers import everything, refused, statuses
from tests.stores.cloud.s3.support import Front
from tests.wrapping import counting, once, raising, wrapped

THEN = datetime(2020, 2, 3, 4, 5, 6, 789000, UTC)
both = pytest.mark.rigs("local", "moto")


def head(place, path):
    return place.rig.client.head_object(Bucket=place.rig.bucket, Key=place.folder + path)


def set_time(place, path, time):
    os.utime(place.url + path, (time.timestamp(),) * 2)


def test_verified_names_the_check_that_was_made(local, s3, rigs):
    sftp = rigs("openssh").place()
    here = local.put("a")
    for there, check in [
        (local.url + "b", "rename"),
        (s3.url + "c", "checksum"),
        (s3.url + "d", "server"),
        (local.url + "e", "checksum"),
        (sftp.url + "f", "size"),
        (s3.url + "g", "size"),
    ]:
        assert move(here, there)["verified"].tolist() == [check], there
        here = there


@pytest.mark.rigs("moto", "azurite", "gcs", "openssh")
def test_the_time_survives_a_round_trip(place, local):
    local.put("a")
    set_time(local, "a", THEN)
    move(local.url + "a", place.url)
    move(place.url + "a", place.url + "b")
    move(place.url + "b", local.url)
    assert abs(os.stat(local.url + "b").st_mtime - THEN.timestamp()) < 1


def test_type_and_metadata_are_kept_and_the_time_is_noted_as_rclone_does(s3, rigs, local):
    minio = rigs("minio").place()
    local.put("a.csv")
    set_time(local, "a.csv", THEN)
    copy(local.url + "a.csv", s3.url)
    found = head(s3, "a.csv")
    assert (found["ContentType"], found["Metadata"]) == ("text/csv", {"mtime": "1580702706.789000"})
    s3.rig.client.put_object(
        Bucket=s3.rig.bucket, Key=s3.folder + "b", ContentType="a/b", Metadata={"mtime": "1e999999"}
    )
    for place in (s3, minio):
        copy(s3.url + "b", place.url + "c")
        found = head(place, "c")
        assert (found["ContentType"], found["Metadata"]) == ("a/b", {"mtime": "1e999999"})
    assert copy(s3.url + "b", local.url)["status"].tolist() == ["copied"]


def test_markers_are_carried_but_not_invented(s3, local):
    s3.fill("d/marked/", "d/marked/a", "d/implied/b")
    local.fill("e/full/a", "e/empty/")
    move(s3.url + "d", s3.url + "t")
    move(local.url + "e", s3.url + "u")
    assert {key.removeprefix(s3.folder) for key in s3.rig.keys(s3.folder)} == {
        *("", "t/marked/", "t/marked/a", "t/implied/b", "u/full/a", "u/empty/")
    }


@pytest.mark.rigs("local", "moto", "openssh")
def test_update(place, local):
    for name in ("same", "touched", "edited", "theirs"):
        local.put(f"in/{name}", b"1111")
        set_time(local, f"in/{name}", THEN)
    copy(local.url + "in/", place.url)
    place.put("touched", b"1111")
    place.put("theirs", b"2222")
    local.put("in/edited", b"3333")
    rows = copy(local.url + "in/", place.url, if_exists="update", on_error="report")
    assert statuses(rows) == {
        "same": "skipped",
        "touched": "skipped",
        "edited": "copied",
        "theirs": "target_newer",
    }
    assert (place.files()["edited"], place.files()["theirs"]) == (b"3333", b"2222")


def test_a_move_trusts_no_size_and_time(local):
    for name, data in (("a", b"new"), ("b", b"old")):
        local.put(name, data)
        set_time(local, name, THEN)
    move(local.url + "a", local.url + "b", if_exists="update")
    assert local.files() == {"b": b"new"}


def test_a_target_that_changes_after_the_comparison_keeps_its_source(local, s3):
    local.fill("a", "b")
    s3.put("b", b"b")
    with wrapped(once("commit", lambda: s3.put("b", b"other"), ending="/a"), s3):
        rows = move(local.url, s3.url, if_exists="update", on_error="report", jobs=1)
    assert statuses(rows) == {"a": "moved", "b": "target_newer"}
    assert local.files() == {"b": b"b"}


def test_damaged_bytes_are_never_published(s3, local):
    s3.fill("a")

    async def flip(name, path, call, data):
        result = await call(data)
        return result.upper() if name == "chunk" and result else result

    with wrapped(flip, s3), refused("verification_failed", s3, local):
        move(s3.url + "a", local.url)


def test_a_file_that_arrives_during_a_move_stays(s3, local):
    s3.fill("d/a")
    with wrapped(once("open", lambda: s3.put("d/late")), s3):
        rows = move(s3.url + "d", local.url, on_error="report")
    assert statuses(rows) == {"d/": "folder_not_empty", "d/a": "moved"}
    assert set(s3.files()) == {"d/late"}


@both
def test_an_old_target_of_another_kind_survives_a_failed_overwrite(place, rigs):
    source = rigs("openssh").place()
    source.fill("d/sub/a", "d/sub/b", "file")
    place.fill("t", "empty/")
    with wrapped(once("open", raising("access_denied")), source), refused("access_denied", place):
        move(source.url + "d", place.url + "t", overwrite=True, jobs=1)
    with wrapped(once("commit", raising("no_space")), place), refused("no_space", place):
        move(source.url + "file", place.url + "empty", overwrite=True)
    with wrapped(once("open", raising("access_denied"), ending="/b"), source):
        move(source.url + "d", place.url + "t", overwrite=True, on_error="report")
    assert sorted(place.files().values()) == [b"d/sub/a", b"t"]


@both
@pytest.mark.parametrize("retries", [0, 3])
@pytest.mark.parametrize("count", [1, 3])
def test_a_delete_whose_reply_was_lost_is_reported_as_done(place, retries, count):
    place.fill(*map(str, range(count)))
    call = "remove_many" if count > 1 and place.rig.name == "moto" else "remove"
    with wrapped(once(call, raising("connection_failed", True), after=True), place):
        rows = delete(browse(place.url), yes=True, retries=retries)
    assert (set(rows["status"]), place.files()) == ({"deleted"}, {})


def test_a_versioned_bucket_says_so(s3, capsys):
    bucket, client = f"versioned-{s3.folder[:-1]}", s3.rig.client
    client.create_bucket(Bucket=bucket)
    client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    client.put_object(Bucket=bucket, Key="a", Body=b"a")
    nbfileops.add_account("versioned", f"s3://{bucket}", **s3.rig.settings)
    assert "versioned" in delete("versioned:a")["message"][0]
    assert "keeps the old versions" in capsys.readouterr().out


def test_a_target_beside_its_source_takes_the_same_account(s3):
    s3.fill("in/a")
    nbfileops.remove_account("moto")
    nbfileops.add_account("inbox", s3.url + "in/", **s3.rig.settings)
    assert move("inbox:a", s3.url + "done/")["target_account"].tolist() == ["inbox"]
    assert set(s3.files()) == {"done/a"}


def test_no_check_serves_an_account_that_may_not_list(s3, local):
    local.fill("a")
    denied = (403, {}, b"<Error><Code>AccessDenied</Code></Error>")
    with Front(s3.rig) as front:
        front.answer = lambda request: denied if request.method in ("GET", "HEAD") else None
        nbfileops.add_account(
            "moto", s3.rig.url, **s3.rig.settings | {"endpoint_url": front.endpoint}
        )
        with refused("access_denied", s3, match="--no-check"):
            copy(local.url + "a", s3.url)
        lost = once("commit", raising("connection_failed", True), after=True, ending="/a")
        with wrapped(lost, s3):
            move(local.url + "a", s3.url, no_check=True, overwrite=True)
    assert (local.files(), s3.files()) == ({}, {"a": b"a"})


def test_small_files_cost_one_request_each(s3, local):
    local.fill(*(f"up/{number % 3}/file number {number:04}" for number in range(30)))
    with counting(s3, local) as calls:
        copy(local.url + "up/", s3.url + "t/")
    assert +calls == {"list_page": 2, "stat": 3, "open": 30, "commit": 30}
    with counting(s3) as calls:
        rows = move(s3.url + "t/**", local.url + "down/", glob=True)
    assert +calls == {"list_page": 1, "open": 30, "remove_many": 1}
    assert len(rows) == 30


def test_each_folder_is_made_once(local):
    local.fill(*(f"d/{number % 3}/{number}" for number in range(30)))
    with counting(local) as calls:
        move(local.url + "d", local.url + "t")
    assert (calls["make_folder"], calls["rename"], calls["commit"]) == (3, 30, 0)


def test_a_large_target_is_not_listed_for_a_few_files(s3, local):
    s3.rig.put_many([f"{s3.folder}{number:04}" for number in range(2500)])
    local.fill("0", "5", "9", "0001")
    for names, pages in (("0", 0), (["0001", "5", "9"], 1)):
        with counting(s3) as calls:
            rows = copy([local.url + name for name in names], s3.url, if_exists="skip")
        assert calls["list_page"] == pages
    assert rows["status"].tolist() == ["skipped", "copied", "copied"]


def test_ranges_arrive_in_order_and_large_files_take_turns(s3, local, monkeypatch):
    monkeypatch.setattr(whole_file, "RANGE", 1000)
    monkeypatch.setattr(transfer, "MEMORY", 50_000)
    files = {str(number): random.Random(number).randbytes(20_500) for number in range(4)}
    for name, data in files.items():
        s3.put(name, data)
    under_way, most, cut = set(), 0, once("open", raising("connection_failed", True))

    async def watch(name, path, call, data):
        nonlocal most
        if name == "write":
            under_way.add(path)
            most = max(most, len(under_way))
            await asyncio.sleep(0.002)
        elif name == "commit":
            under_way.remove(path)
        return await (cut(name, path, call, data) if under_way else call(data))

    with wrapped(watch, s3, local):
        copy(s3.url, local.url)
    assert everything(local) == files
    assert most <= 2
