"""Changes from look to look."""

import os
import time

import pytest

import nbfileops
from tests.core.polling.helpers import QUICK, changes, dated, follow, look, names

ALL = "new,modified,deleted"


def test_files_are_told_apart_by_identity_not_by_time(local, monkeypatch):
    def arrive(name, data, seconds):
        def step():
            dated(local.put(name, data), seconds)

        return step

    frame = follow(
        monkeypatch,
        local.url,
        arrive("b", b"1", 5000),
        arrive("a", b"1", 5000),
        arrive("late", b"1", 10),
        arrive("a", b"2", 4000),
        arrive("b", b"22", 5000),
    )
    assert changes(frame) == [
        *[("b", "new"), ("a", "new"), ("late", "new")],
        *[("a", "modified"), ("b", "modified")],
    ]


def test_an_overwrite_of_the_same_size_shows_by_its_etag(s3, monkeypatch):
    frame = follow(monkeypatch, s3.url, lambda: s3.put("a", b"1"), lambda: s3.put("a", b"2"))
    assert changes(frame) == [("a", "new"), ("a", "modified")]


@pytest.mark.serial
def test_follow_returns_all_that_was_seen_at_the_timeout(local):
    local.put("1")

    def next_one(batch):
        if batch["name"][0] == "1":
            local.put("2")

    frame = look(local.url, follow=True, timeout=2, then=next_one)
    assert names(frame) == ["1", "2"]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (None, ["new", "modified", "new"]),
        ("new", ["new", "new"]),
        ("modified", ["modified"]),
        (["deleted"], ["deleted"]),
        (ALL, ["new", "modified", "deleted", "new"]),
    ],
)
def test_events(local, monkeypatch, events, expected):
    steps = [lambda: local.put("a"), lambda: local.put("a", b"22"), lambda: local.remove("a")]
    frame = follow(monkeypatch, local.url, *steps, lambda: local.put("a"), events=events)
    assert frame["status"].tolist() == expected


def test_every_time(local, monkeypatch):
    frame = follow(
        monkeypatch, local.url, lambda: local.put("b"), lambda: local.put("a"), every_time=True
    )
    assert changes(frame)[:5] == [
        *[("b", "new"), ("a", "new"), ("b", "unchanged")],
        *[("a", "unchanged"), ("b", "unchanged")],
    ]


def test_a_limit_makes_batches_and_loses_nothing(local, monkeypatch):
    local.fill(*"abcde")
    batches = []
    follow(monkeypatch, local.url, None, None, limit=2, then=lambda b: batches.append(names(b)))
    assert batches == [["a", "b"], ["c", "d"], ["e"]]


def test_a_file_that_leaves_the_age_or_size_bounds_is_not_deleted(local, monkeypatch):
    local.fill("ages", "grows", "goes")
    frame = follow(
        monkeypatch,
        local.url,
        None,
        lambda: dated(local.url + "ages", time.time() - 7200),
        lambda: local.put("grows", b"x" * 100),
        lambda: local.remove("goes"),
        newer_than="1h",
        max_size=10,
        events=ALL,
    )
    assert changes(frame)[3:] == [("goes", "deleted")]


def test_a_folder_that_vanishes_for_a_while_deletes_and_repeats_nothing(local, monkeypatch):
    local.put("in/a")
    here, away = local.url + "in", local.url + "away"
    steps = [None, lambda: os.rename(here, away), None, lambda: os.rename(away, here)]
    for location in (here, here + "/", here + "/*", here + "/a"):
        assert changes(follow(monkeypatch, location, *steps, events=ALL)) == [("a", "new")]


def test_the_last_file_of_a_prefix_can_be_deleted(s3, monkeypatch):
    for location in ("in/", "in", "in/*", "in/a"):
        steps = [lambda: s3.put("in/a"), lambda: s3.remove("in/a")]
        frame = follow(monkeypatch, s3.url + location, *steps, events=ALL)
        assert changes(frame) == [("a", "new"), ("a", "deleted")], location


def test_a_partial_look_reports_no_deletions(local, monkeypatch):
    local.fill("a", "b")
    odd = os.fsencode(local.url) + b"\xff"

    def spoil():
        open(odd, "w").close()
        local.remove("a")
        local.put("c")

    steps = [None, spoil, None, None, lambda: os.unlink(odd)]
    frame = follow(monkeypatch, local.url, *steps, events=ALL, on_error="report")
    assert frame["status"].tolist() == ["new", "new", "failed", "new", "deleted"]
    assert frame["error"].dropna().tolist() == ["unsafe_name"]


def test_from_now_reports_an_upload_that_was_under_way(local, monkeypatch):
    local.fill("old", "half")
    steps = [None, lambda: local.put("half", b"the other half")]
    assert changes(follow(monkeypatch, local.url, *steps, from_now=True)) == [("half", "modified")]


def test_a_foreground_follow_is_bounded(local):
    local.fill("a", "b")
    nbfileops.FileOps.instance().max_rows = 5
    with pytest.raises(nbfileops.FileOpsError, match="max_rows") as caught:
        nbfileops.poll(local.url, follow=True, every_time=True, timeout=60, **QUICK)
    assert len(caught.value.result) == 4
