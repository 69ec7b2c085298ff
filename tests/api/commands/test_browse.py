import io
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import nbfileops
from nbfileops import FileOps, FileOpsError, browse

both = pytest.mark.rigs("local", "moto")


def relative(*locations, **options):
    return list(browse(*locations, **options)["relative_path"])


@pytest.mark.rigs("local", "moto", "minio")
def test_prefix_and_delimiter(place):
    place.fill("foo/bar/ban", "foo/bar/bash", "foo/bar/baz", "foo/batbat/baz", "foo/boo", "other")
    assert len(relative(place.url, prefix="foo/")) == 5
    assert relative(place.url, prefix="foo/", delimiter="/") == ["foo/boo"]
    assert relative(place.url, prefix="foo/ba", delimiter="ba") == []
    assert relative(place.url, prefix="foo/", delimiter="r/") == ["foo/batbat/baz", "foo/boo"]
    assert relative(place.url, prefix="foo/b", filter="**z") == ["foo/bar/baz", "foo/batbat/baz"]


@both
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"filter": "*.csv"}, ["a.csv"]),
        ({"filter": "*.csv", "ignore_case": True}, ["B.CSV", "a.csv"]),
        ({"filter": "*/*.csv"}, ["sub/c.csv", "tmp/e.csv"]),
        ({"filter": ["c.*", "d.*"], "recursive": True}, ["sub/c.csv", "sub/tmp/d.csv"]),
        ({"filter": "sub/*.csv", "recursive": True}, ["sub/c.csv"]),
        ({"filter": "**.csv", "exclude": "tmp"}, ["a.csv", "sub/c.csv"]),
        ({"filter": "**.csv", "exclude": "tmp/"}, ["a.csv", "sub/c.csv"]),
        ({"filter": "**.csv", "exclude": "sub/tmp"}, ["a.csv", "sub/c.csv", "tmp/e.csv"]),
        ({"depth": 2}, ["B.CSV", "a.csv", "sub/c.csv", "tmp/e.csv"]),
        ({"recursive": True, "min_size": 6, "max_size": "9B"}, ["sub/c.csv", "tmp/e.csv"]),
        ({"type": "folder"}, ["sub/", "tmp/"]),
    ],
)
def test_selection(place, options, expected):
    place.fill("a.csv", "B.CSV", "sub/c.csv", "sub/tmp/d.csv", "tmp/e.csv")
    assert relative(place.url, **options) == expected


@both
def test_a_pattern_that_ends_in_a_slash_gives_folders(place):
    place.fill("dt=1/a", "dt=2/x/b", "dt=3")
    assert relative(f"{place.url}dt=*/") == ["dt=1/", "dt=2/"]
    assert relative(f"{place.url}dt=*/", recursive=True) == ["dt=1/a", "dt=2/x/b"]


@both
def test_special_characters_that_spell_a_name(place):
    place.fill("data[old]/x.csv", "datao/y.csv", "what?/z", "open[.csv")
    assert relative(f"{place.url}data[old]/") == ["x.csv", "datao/"]
    assert relative(f"{place.url}data[old]/*.csv") == ["x.csv", "datao/y.csv"]
    assert relative(f"{place.url}what?") == ["z"]
    assert relative(f"{place.url}open[.csv") == ["open[.csv"]
    with pytest.raises(ValueError, match="never closed"):
        browse(f"{place.url}other[.csv", on_error="report")


def test_special_characters_in_the_working_folder_are_no_pattern(local, monkeypatch):
    local.fill("w[1]/a.csv", "w1/b.csv")
    monkeypatch.chdir(f"{local.url}w[1]")
    assert relative("*.csv") == relative("./*.csv") == relative("sldb:///*.csv") == ["a.csv"]
    assert relative(Path("../w[1]")) == ["a.csv"]


def test_markers_tell_real_folders_from_virtual_ones(s3):
    s3.fill("marked/", "marked/x", "implied/x", "both", "both/x")
    for options in ({}, {"recursive": True}):
        frame = browse(s3.url, type="folder", **options)
        assert dict(zip(frame["name"], frame["status"], strict=True)) == {
            "marked": "exists",
            "implied": "virtual",
            "both": "virtual",
        }
    assert list(browse(f"{s3.url}both")["path"]) == [f"{s3.url}both", f"{s3.url}both/x"]


