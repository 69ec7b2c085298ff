from unicodedata import normalize

import pytest

import nbfileops
from nbfileops.core.polling.done_files import DoneFiles
from tests.core.polling.helpers import before_each_look, dated, follow, look, names


def test_files_are_listed_after_the_marker_was_seen(local, monkeypatch):
    local.put("part-0")
    check = DoneFiles.check

    async def finish_the_job_first(self, *arguments):
        if not self.any_seen:
            local.fill("part-1", "_SUCCESS")  # After the listing, before the look for the marker.
        return await check(self, *arguments)

    monkeypatch.setattr(DoneFiles, "check", finish_the_job_first)
    assert names(look(local.url + "part-*", done_file="_SUCCESS")) == ["part-0", "part-1"]


def test_no_marker_by_the_timeout_is_an_error(local, capsys):
    with pytest.raises(TimeoutError, match="No done file _SUCCESS"):
        look(local.url, done_file="_SUCCESS")
    local.put("part-0")
    with pytest.raises(TimeoutError, match="No done file _SUCCESS"):
        look(local.url, done_file="_SUCCESS", timeout=0.05)
    assert "Held back 1 file: without a done file." in capsys.readouterr().out


def test_a_marker_without_files_is_no_error(local):
    local.put("_SUCCESS")
    assert look(local.url, done_file="_SUCCESS").empty


def test_a_stale_marker_releases_nothing_newer(local, monkeypatch):
    dated(local.put("_SUCCESS"), 1000)
    local.put("part-0")
    with pytest.raises(TimeoutError, match="as new as its files"):
        look(local.url, done_file="_SUCCESS")
    before_each_look(monkeypatch, None, None, lambda: local.put("_SUCCESS"))
    assert names(look(local.url, done_file="_SUCCESS", timeout=60, interval=0.01)) == ["part-0"]


def test_a_marker_counts_from_the_polled_folder_down(local):
    local.fill("out/dt=1/h=1/a.csv", "out/dt=1/b.txt", "out/dt=2/c.csv", "out/dt=1/_SUCCESS")
    local.put("_SUCCESS")
    options = {"done_file": "_SUCCESS"}
    assert names(look(local.url + "out/**/*.csv", **options)) == ["dt=1/h=1/a.csv"]
    assert names(look(local.url + "out", **options)) == ["dt=1/b.txt", "dt=1/h=1/a.csv"]
    assert names(look(local.url + "out", depth=2, **options)) == ["dt=1/b.txt"]
    assert names(look(local.url + "out/dt=1/b.txt", **options)) == ["b.txt"]


def test_the_files_of_one_marker_go_together(local, monkeypatch):
    def grow(size):
        return lambda: dated(local.put("b", b"x" * size), 1000)

    local.fill("a", "_SUCCESS")
    before_each_look(monkeypatch, *map(grow, (1, 2, 3)))
    frame = look(local.url, done_file="_SUCCESS", settle=0.02, interval=0.03, timeout=60)
    assert frame["size"].tolist() == [1, 3]


def test_a_marker_for_each_file(local, monkeypatch):
    local.fill("a[1].csv", "b.csv", "sub/c.csv", "a[1].ok", "sub/c.ok", "orphan.ok")
    frame = follow(
        monkeypatch,
        local.url,
        None,
        None,
        lambda: local.put("b.ok"),
        recursive=True,
        done_file="{stem}.ok",
    )
    assert names(frame) == ["a[1].csv", "sub/c.csv", "b.csv"]


def test_from_now_does_not_swallow_half_a_job(local, monkeypatch):
    local.fill("1/a", "1/_SUCCESS", "2/a")
    steps = [None, lambda: local.fill("2/b", "2/_SUCCESS"), None]
    frame = follow(monkeypatch, local.url, *steps, done_file="_SUCCESS", from_now=True)
    assert names(frame) == ["2/a", "2/b"]


def test_a_delivered_job_is_no_error_later(local, checkpoint):
    local.fill("1/a", "1/_SUCCESS")
    options = {"done_file": "_SUCCESS", "checkpoint": checkpoint}
    assert names(look(local.url, **options)) == ["1/a"]
    nbfileops.commit(checkpoint)
    assert look(local.url, **options).empty


@pytest.mark.parametrize("template", ["prêt", "{name}.prêt"])
@pytest.mark.parametrize(("typed", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_marker_is_found_in_either_unicode_form(local, template, typed, stored):
    local.fill("a", normalize(stored, template.format(name="a")))
    assert names(look(local.url, done_file=normalize(typed, template))) == ["a"]


@pytest.mark.parametrize(("template", "marker"), [("_success", "_SUCCESS"), ("{stem}.ok", "a.OK")])
def test_ignore_case_applies_to_markers(local, template, marker):
    local.fill("a.csv", marker)
    assert names(look(local.url, done_file=template, ignore_case=True)) == ["a.csv"]
