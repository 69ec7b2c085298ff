"""Files as pandas, Spark and Windows write them."""

import csv
import gzip
import io
import random

import pandas as pd
import pyarrow as pa
import pytest

from nbfileops import FileOpsError
from nbfileops.core.parsing import delimited
from tests.core.parsing.files import plain
from tests.core.parsing.test_types import parquet, utc

FRAME = pd.DataFrame({"id": [10, 11], "v": ["x", "y"]})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a\n1\n""\n3\n""\n', {"a": [1, None, 3, None]}),
        ('"a, b"\n1\n', {"a, b": [1]}),
        ("a\n" + "x\n" * 9 + "y; z\n", {"a": [*"x" * 9, "y; z"]}),
        (",0,1\n0,5,6\n", {"column_1": [0], "0": [5], "1": [6]}),
        ("a,,c\n1,2,3\n", {"a": [1], "column_2": [2], "c": [3]}),
        ("a,b,\n1,2,3\n4,5,6\n", {"a": [1, 4], "b": [2, 5], "column_3": [3, 6]}),
        ("land,1/22/20\nx,1\n", {"land": ["x"], "1/22/20": [1]}),
        ("land,2021,2020\nx,1,2\n", {"land": ["x"], "2021": [1], "2020": [2]}),
        ("a\n<NA>\n1\n-nan\n2\n", {"a": [None, 1, None, 2]}),
        ("a,b\n1E5,1e100\n2.5,1e-100\n", {"a": [1e5, 2.5], "b": [1e100, 1e-100]}),
        ("Paid,n\nPaid,1\nPaid,2\nDue,3\n", {"Paid": ["Paid", "Paid", "Due"], "n": [1, 2, 3]}),
    ],
    ids=range(11),
)
def test_a_clean_file_is_read_without_a_word(folder, content, expected, capsys):
    assert folder.values(content) == expected
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "content",
    ['"a,b"\n"1,x"\n', "Sales,2026,\nland,2020,2021\nx,1,2\n", "x,2026-01-01\ny,2026-01-02\n"],
    ids=range(3),
)
def test_what_only_resembles_a_header_is_refused(folder, content):
    assert "Give --" in folder.refusal(content)


def test_a_blank_line_in_a_single_column_is_named(folder):
    assert folder.values("a\n1\n\n3\n")["a"] == [1, 3]
    assert "rows without values, first row 3" in folder.doubt("a\n1\n\n3\n")


def test_a_row_of_empty_fields_is_a_record(folder):
    content = "a,b,c\n,,\n1,x,2\n\n,,\n3,y,4\n"
    assert folder.values(content, strict=True)["a"] == [None, 1, None, 3]
    assert folder.values(content, strict=True, rows=3)["a"] == [None, 1, None]
    assert folder.values(",\n1,2\n", names="a,b", strict=True)["a"] == [None, 1]
    assert folder.values("Sales,,\n,,\n" + content)["a"] == [None, 1, None, 3]
    assert folder.values(content + ",,\nTotal,,6\n", skip_footer=1)["a"] == [None, 1, None, 3]


def test_rows_of_empty_fields_at_the_end_are_kept_and_named(folder):
    content = "a,b\n1,x\n,\n,\n"
    assert "from row 3, which were kept" in folder.doubt(content)
    assert folder.values(content)["a"] == [1, None, None]
    assert folder.values(content, skip_footer=0, strict=True)["a"] == [1, None, None]


def test_text_that_is_tidied_is_named_and_can_be_kept(folder, capsys):
    content = 'a,b\r\n"x ",e\u0308\r\n"y\r\nz",w\r\n'
    assert folder.values(content) == {"a": ["x", "y\nz"], "b": ["ë", "w"]}
    assert capsys.readouterr().out.count("--keep-text") == 2
    assert folder.values(content, keep_text=True) == {"a": ["x ", "y\r\nz"], "b": ["e\u0308", "w"]}