def test_times_are_utc_wherever_the_machine_is(local, monkeypatch):
    noon = datetime(2026, 6, 1, 12, tzinfo=UTC)
    for name, moment in {"noon": noon, "recent": datetime.now(UTC) - timedelta(hours=2)}.items():
        os.utime(local.put(name), (moment.timestamp(),) * 2)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        assert browse(f"{local.url}no*")["modified"][0] == noon
        assert relative(f"{local.url}*", older_than="2026-06-01T12:01") == ["noon"]
        assert relative(f"{local.url}*", older_than="2026-06-01T12:01+01:00") == []
        assert relative(f"{local.url}*", newer_than="3h", older_than="90min") == ["recent"]
    time.tzset()
    assert list(browse(local.url)["modified"] < "2026-06-02") == [True, False]


def test_an_unknown_time_never_matches(s3):
    s3.fill("implied/x")
    assert relative(s3.url, newer_than="1d") == relative(s3.url, older_than="1d") == []


def test_links_are_listed_and_not_followed(local):
    local.fill("real/x")
    os.symlink("real", f"{local.url}link")
    os.symlink("nowhere", f"{local.url}broken")
    os.mkfifo(f"{local.url}pipe")
    frame = browse(local.url, recursive=True)
    assert list(zip(frame["relative_path"], frame["type"], strict=True)) == [
        ("broken", "link"),
        ("link", "link"),
        ("real/x", "file"),
    ]
    assert browse(frame).equals(frame)
    assert relative(f"{local.url}*/x") == ["real/x"]
    assert relative(f"{local.url}link") == ["x"]


def test_a_name_that_is_not_utf8_is_reported_unless_it_cannot_match(local):
    local.put("good.csv")
    Path(os.fsdecode(local.url.encode() + b"caf\xe9.txt")).touch()
    assert relative(f"{local.url}*.csv") == relative(local.url, exclude="caf*") == ["good.csv"]
    assert list(browse(local.url, on_error="report")["status"]) == ["failed", "exists"]
    with pytest.raises(FileOpsError, match="not UTF-8"):
        browse(local.url)


def test_if_empty(local):
    blank = browse(local.url, if_empty="row")
    assert len(blank) == 1
    assert blank.isna().all(axis=None)
    assert blank.dtypes.equals(browse(local.url).dtypes)
    assert browse(blank).empty
    with pytest.raises(FileNotFoundError, match="no matches"):
        browse(local.url, if_empty="error")


def test_on_error(local, capsys):
    local.fill("a", "b")
    locations = (local.url, f"{local.url}missing/")
    assert list(browse(*locations, on_error="report", limit=1)["status"]) == ["exists", "failed"]
    assert list(browse(*locations, on_error="discard")["name"]) == ["a", "b"]
    assert "Dropped 1 failed row" in capsys.readouterr().out
    assert len(nbfileops.last_result()) == 3
    with pytest.raises(FileNotFoundError) as caught:
        browse(*locations)
    assert caught.value.result is nbfileops.last_result()


def test_overlapping_locations_give_each_file_once_in_order(local):
    local.fill("a.csv", "b.csv")
    assert relative(f"{local.url}b*", local.url, [f"{local.url}a.csv"]) == ["a.csv", "b.csv"]


def test_frames_lists_and_series_are_never_patterns(local):
    local.fill("f[1].csv", "f1.csv")
    path = f"{local.url}f[1].csv"
    frame = pd.DataFrame({"path": [path, None, path]})
    for given in (frame, frame["path"], frame.iloc[0], [path, ""], Path(path)):
        assert relative(given) == ["f[1].csv"]
    assert browse([]).empty
    assert browse(pd.DataFrame()).empty
    with pytest.raises(ValueError, match="column named path"):
        browse(frame.rename(columns={"path": "Path"}))
    with pytest.raises(ValueError, match="not None"):
        browse(None)


