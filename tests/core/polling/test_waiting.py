"""Waiting for files: what comes back, when, and what is said."""

import os
import time
from dataclasses import replace

import pandas as pd
import pytest

import nbfileops
from nbfileops import FileOpsError, poll
from nbfileops.api.inputs.gather import make_resolver
from tests.core.polling.helpers import QUICK, before_each_look, changes, dated, follow, look, names


def test_returns_as_soon_as_there_are_files(local, monkeypatch):
    began = before_each_look(monkeypatch, None, None, lambda: local.fill("b.csv", "a.csv", "c.txt"))
    frame = poll(local.url + "*.csv", timeout=60, **QUICK)
    assert changes(frame) == [("a.csv", "new"), ("b.csv", "new")]
    assert len(began) == 3
    listed = nbfileops.browse(local.url + "*.csv")
    pd.testing.assert_frame_equal(
        frame.drop(columns="detected"), listed.assign(status=frame.status)
    )


def test_a_timeout_says_so_and_keeps_the_columns(local, capsys):
    empty = look(local.url, timeout=0.05)
    assert "Timed out" in capsys.readouterr().out
    assert look(local.url, if_empty="row").isna().all(axis=None)
    assert len(look(local.url, if_empty="row")) == 1
    with pytest.raises(TimeoutError, match="--if-empty"):
        look(local.url, if_empty="error")
    local.put("a")
    assert empty.empty
    assert empty.dtypes.equals(look(local.url).dtypes)


@pytest.mark.serial
def test_the_last_look_is_at_the_timeout(local, monkeypatch):
    before_each_look(monkeypatch, None, lambda: local.put("late"))
    assert names(look(local.url, interval="1h", timeout=1)) == ["late"]


def test_an_empty_input_gives_no_rows_at_once():
    assert poll([], timeout=-1).empty


def test_settling_is_the_default_only_where_files_grow(local, s3, monkeypatch):
    local.put("a"), s3.put("a")
    began = before_each_look(monkeypatch)
    assert names(poll(s3.url, timeout=0)) == ["a"]
    assert len(began) == 1
    assert names(poll(local.url, timeout=-1, interval="1h")) == ["a"]
    assert len(began) == 3
    assert began[2] - began[1] >= 2


def test_a_growing_storage_class_settles_on_a_store_of_whole_files(rigs, capsys):
    place = rigs("moto").place()
    place.put("block")
    rig = place.rig
    rig.client.put_object(Bucket=rig.bucket, Key=place.folder + "log", StorageClass="STANDARD_IA")
    store = make_resolver().resolve(place.url).store
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            store, "abilities", replace(store.abilities, growing_classes=("STANDARD_IA",))
        )
        assert names(poll(place.url)) == ["block"]
    assert "Held back 1 file: still changing." in capsys.readouterr().out


def test_a_single_look_waits_one_period_and_counts_what_it_held_back(local, monkeypatch, capsys):
    local.fill("whole", "growing")
    began = before_each_look(monkeypatch, None, lambda: local.put("growing", b"more and more"))
    assert names(look(local.url, settle=0.1)) == ["whole"]
    assert len(began) == 2
    assert "Held back 1 file: still changing." in capsys.readouterr().out


def test_an_upload_whose_time_is_set_back_is_reported_once(local, monkeypatch):
    frame = follow(
        monkeypatch,
        local.url,
        lambda: local.put("a", b""),
        lambda: local.put("a", b"whole"),
        lambda: dated(local.url + "a", 1000),
        *[None] * 3,
        settle=0.02,
        interval=0.03,
    )
    assert frame[["size", "modified"]].values.tolist() == [
        [5, pd.Timestamp(1000, unit="s", tz="UTC")]
    ]


def test_a_link_settles_by_its_file(local, monkeypatch, tmp_path, capsys):
    target = tmp_path / "target"
    for name, goal in {"link": target, "to-folder": tmp_path, "loop": local.url + "loop"}.items():
        os.symlink(goal, local.url + name)
    steps = [lambda size=size: target.write_bytes(b"x" * size) for size in (1, 2, 3)]
    before_each_look(monkeypatch, None, *steps)
    frame = poll(local.url, settle=0.02, interval=0.03, timeout=60)
    assert frame[["name", "type", "size"]].values.tolist() == [["link", "link", 3]]
    assert "Held back 1 file: behind a broken link." in capsys.readouterr().out


