import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbfileops
from nbfileops import FileOpsError
from nbfileops.core import engine
from nbfileops.core.listing.patterns import Pattern, escape
from nbfileops.core.listing.search import search
from nbfileops.core.listing.selection import Selection
from nbfileops.core.run import Run
from tests import CASES
from tests.core.listing.keys import Keys

GLOBS = json.loads((CASES / "globs.json").read_text(encoding="utf-8"))
NAMES = GLOBS["names"]
VALID = [case for case in GLOBS["cases"] if case["matches"] is not None]


def expected(case):
    return sorted(NAMES[index] for index in case["matches"])


def test_every_case_matches_as_listed():
    for case in VALID:
        pattern = Pattern.parse(case["pattern"])
        assert sorted(filter(pattern.matches, NAMES)) == expected(case), case["pattern"]


def test_every_case_is_found_by_a_walk():
    folder = Keys(NAMES, page_size=7).at()
    for case in VALID:
        found = engine.run(
            search(folder, Selection(), Run(), pattern=Pattern.parse(case["pattern"]))
        )
        assert found.entries["path"].to_pylist() == expected(case), case["pattern"]


@pytest.mark.rigs("local", "moto")
def test_every_case_is_found_on_a_store(place):
    place.fill(*NAMES)
    for case in VALID:
        frame = nbfileops.browse(place.url, filter=case["pattern"])
        assert list(frame["relative_path"]) == expected(case), case["pattern"]


@pytest.mark.parametrize(
    "text", [case["pattern"] for case in GLOBS["cases"] if case["matches"] is None] + ["[]", "[!]"]
)
def test_a_malformed_pattern_points_at_the_place(text):
    with pytest.raises(ValueError, match=r"at character \d.*→") as caught:
        Pattern.parse(text)
    assert caught.value.code == "bad_pattern"


@pytest.mark.parametrize(
    ("text", "path", "matches"),
    [
        ("a/**/t.txt", "a/t.txt", True),
        ("a/**/t.txt", "a/b/c/t.txt", True),
        ("a/**/t.txt", "a/xt.txt", False),
        ("**/t.txt", "t.txt", True),
        ("a**/t.txt", "at.txt", False),
        ("a/{**/,x}t", "a/t", True),
        ("a[+-9]b", "a/b", False),
        ("a[!x]b", "a/b", False),
        ("*.csv", "line\nbreak.csv", True),
        ("a.csv", "a.csv\n", False),
    ],
)
def test_edges(text, path, matches):
    assert Pattern.parse(text).matches(path) is matches


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_an_escaped_name_matches_only_itself(name):
    pattern = Pattern.parse(escape(name))
    assert pattern.head == name
    assert pattern.matches(name)
    assert not pattern.matches(f"{name}x")


def test_no_pattern_hangs(local):
    local.put("a" * 200)
    assert nbfileops.browse(local.url + "*a" * 100 + "b").empty
    assert len(nbfileops.browse(local.url + "{a,b}" * 40 + "*")) == 1
    assert len(nbfileops.browse(local.url + "?" * 200)) == 1
    assert nbfileops.browse(local.url + "?" * 3900).empty


def test_a_pattern_past_the_limit_is_refused(local):
    with pytest.raises(FileOpsError, match="max_pattern_length"):
        nbfileops.browse(local.url + "*" * 5000)
