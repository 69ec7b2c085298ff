"""What a transfer tool is still writing is not delivered."""

import os

import pytest

from tests.core.polling.helpers import changes, follow, look, names

TEMPORARY = [
    *("a.filepart", "a.csv.crdownload", "a._COPYING_", "a.csv_.gstmp", "a.CSV.part"),
    *("a.csv.partial", "a.bin.1a2b3c4d.partial", "part-0.csv.part", ".a.csv.Xa81bC"),
]
WHOLE = [
    *("wheel.part", "sales.eu.partial", "a.zip.part1", "part-1.csv", "a.tmp"),
    *(".env.sample", ".env.prodEU", ".a.csv.backup", ".a.csv.260101"),
]


def test_they_are_held_back_and_counted(local, capsys):
    local.fill(*TEMPORARY, *WHOLE)
    assert names(look(local.url)) == sorted(WHOLE)
    assert "9 files: under a transfer's temporary name" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("typed", "options", "expected"),
    [
        ("a.filepart", {}, ["a.filepart"]),
        ("*.part", {}, ["a.CSV.part", "part-0.csv.part"]),
        ("*.{csv,crdownload}", {}, ["a.csv.crdownload"]),
        ("", {"filter": "*._COPYING_"}, ["a._COPYING_"]),
        (".*", {}, [".a.csv.Xa81bC"]),
        ("part*", {}, []),
    ],
)
def test_a_poll_may_ask_for_them(local, typed, options, expected):
    local.fill(*TEMPORARY)
    assert names(look(local.url + typed, **options)) == expected


@pytest.mark.parametrize("from_now", [False, True])
def test_only_the_final_name_is_reported(local, monkeypatch, from_now):
    path = local.put("a.csv.filepart")
    steps = None, lambda: os.rename(path, local.url + "a.csv")
    frame = follow(monkeypatch, local.url, *steps, events="new,deleted", from_now=from_now)
    assert changes(frame) == [("a.csv", "new")]