def test_quotes_as_spark_escapes_them(folder):
    content = 'a,b\n"say \\"hi\\", \\\\",C:\\x\n"","\\""\n'
    assert "--backslash-quotes" in folder.refusal(content)
    expected = {"a": ['say "hi", \\', None], "b": ["C:\\x", '"']}
    assert folder.values(content, backslash_quotes=True) == expected


def test_files_of_text_without_a_header(folder):
    parts = {"0.csv": "ann,uk\nbob,fr\n", "1.csv": "cy,uk\ndi,es\n"}
    assert "--no-header" in folder.refusal(parts)
    assert folder.values(parts, names="n,land")["n"] == ["ann", "bob", "cy", "di"]
    assert len(folder.read(parts, skip_rows=0)) == 2
    assert "'uk'" in folder.refusal("ann,uk\nbob,uk\ncy,fr\ndi,uk\n")
    headed = {"a.csv": "n,land\nann,uk\n", "b.csv": "Land,N\nfr,bob\n", "c.csv": "cy,de\ndi,es\n"}
    assert folder.refusal(headed).startswith("c.csv: ")
    assert folder.values(headed, on_error="report")["n"] == ["ann", "bob"]


@pytest.mark.parametrize("rows", [None, 5])
def test_a_byte_order_mark_overrules_the_encoding(folder, rows):
    encodings = ("cp1252", "utf-8-sig", "utf-16", "utf-32")
    files = {f"{name}.csv": "n\nZoë\n".encode(name) for name in encodings}
    files["a.jsonl.gz"] = gzip.compress('{"n": "Zoë"}'.encode("utf-8-sig"))
    files["a.xml"] = '<a><r n="Zoë"/></a>'.encode("utf-16")
    assert folder.values(files, encoding="cp1252", rows=rows) == {"n": ["Zoë"] * 6}


@pytest.mark.parametrize("encoding", ["utf-16-le", "iso-2022-jp", "shift_jis", "gbk"])
def test_an_encoding_holds_for_a_file_without_a_mark(folder, encoding):
    assert folder.values("n\n男\n女\n".encode(encoding), encoding=encoding) == {"n": ["男", "女"]}


@pytest.mark.parametrize("rows", [None, 5, 5000])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_utf8_files_are_read_as_that_under_another_encoding(folder, encoding, rows):
    files = {"a.csv": "n\nZoë\n".encode(encoding), "b.csv": "n\nZoë\n", "c.csv": "n\nZoe\n"}
    files["d.jsonl.gz"] = gzip.compress('{"n": "Zoë"}'.encode())
    options = {"encoding": encoding, "rows": rows, "skip_rows": 0}
    assert folder.values(files, **options) == {"n": ["Zoë", "Zoë", "Zoe", "Zoë"]}


def test_an_encoding_can_be_forced_on_what_is_utf8_by_chance(folder):
    content = "n\n女\n".encode("gbk")
    assert "--force-encoding" in folder.doubt(content, encoding="gbk")
    assert folder.values(content, encoding="gbk", force_encoding=True, strict=True) == {"n": ["女"]}


def test_a_column_of_the_word_none_is_text(folder):
    assert folder.values("plan,n\nNone,1\nNone,None\n") == {"plan": ["None"] * 2, "n": [1, None]}


def test_a_header_that_repeats_a_name_is_found_below_a_banks_preamble(folder):
    content = (
        "Umsatzanzeige;Februar\nSaldo;1.234,56;EUR\n\nTag;Text;Saldo;Währung;Betrag;Währung\n"
        "02.01.2026;A;1.234,56;EUR;-1.000;EUR\n03.01.2026;B;234,56;EUR;-5,20;EUR\n"
    )
    assert "--skip-rows 3" in folder.refusal(content)
    assert folder.values(content, skip_rows=3)["Betrag"] == [-1000, -5.2]


@pytest.mark.parametrize("orient", ["columns", "split", "records"])
def test_json_from_pandas(folder, orient):
    assert folder.values({"a.json": FRAME.to_json(orient=orient)}) == plain(FRAME)


