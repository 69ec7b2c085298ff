from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbfileops.api.options.browse import BrowseOptions
from nbfileops.api.options.quoting import magic_line
from nbfileops.magics.arguments import parse
from nbfileops.magics.words import split

VARIABLES = {
    "day": "2026 06",
    "number": 3,
    "folder": Path("/a[1]"),
    "dash": "--limit",
    "globs": ["a", "b"],
    "blank": "",
    "secret": "12/a@b",
    "nothing": None,
    "nan": float("nan"),
    "frame": pd.DataFrame({"path": ["x"]}),
    "panel": SimpleNamespace(selection="chosen"),
}


def parsed(line):
    arguments = parse(split(line, dict(VARIABLES)), BrowseOptions.described(), "fbrowse")
    return [str(word.as_location()) for word in arguments.words], arguments.options


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a/*.{1,2}", ["a/*.{1,2}"]),
        ("in/$day/x$number.csv", ["in/2026 06/x3.csv"]),
        ("ftp://etl:$secret@host:$number/$secret", ["ftp://etl:12%2Fa%40b@host:3/12/a@b"]),
        ("$day.csv $number", ["2026 06.csv", "3"]),
        ("""${ {"a b": "}"}["a b"] }/x ${panel.selection}""", ["}/x", "chosen"]),
        ("""'$day' "$day x" "it's" a$ $1""", ["$day", "2026 06 x", "it's", "a$", "$1"]),
        ("a#b '#c' # it's a comment $unknown", ["a#b", "#c"]),
        (r"C:\data\$number\ a\[1\]", ["C:\\data\\3\\", r"a\[1\]"]),
        ("$dash '--limit' -- -r", ["--limit", "--limit", "-r"]),
    ],
)
def test_words(line, words):
    assert parsed(line) == (words, {})


def test_options():
    line = """-r --label="c d" --filter $globs --filter=*.$number --limit=$number --delimiter - x"""
    assert parsed(f"{line} --quiet=false") == (
        ["x"],
        {"recursive": True, "label": "c d", "filter": ["a", "b", "*.3"], "limit": 3}
        | {"delimiter": "-", "quiet": False},
    )


def test_a_word_knows_what_was_inserted():
    typed = split("$folder/$day*", VARIABLES)[0].as_location()
    assert typed.plain_positions(literal=False, glob_strings=True) == set(range(5))
    assert typed.plain_positions(literal=False, glob_strings=False) == {*range(5), *range(6, 13)}
    assert split("$frame", VARIABLES)[0].as_location() is VARIABLES["frame"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("$dya/x", r"no variable dya. Did you mean \$day"),
        ("ftp://etl:pa$marker@host/", "^(?!.*marker).*password names no variable"),
        ("s3://b/$blank/", "empty string"),
        ("$blank", "empty string"),
        ("s3://b/$nothing", "is None"),
        ("x --older-than $nothing", "is None"),
        ("$nan/x", "is nan"),
        ("$panel.selection", r"\$\{panel.selection\}"),
        ("$folder.name", r"\$\{folder.name\}"),
        ("$globs[0]", "word of its own"),
        ("${1/0}", "ZeroDivisionError"),
        ("${day", "closed by }"),
        ("o'brien.csv", "never closed"),
        ("x;", "semicolon"),
        ("x --recursve", "Did you mean --recursive"),
        ("x --min_size 1", "Did you mean --min-size"),
        ("x —recursive", "Did you mean --recursive"),
        ("x --limit", "needs a value"),
        ("x --label --quiet", "needs a value"),
        ("x --limit 1 --limit 2", "twice"),
        ("x --filter ${[]}", "empty list"),
    ],
)
def test_mistakes(line, message):
    with pytest.raises(ValueError, match=message):
        parsed(line)


@given(st.text(st.sampled_from("a -$'\"\\#{}?;\n\t—é=") | st.characters(codec="utf-8"), min_size=1))
def test_a_written_line_gives_its_values_back(name):
    line = magic_line("fbrowse", name, name, label=name, literal=True, quiet=False)
    assert "\n" not in line
    assert parsed(line.removeprefix("%fbrowse")) == ([name, name], {"label": name, "literal": True})