@pytest.mark.rigs("local", "moto")
def test_a_missing_folder_is_waited_for(place, monkeypatch, capsys):
    for location in ("later/", "later/*.csv", "later/a.csv"):
        with pytest.raises(FileNotFoundError) as caught:
            look(place.url + location)
        assert caught.value.code == "folder_not_found"
    assert look(place.url + "later/", on_error="report")["error"].tolist() == ["folder_not_found"]
    assert look(place.url + "a.csv").empty
    assert "There is no file or folder" in capsys.readouterr().out
    before_each_look(monkeypatch, None, None, lambda: place.put("later/a.csv"))
    assert names(look(place.url + "later/*.csv", timeout=60)) == ["a.csv"]
    assert capsys.readouterr().out.count("Waiting for it") == 1


def test_several_locations_give_each_file_once(local, s3):
    local.fill("a.csv", "b.txt"), s3.put("c.csv")
    frame = look(s3.url, local.url + "*.csv", local.url)
    assert frame["path"].tolist() == [local.url + "a.csv", local.url + "b.txt", s3.url + "c.csv"]
    assert frame["account"].fillna("").tolist() == ["", "", "moto"]


def test_a_frame_names_folders_and_files_and_is_passed_through(local):
    local.fill("x/a.csv", "x/b.txt", "y/f[1].csv", "y/f1.csv")
    given = pd.DataFrame(
        {
            "path": [local.url + "x", local.url + "y/f[1].csv", local.url + "y/late.csv"],
            "filter": ["*.csv", None, None],
            "vendor": ["ash", "birch", "cedar"],
        }
    )
    frame = look(given, pass_through=True)
    assert frame[["name", "vendor"]].values.tolist() == [["a.csv", "ash"], ["f[1].csv", "birch"]]


def test_min_files(local, monkeypatch, checkpoint, capsys):
    local.fill("a", "b")
    with pytest.raises(TimeoutError, match="Only 2 of 3") as caught:
        look(local.url, min_files=3, checkpoint=checkpoint, auto_commit=True)
    assert names(caught.value.result) == ["a", "b"]
    assert "Held back 2 files" in capsys.readouterr().out
    assert look(local.url, min_files=3, on_error="report")["error"].tolist() == ["timeout"]
    before_each_look(monkeypatch, None, None, lambda: local.put("c"))
    assert names(look(local.url, min_files=3, timeout=60, checkpoint=checkpoint)) == ["a", "b", "c"]


def test_the_limit_counts_only_settled_files(local, monkeypatch, capsys):
    local.fill("a", "b", "c", "d")
    before_each_look(monkeypatch, None, lambda: local.put("a", b"grown"))
    assert names(look(local.url, limit=2, settle=0.05)) == ["b", "c"]
    assert "Held back 2 files: 1 still changing, 1 beyond --limit." in capsys.readouterr().out


def test_ages_and_sizes(local):
    for name, age, size in (("old", 7200, 5), ("small", 0, 1), ("right", 60, 5), ("big", 0, 99)):
        dated(local.put(name, b"x" * size), time.time() - age)
    assert names(look(local.url, newer_than="1h", min_size=2, max_size=10)) == ["right"]
    assert names(look(local.url, older_than="1h")) == ["old"]


def test_a_mistake_is_an_error_at_once(local):
    for location, code in (
        (local.put("file") + "/", "not_a_folder"),
        (local.url + "[a", "bad_pattern"),
    ):
        with pytest.raises(FileOpsError) as caught:
            poll(location, timeout=-1)
        assert caught.value.code == code


async def _later(batch):
    raise AssertionError


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"interval": 0}, "longer than 0"),
        ({"timeout": "soon"}, "-1 for no end"),
        ({"timeout": -2}, "-1 for no end"),
        ({"events": "created"}, "new, modified and deleted"),
        ({"then": "process"}, r"\$name"),
        ({"then": _later}, "no async"),
        ({"done_file": "a/_SUCCESS"}, "file name"),
        ({"done_file": "{name}"}, "file name"),
        ({"done_file": "*.done"}, "file name"),
        ({"auto_commit": True}, "--checkpoint"),
        ({"every_time": True, "from_now": True}, "Drop one"),
        ({"every_time": True, "events": "new"}, "Drop one"),
        ({"depth": 0}, "--depth 1"),
    ],
)
def test_bad_options(local, options, words):
    with pytest.raises(ValueError, match=words):
        look(local.url, **options)


def test_the_magic_takes_every_kind_of_value(shell, local):
    local.fill("a.csv", "a.csv.done", "b.csv")
    batches = []
    frame = shell.run(
        f"%fpoll {local.url} --timeout -1 --interval 10ms --settle 0 --events new,deleted "
        "--done-file {name}.done --then $take",
        take=batches.append,
    )
    assert names(frame) == names(batches[0]) == ["a.csv"]


def test_a_wait_for_a_name_tells_of_its_lookalike(local, capsys):
    stored = local.put("e\u0301.csv")
    assert look(local.url + "\xe9.csv").empty
    assert "Unicode" in capsys.readouterr().out
    assert len(look(stored)) == 1
