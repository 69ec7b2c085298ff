"""Nothing is removed or replaced on the strength of times that are in another zone."""

import os
import time

import pytest

import nbfileops
from nbfileops import FileOpsError
from nbfileops.core.operations.plan import waiting

pytestmark = pytest.mark.rigs("vsftpd")


@pytest.fixture
def west(place, served, monkeypatch):
    """As `served`, eight hours behind UTC."""
    monkeypatch.setitem(place.rig.popen["env"], "TZ", "WEST+8")
    return lambda *lines, **settings: served("use_localtime=YES", *lines, **settings)


def aged(path, hours):
    os.utime(path, (time.time() - hours * 3600,) * 2)
    return path


def put(place, name, hours):
    place.put(name, b"server")
    aged(place.rig.disk / place.folder / name, hours)


@pytest.mark.parametrize("verb", ["delete", "move"])
def test_a_fresh_file_is_not_taken_for_an_old_one(place, west, local, monkeypatch, verb):
    monkeypatch.setattr(waiting, "FEWEST", 1)
    monkeypatch.setattr(waiting, "FEWEST_IN_FOLDER", 1)
    url = west()
    put(place, "a-old", 10), put(place, "b-fresh", 0), put(place, "c-old", 10)
    options = {"older_than": "6h", "on_error": "report"}
    if verb == "delete":
        result = nbfileops.delete(url, yes=True, **options)
    else:
        result = nbfileops.move(url, local.url, **options)
    assert list(place.files()) == ["b-fresh"]
    assert result["error"][1] == "bad_account"
    assert "timezone" in result["message"][1]


def test_an_old_file_is_not_taken_for_a_fresh_one(place, served):
    url = served("use_localtime=YES")
    put(place, "old", 12)
    with pytest.raises(FileOpsError, match="timezone"):
        nbfileops.delete(url, newer_than="6h", yes=True)
    assert list(place.files()) == ["old"]


def test_an_update_keeps_a_newer_file_on_the_server(place, west, local):
    url = west()
    put(place, "a", 0), put(place, "b", 5)
    for name in "ab":
        aged(local.put(name, b"local"), 1)
    result = nbfileops.copy(local.url, url, if_exists="update", on_error="report")
    assert "timezone" in result["message"][0]
    assert place.files() == {"a": b"server", "b": b"local"}


def test_an_update_keeps_a_newer_local_file(place, served, local):
    url = served("use_localtime=YES")
    put(place, "a", 1), local.put("a", b"local")
    with pytest.raises(FileOpsError, match="timezone"):
        nbfileops.copy(url, local.url, if_exists="update")
    assert local.files() == {"a": b"local"}


def test_the_zone_of_the_account_settles_it(place, west):
    url = west(timezone="Etc/GMT+8")
    put(place, "old", 6.5), put(place, "fresh", 0)
    nbfileops.delete(url, older_than="6h", yes=True)
    assert list(place.files()) == ["fresh"]


@pytest.mark.parametrize("lines", [(), ("anon_upload_enable=NO",)])
def test_true_times_are_trusted(place, served, lines):
    url = served(*lines)
    put(place, "old", 6.1), put(place, "fresh", 0)
    nbfileops.delete(url, older_than="6h", yes=True)
    assert list(place.files()) == ["fresh"]


@pytest.mark.parametrize(("hours", "dry_run"), [(0, True), (30, False)])
def test_nothing_is_written_in_a_dry_run_or_far_from_the_bound(place, west, sent, hours, dry_run):
    url = west()
    put(place, "a", hours)
    assert len(nbfileops.delete(url, older_than="6h", yes=True, dry_run=dry_run)) == 1
    assert not [line for line in sent if line.startswith("STOR")]