def test_filter_column_and_pass_through(local):
    local.fill("a/1.csv", "a/2.txt", "b/3.txt")
    given = pd.DataFrame(
        {"path": [f"{local.url}{name}" for name in "abb"], "filter": ["*.csv", "*.txt", "*.no"]}
    ).assign(name=["first", "second", "third"], batch=[1, 2, 3])
    frame = browse(given, pass_through=True, if_empty="row")
    assert list(frame["name"].fillna("")) == ["1.csv", "3.txt", ""]
    assert list(frame["original_name"]) == ["first", "second", "third"]
    assert list(frame["batch"]) == [1, 2, 3]


@pytest.mark.rigs("minio")
def test_two_accounts_with_one_bucket_name_never_mix(place, rigs):
    moto, bucket = rigs("moto"), place.url.split("/")[2]
    moto.client.create_bucket(Bucket=bucket)
    moto.client.put_object(Bucket=bucket, Key=f"{place.folder}f", Body=b"from the other endpoint")
    place.put("f")
    nbfileops.add_account("twin", place.rig.url, **moto.settings)
    with pytest.raises(FileOpsError, match="minio and twin"):
        browse(place.url)

    frame = pd.concat([browse(f"minio:{place.folder}"), browse(place.url, account="twin")])
    saved = pd.read_csv(io.StringIO(frame.to_csv()))
    for given in (frame, saved):
        again = browse(given)
        assert dict(zip(again["account"], again["size"], strict=True)) == {"minio": 1, "twin": 23}
    assert list(browse(saved[saved["size"] > 1])["account"]) == ["twin"]
    with pytest.raises(FileOpsError, match="came from the account minio"):
        browse(frame, account="twin")


def test_acl(s3, local):
    s3.fill("open", "closed")
    bucket = s3.url.split("/")[2]
    s3.rig.client.put_object_acl(Bucket=bucket, Key=f"{s3.folder}open", ACL="public-read")
    frame = browse(s3.url, acl=True)
    assert list(frame["public"]) == [False, True]
    assert frame["owner"].notna().all()
    with pytest.raises(FileOpsError, match="Leave out --acl"):
        browse(local.url, acl=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recursiv": True}, "Did you mean recursive"),
        ({"newer_than": "90"}, "clear unit"),
        ({"newer_than": "6m"}, "clear unit"),
        ({"newer_than": 90}, "clear unit"),
        ({"older_than": pd.NaT}, "takes a time"),
        ({"older_than": "01/02/2026"}, "takes a time"),
        ({"min_size": "1,5MB"}, "10MB"),
        ({"min_size": -1}, "10MB"),
        ({"limit": 0}, "from 1 up"),
        ({"depth": 0}, "One level"),
        ({"recursive": "no"}, "True or False"),
        ({"retry_interval": "soon"}, "500ms"),
        ({"type": "dir"}, "file, folder or any"),
        ({"filter": ""}, "pattern"),
        ({"exclude": "[a"}, "never closed"),
        ({"account": "nobody"}, "no account named"),
    ],
)
def test_bad_options(local, options, message):
    with pytest.raises(ValueError, match=message):
        browse(local.url, **options)


def test_settings_are_the_defaults(local):
    FileOps.instance().on_error = "report"
    assert list(browse(f"{local.url}no/")["status"]) == ["failed"]
    FileOps.instance().retry_interval = "soon"
    with pytest.raises(ValueError, match=r"FileOps\.retry_interval"):
        browse(local.url)


def test_the_project_store_lies_under_any_location(s3):
    s3.fill("in/a")
    FileOps.instance().project_root = s3.url
    assert list(browse("sldb:///in/*")["path"]) == [f"{s3.url}in/a"]
    with pytest.raises(ValueError, match="project_root"):
        browse("sldb:///../x")


def test_a_result_is_a_plain_frame_that_can_be_edited(local):
    local.fill("a", "b")
    frame = browse(local.url)
    assert type(frame) is pd.DataFrame
    frame.loc[0, ["status", "size", "error", "modified"]] = ["mine", 7, "x", frame["modified"][1]]
    assert list(frame["status"]) == ["mine", "exists"]
    assert list(frame["error"] != "x") == [False, True]
    assert frame["message"].isna().all()
