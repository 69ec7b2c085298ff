"""A listing that ends early, with nothing to show for it, is not taken for the whole folder."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pytest

import nbfileops
from nbfileops.base.errors import error
from tests.core.polling.helpers import changes, follow, look, names
from tests.wrapping import wrapped

EVENTS = "new,modified,deleted"


@contextmanager
def cutting(place, which=(), keep=2):
    """Cuts the listings with these numbers, from 1. Gives the counts of all calls."""
    calls = Counter()

    async def cut(name, path, call, data):
        calls[name] += 1
        is_cut = name == "list_page" and calls[name] in which
        result = await call(data)
        if not is_cut:
            return result
        return replace(result, entries=result.entries.sort_by("path").slice(0, keep))

    with wrapped(cut, place):
        yield calls


def recorded(place, checkpoint, count):
    files = [f"{number:03}.csv" for number in range(count)]
    place.fill(*files)
    options = {"checkpoint": checkpoint, "auto_commit": True, "events": EVENTS}
    assert names(look(place.url, **options)) == files
    return options


@pytest.mark.parametrize("count", [7, 24])
def test_only_files_that_have_gone_are_deleted(place, checkpoint, count):
    options = recorded(place, checkpoint, count)
    place.remove("005.csv")
    with cutting(place, which=range(100)):
        assert changes(look(place.url, **options)) == [("005.csv", "deleted")]
    assert look(place.url, **options).empty


def test_a_watch_delivers_nothing_twice(place, monkeypatch):
    place.fill(*"abcde")
    with cutting(place, which=[2]):
        assert names(follow(monkeypatch, place.url, None, None, None)) == list("abcde")


def test_many_deletions_cost_few_requests(local, checkpoint):
    options = recorded(local, checkpoint, 500)
    for name in local.files():
        local.remove(name)
    with cutting(local) as calls:
        assert look(local.url, **options)["status"].tolist() == ["deleted"] * 500
    assert calls.total() < 25


def test_an_account_that_may_only_list_sees_deletions(s3, checkpoint):
    options = recorded(s3, checkpoint, 5)
    s3.remove("004.csv")

    async def deny_reading(name, path, call, data):
        if name == "stat" and not path.endswith("/"):
            raise error("access_denied", "Denied.")
        return await call(data)

    with wrapped(deny_reading, s3):
        assert changes(look(s3.url, **options)) == [("004.csv", "deleted")]


@pytest.mark.parametrize("cut", [1, 2, 3])
def test_a_marked_folder_comes_whole(place, cut):
    place.fill(*"abcde", "_SUCCESS")
    with cutting(place, which=[cut], keep=3):
        assert names(look(place.url, done_file="_SUCCESS")) == list("abcde")


def test_a_marked_folder_is_held_back_while_a_part_cannot_be_listed(local):
    local.fill("job/a", "job/sub/b", "job/_SUCCESS", "other/c", "other/_SUCCESS")

    async def deny(name, path, call, data):
        page = await call(data)
        if name != "list_page":
            return page
        hidden = local.url.lstrip("/") + "job/sub/"
        return replace(page, failures=[(hidden, error("access_denied", "Denied."))])

    with wrapped(deny, local):
        frame = look(local.url, done_file="_SUCCESS", on_error="report")
    assert names(frame[frame["status"] == "new"]) == ["other/c"]


def test_a_done_file_is_not_called_missing(place):
    place.fill("a", "a.done")
    with cutting(place, which=[2], keep=0):
        assert names(look(place.url, done_file="{name}.done")) == ["a"]


def test_files_are_not_called_too_few(place):
    place.fill(*"abcde")
    with cutting(place, which=[1]):
        assert len(look(place.url, min_files=5)) == 5
    with pytest.raises(TimeoutError, match="--min-files"):
        nbfileops.poll([], min_files=1)


def test_old_files_do_not_become_new(local, monkeypatch):
    local.fill(*"abcde")
    with cutting(local, which=[1]):
        frame = follow(monkeypatch, local.url, None, lambda: local.fill("f"), from_now=True)
    assert names(frame) == ["f"]
