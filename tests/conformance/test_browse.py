"""Listing, on every server."""

import pytest

import nbfileops
from nbfileops import FileOpsError
from nbfileops.core.listing.patterns import escape
from tests.names import ODD_NAMES

DTYPES = {
    "path": "string",
    "size": "Int64",
    "etag": "string",
    "status": "string",
    "name": "string",
    "relative_path": "string",
    "type": "string",
    "modified": "datetime64[us, UTC]",
    **dict.fromkeys(["storage_class", "account", "error", "message"], "string"),
}


def dtypes(frame):
    return [
        (name, str(kind) if "str" not in str(kind) else "string")
        for name, kind in frame.dtypes.items()
    ]


def relative(*locations, **options):
    return list(nbfileops.browse(*locations, **options)["relative_path"])


def test_folders_patterns_and_levels(place):
    place.fill("a.csv", "b.txt", "sub/c.csv", "sub/deep/d.csv", "empty/")
    frame = nbfileops.browse(place.url)
    assert dtypes(frame) == dtypes(nbfileops.browse(f"{place.url}empty/")) == list(DTYPES.items())
    assert list(frame["path"]) == [place.url + n for n in ("a.csv", "b.txt", "empty/", "sub/")]
    assert list(frame["name"]) == ["a.csv", "b.txt", "empty", "sub"]
    assert list(frame["size"]) == [5, 5, 0, 0]
    assert list(frame["type"]) == ["file", "file", "folder", "folder"]
    assert list(frame["status"][:3]) == ["exists"] * 3
    assert frame["etag"][:2].notna().all()

    assert relative(place.url, recursive=True) == ["a.csv", "b.txt", "sub/c.csv", "sub/deep/d.csv"]
    assert relative(f"{place.url}**/*.csv", limit=2) == ["a.csv", "sub/c.csv"]
    assert relative(f"{place.url}s*/*") == ["sub/c.csv"]
    assert relative(place.url, recursive=True, type="folder") == ["empty/", "sub/", "sub/deep/"]
    assert relative(f"{place.url}sub") == relative(frame[3:]) == ["c.csv", "deep/"]
    assert relative(f"{place.url}sub/c.csv") == ["c.csv"]
    assert relative(f"{place.url}nothing*") == []


def test_what_is_missing_is_an_error_with_the_same_code(place):
    for tail, code in [
        ("no/", "folder_not_found"),
        ("no/*.csv", "folder_not_found"),
        ("no/x*", "folder_not_found"),
        ("no.csv", "source_not_found"),
    ]:
        with pytest.raises(FileNotFoundError) as caught:
            nbfileops.browse(place.url + tail)
        assert isinstance(caught.value, FileOpsError)
        assert caught.value.code == code
        assert list(nbfileops.browse(place.url + tail, on_error="report")["error"]) == [code]


def test_odd_names_are_listed_matched_and_fed_back(place):
    names = sorted(name for name in ODD_NAMES if place.allows(name))
    place.fill(*names)
    frame = nbfileops.browse(f"{place.url}*")
    assert list(frame["path"]) == [place.url + name for name in names]
    assert nbfileops.browse(frame).equals(frame)
    assert relative(f"{place.url}f[1].csv") == ["f1.csv", "f[1].csv"]
    assert relative(place.url + escape("f[1].csv")) == ["f[1].csv"]
    assert relative(f"{place.url}f[1].csv", literal=True) == ["f[1].csv"]