def test_json_from_pandas_loses_no_index(folder, capsys):
    indexed = FRAME.assign(w=1).set_index("id")
    assert folder.values({"a.json": indexed.to_json(orient="split")})["index"] == [10, 11]
    assert folder.values({"a.json": indexed.to_json()})["index"] == [10, 11]
    by_text = indexed.set_index("v").assign(u=2)
    assert folder.values({"a.json": by_text.to_json()})["w"] == [{"x": 1, "y": 1}]
    assert "so it is one row" in capsys.readouterr().out


def test_parquet_from_pandas_keeps_its_index_and_periods(folder):
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2026-01", None], freq="M")})
    files = {"a.parquet": frame.set_axis(pd.RangeIndex(10, 12, name="id")).to_parquet()}
    assert folder.values(files) == {"month": [pd.Period("2026-01"), None], "id": [10, 11]}
    assert folder.values(files, columns="id", rows=1) == {"id": [10]}
    assert folder.values(files, dtype="string")["month"] == ["2026-01", None]


def test_merged_rows_of_a_sheet_are_named(folder, capsys):
    grouped = pd.DataFrame({"g": ["a", "a", "b"], "h": ["x", "y", "z"], "n": [1, 2, 3]})
    grouped.set_index(["g", "h"]).to_excel(saved := io.BytesIO(), engine="openpyxl")
    assert folder.values({"a.xlsx": saved.getvalue()})["g"] == ["a", None, "b"]
    assert "merged cells, such as A2:A3" in capsys.readouterr().out


def test_files_with_marks_that_were_put_end_to_end(folder):
    assert folder.values("\ufeffa,b\nx,y\n" * 2) == {"a": ["x", "x"], "b": ["y", "y"]}


def test_times_of_different_zones_are_joined_in_utc(folder):
    files = {
        f"{at}.parquet": parquet(t=pa.array([0], pa.timestamp(unit, zone)))
        for at, (unit, zone) in enumerate([("us", "UTC"), ("ns", "Europe/Paris")])
    }
    assert folder.values(files) == {"t": [utc(1970, 1, 1)] * 2}


FLAWS = (
    *("", "\n", ",,\n", " , ,\n", "p,q,r\n", "x,y\n", "x,y,z,w\n", 'x,"y,z\n', "x,y,\0\n"),
    *('x,"y"z,w\n', 'x, "y,z",w\n', 'x,5" y,z\n', "\ufeffp,q,r\n", "Total,y,z\n", "x,y,z\r"),
)


@pytest.mark.parametrize("footer", [None, 2])
@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("flaw", FLAWS, ids=ascii)
def test_reading_in_blocks_changes_no_result(folder, monkeypatch, capsys, flaw, is_last, footer):
    def outcome(**options):
        try:
            result = folder.values(content, skip_footer=footer, **options)
        except FileOpsError as fault:
            result = fault.message
        return result, capsys.readouterr().out

    chance = random.Random(flaw)
    cells = ["a", "é", "b,c", 'd"e', "f\ng", "h\r\ni", "NA", "j\\"]
    rows = [[f"k{n}", *chance.choices([*cells, ""], k=2)] for n in range(150)]
    csv.writer(text := io.StringIO()).writerows([("p", "q", "r"), *rows])
    clean = text.getvalue()
    monkeypatch.setattr(delimited, "BLOCK", 200)
    monkeypatch.setattr(delimited, "SAMPLE_SIZE", 64)
    content = clean + flaw if is_last else clean.replace("k120,", f"{flaw}k120,")
    blocks, by_arrow = [], delimited.split_by_arrow
    monkeypatch.setattr(
        delimited, "split_by_arrow", lambda *a: blocks.append(b := by_arrow(*a)) or b
    )
    in_blocks = outcome(keep_text=not is_last)
    assert sum(map(bool, blocks)) > 2
    assert sum(not block for block in blocks) <= 2 or flaw.count('"') % 2
    monkeypatch.setattr(delimited, "SAMPLE_SIZE", 1 << 20)
    assert outcome(keep_text=not is_last) == in_blocks
