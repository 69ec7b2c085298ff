"""What is written reads back equal, with %fread and with pandas."""

import datetime as dt
import json
import tracemalloc
import zipfile
from decimal import Decimal
from random import Random

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbfileops import read, write
from nbfileops.core.writing import delimited, parquet, records, rows, workbooks
from tests.core.operations.helpers import refused

TEXTS = ["a,b", 'say "hi"', "two\nlines", "tab\there", "semi;colon", "é漢😀", "=1+1", "back\\slash"]
TEXTS += ["<r>x</r>", "http://example.com/a", "@cmd", "plain words", "_x0041_"]
START = pd.Timestamp("1950-01-01")


def moments(chance, count, unit):
    ticks = pd.Timedelta(days=36_500) // pd.Timedelta(1, unit)
    return [START + pd.Timedelta(chance.randrange(ticks), unit) for _ in range(count)]


def drawn_frame(seed):
    chance = Random(seed)
    count = chance.choice([3, 7, 120])

    def some(values, dtype=None):
        """The first value stays, so that no column is all missing."""
        values = [values() for _ in range(count)] if callable(values) else values
        holes = [at and chance.random() < 0.2 for at in range(count)]
        return pd.Series(values, dtype=dtype).mask(np.array(holes, bool))

    def text():
        return chance.choice(TEXTS)

    columns = {
        "int": pd.Series([chance.randrange(-(10**9), 10**9) for _ in range(count)]),
        "small": pd.Series([chance.randrange(256) for _ in range(count)], dtype="uint8"),
        "nullable": some(lambda: chance.randrange(10**12), "Int64"),
        "float": some(lambda: chance.uniform(-1, 1) * 10 ** chance.randrange(-9, 9)),
        "whole": some(lambda: float(chance.randrange(100))),
        "bool": pd.Series([chance.random() < 0.5 for _ in range(count)]),
        "boolean": some(lambda: chance.random() < 0.5, "boolean"),
        "text": some(text, "string"),
        "object": some(text, object),
        "category": some(text, "category"),
        "day": some(moments(chance, count, "D")),
        "second": some(moments(chance, count, "s")),
        "micro": some(moments(chance, count, "us")),
        "zoned": some(moments(chance, count, "s"))
        .dt.tz_localize("UTC")
        .dt.tz_convert("Asia/Tokyo"),
    }
    chosen = ["int", *chance.sample(list(columns)[1:], chance.randrange(4, len(columns)))]
    return pd.DataFrame({name: columns[name] for name in chosen})


def values(frame):
    return {name: [None if pd.isna(v) else v for v in column] for name, column in frame.items()}


def with_pandas(path, frame):
    """Told what a format without types cannot say: which columns hold times."""
    kind = path.suffix
    if kind == ".xlsx":
        back = pd.read_excel(path, engine="calamine")
    elif kind in (".csv", ".tsv"):
        back = pd.read_csv(path, sep="\t" if kind == ".tsv" else ",", float_precision="round_trip")
    else:
        back = pd.read_json(path, lines=kind == ".jsonl", precise_float=True, dtype=False)
    times = [name for name in frame if frame[name].dtype.kind == "M"]
    return back.assign(**{name: pd.to_datetime(back[name]) for name in times})


@pytest.fixture
def small_slices(monkeypatch):
    for module in (delimited, records, workbooks):
        monkeypatch.setattr(module, "SLICE_BYTES", 3_000)
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 3_000)
    monkeypatch.setattr(rows, "OBJECTS_AT_ONCE", 5)


@pytest.mark.parametrize("kind", ["parquet", "csv", "tsv", "jsonl", "json", "xlsx"])
@pytest.mark.usefixtures("small_slices")
def test_seeded_frames_read_back_equal(tmp_path, kind):
    for seed in range(12):
        frame, path = drawn_frame(seed), tmp_path / f"{seed}.{kind}"
        assert write(frame, path)["rows"].tolist() == [len(frame)]
        ours = read(path)
        assert values(ours) == values(frame), seed
        if kind == "parquet":
            objects = {name: object for name in frame if name == "object"}
            back = pd.read_parquet(path).astype(objects)
            assert values(back) == values(frame), seed
            assert [each.kind for each in back.dtypes] == [each.kind for each in frame.dtypes]
        else:
            assert values(with_pandas(path, frame)) == values(frame), seed
        if "whole" in frame and kind != "xlsx":
            assert ours["whole"].dtype == "float64"


def test_parquet_keeps_the_rarer_types(tmp_path):
    frame = pd.DataFrame(
        {
            "period": pd.period_range("2026-01", periods=2, freq="M"),
            "span": pd.to_timedelta(["1s", None]),
            "grade": pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
            "amount": [Decimal("1.10"), Decimal("12345678901234567.89")],
            "date": [dt.date(2026, 1, 31), None],
            "bytes": [b"\0\xff", b""],
            "arrow": pd.array([1, None], "int32[pyarrow]"),
        }
    )
    write(frame, tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet"), frame)


def test_only_columns_whose_values_repeat_get_a_dictionary(tmp_path):
    ids = np.arange(50_000)
    frame = pd.DataFrame({"id": ids, "runs": ids // 10, "cycles": ids % 5000, "text": "a"})
    write(frame, path := tmp_path / "a.parquet")
    columns = pq.read_metadata(path).row_group(0).to_dict()["columns"]
    assert [column["has_dictionary_page"] for column in columns] == [False, True, True, True]
    assert values(read(path)) == values(frame)


@pytest.mark.parametrize("delimiter", [",", "|", "\t"])
@pytest.mark.parametrize("width", [1, 3])
def test_csv_is_quoted_as_pandas_quotes_it(tmp_path, delimiter, width):
    texts = [*TEXTS, None, "", "a|b", '"']
    frame = pd.DataFrame({"a,|": texts, 'b"': texts[::-1], "n": range(len(texts))}).iloc[:, :width]
    write(frame, path := tmp_path / "a.csv", delimiter=delimiter)
    assert path.read_bytes() == frame.to_csv(index=False, sep=delimiter).encode()


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("present", ["-x--x--", "x-x", "x-", "--"])
def test_rows_of_missing_values_read_back_from_xlsx(tmp_path, width, present):
    def column(value):
        return [value if mark == "x" else None for mark in present]

    last_alone = [*column("a")[:-1], None]
    frame = pd.DataFrame({"n": column(1.5), "word": last_alone, "more": last_alone}).iloc[:, :width]
    write(frame, path := tmp_path / "a.xlsx", sheet="it's here!", quiet=True)
    assert values(read(path)) == values(frame)
    assert values(read(path, rows=2)) == values(frame.head(2))


def test_the_rarer_types_as_text(tmp_path):
    frame = pd.DataFrame(
        {
            "period": pd.period_range("2026-01", periods=2, freq="M"),
            "band": pd.cut([1, 7], [0, 5, 10]),
            "span": pd.to_timedelta(["1s", None]),
            "amount": [Decimal("1.10"), Decimal("12345678901234567.89")],
            "mixed": [1, "one"],
            "nested": [{"a": [1, 2]}, {"b": None}],
            "when": [dt.date(2026, 1, 31), dt.datetime(2026, 1, 31, 3, tzinfo=dt.UTC)],
            "ratio": [np.inf, np.float32(0.5)],
        }
    )
    write(frame, tmp_path / "a.jsonl")
    lines = (tmp_path / "a.jsonl").read_text().splitlines()
    assert [list(json.loads(line, parse_float=str).values()) for line in lines] == [
        ["2026-01", "(0, 5]", "0 days 00:00:01", "1.10", 1, {"a": [1, 2]}, "2026-01-31", np.inf],
        [
            *("2026-02", "(5, 10]", None, "12345678901234567.89", "one", {"b": None}),
            *("2026-01-31T03:00:00+00:00", "0.5"),
        ],
    ]
    write(frame, tmp_path / "a.csv")
    first = '2026-01,"(0, 5]",0 days 00:00:01,1.10,1,"{""a"":[1,2]}",2026-01-31,inf'
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == first


def test_csv_for_a_european_excel(tmp_path):
    frame = pd.DataFrame({"café": ["a;b", "1.5"], "sum": [1.5, 2.0]})
    write(frame, tmp_path / "a.csv", decimal=",", encoding="cp1252")
    assert (tmp_path / "a.csv").read_bytes() == b'caf\xe9;sum\n"a;b";1,5\n1.5;2,0\n'


@pytest.mark.usefixtures("small_slices")
def test_a_byte_order_mark_is_written_once(tmp_path):
    frame = pd.DataFrame({"a": range(2_000), "b": "é"})
    for encoding in ("utf-8-sig", "utf-16"):
        write(frame, path := tmp_path / f"{encoding}.csv", encoding=encoding)
        assert path.read_bytes() == frame.to_csv(index=False, lineterminator="\n").encode(encoding)


def test_no_row_of_a_csv_is_lost_to_a_blank_line_or_a_carriage_return(tmp_path):
    write(pd.DataFrame({"a": ["x", None, "y\rz"]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes() == b'a\nx\n""\n"y\rz"\n'


def test_in_a_workbook_text_stays_text_and_no_digit_is_lost(tmp_path):
    frame = pd.DataFrame(
        {"=name": ["=1+1", "007"], "id": [2**60 + 1, 5], "old": pd.to_datetime(["1850-01-02"] * 2)}
    )
    write(frame, tmp_path / "a.xlsx", sheet="Orders")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx")["Orders"]
    assert {cell.data_type for row in sheet for cell in row} == {"s"}
    assert list(sheet.values)[1] == ("=1+1", str(2**60 + 1), "1850-01-02")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.tsv.bz2", "a.jsonl.xz", "a.csv.zst", "a.json.zip"])
def test_the_extension_chooses_the_compression(tmp_path, name):
    frame = pd.DataFrame({"a": range(500), "b": "some text"})
    assert write(frame, tmp_path / name)["size"][0] < 2_500
    assert values(read(tmp_path / name)) == values(frame)
    if name.endswith("zip"):
        assert zipfile.ZipFile(tmp_path / name).namelist() == ["a.json"]


def test_parquet_is_packed_inside(tmp_path):
    frame = pd.DataFrame({"a": [1]})
    for name, options in [("a.zstd.parquet", {}), ("b.parquet", {"compression": "zstd"})]:
        write(frame, tmp_path / name, **options)
        assert pq.read_metadata(tmp_path / name).row_group(0).column(0).compression == "ZSTD"


def test_an_index_is_a_column_unless_it_is_row_numbers(tmp_path):
    frame = pd.DataFrame({"k": ["a", "a", "b"], "n": [1, 2, 3]})
    cases = {
        "k,n\na,2\nb,3\n": frame[frame["n"] > 1],
        "k,n\na,3\nb,3\n": frame.groupby("k")["n"].sum(),
        "k,n_min,n_max\na,1,2\nb,3,3\n": frame.groupby("k").agg(["min", "max"]),
        "k,n\na,1\na,2\nb,3\n": frame.set_index("k", drop=False),
        "k,n\nb,3\na,1\na,1\n": frame.iloc[[2, 0, 0]],
        "index,n\ncount,3.0\nmean,2.0\n": frame.describe().head(2),
        "index,0,1,2\nn,1,2,3\n": frame[["n"]].T,
        "index,n\n-1,1\n0,2\n1,3\n": frame["n"].set_axis([-1, 0, 1]),
        "index_,index\nx,1\n": pd.DataFrame({"index": [1]}, ["x"]),
        "level_0,level_1,k,n\n2026,0,a,1\n": pd.concat({2026: frame.head(1)}),
        "k,level_1,n\na,7,3\nb,8,3\n": frame.groupby(["k", np.array([7, 7, 8])]).sum(),
    }
    for text, given in cases.items():
        write(given, tmp_path / "a.csv", overwrite=True)
        assert (tmp_path / "a.csv").read_text() == text


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl", "xlsx"])
def test_the_times_of_an_unnamed_index_read_back(tmp_path, kind):
    days = pd.date_range("2026-01-01", periods=2)
    write(pd.DataFrame({"n": [1, 2]}, days), path := tmp_path / f"a.{kind}")
    assert list(pd.to_datetime(read(path)["index"])) == list(days)


def test_unnamed_labels_of_several_types_become_text(tmp_path):
    write(pd.DataFrame({"n": [1, 1]}, [0, "Total"]), path := tmp_path / "a.parquet")
    assert list(read(path)["index"]) == ["0", "Total"]


def test_polars_and_arrow_tables(tmp_path):
    table = pa.table({"k": ["a", "b"], "tags": [["x"], []], "day": [dt.date(2026, 1, 2), None]})
    for number, given in enumerate([table, pl.from_arrow(table), pl.from_arrow(table).lazy()]):
        write(given, tmp_path / f"{number}.jsonl")
        first = (tmp_path / f"{number}.jsonl").read_text().splitlines()[0]
        assert first == '{"k":"a","tags":["x"],"day":"2026-01-02"}'
        write(given, f"{tmp_path}/{number}/", partition_by="k")
        assert pq.read_table(tmp_path / str(number)).select(table.column_names).to_pylist() == (
            table.to_pylist()
        )


def test_an_empty_frame_keeps_its_columns(tmp_path):
    empty = pd.DataFrame({"a": pd.Series([], dtype="int64"), "b": pd.Series([], dtype=object)})
    for kind in ("parquet", "csv", "xlsx"):
        write(empty, tmp_path / f"a.{kind}")
        assert list(read(tmp_path / f"a.{kind}").columns) == ["a", "b"]
    write(empty, tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text()) == []


@pytest.mark.parametrize(
    ("column", "name", "options", "code", "words"),
    [
        ([1, "one"], "a.parquet", {}, "bad_input", "'x' holds int and str"),
        ([b"1", b"2"], "a.csv", {}, "bad_input", "holds bytes"),
        (["漢"], "a.csv", {"encoding": "cp1252"}, "bad_input", "has no '漢'"),
        (["x" * 40_000], "a.xlsx", {}, "too_large", "32,767 characters"),
        (range(1_048_576), "a.xlsx", {}, "too_large", "1,048,575 rows"),
        ([1], "a", {}, "bad_option", "names no format"),
        ([1], "a.csv", {"format": "parquet"}, "bad_option", "says csv"),
        ([1], "a.csv", {"compression": "gz"}, "bad_option", "in .gz"),
        ([1], "a.parquet.gz", {}, "bad_option", "packed inside"),
        ([1], "a.xlsx.gz", {}, "bad_option", "compressions of xlsx"),
        ([1], "a.parquet", {"delimiter": ";"}, "bad_option", "is for csv and tsv"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(local, column, name, options, code, words):
    local.put(name, b"old")
    with refused(code, local, match=words):
        write(pd.DataFrame({"x": column}), local.url + name, overwrite=True, **options)


def test_a_bad_frame_is_refused(local):
    twins = pd.DataFrame([[1, 2]], columns=["a", "a"])
    for frame, words in [(twins, "several columns"), ("a.csv", "not text"), (twins[[]], "no col")]:
        with refused("bad_input", local, match=words):
            write(frame, local.url + "a.csv")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_only_a_few_slices_are_held(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(delimited, "SLICE_BYTES", 1 << 20)
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1 << 20)
    frame = pd.DataFrame(
        np.random.default_rng(1).integers(0, 2**62, (1_000_000, 6)), columns=[*"abcdef"]
    )
    write(frame.head(), tmp_path / f"warm.{kind}")
    pool, usual = pa.proxy_memory_pool(pa.default_memory_pool()), pa.default_memory_pool()
    KEPT_POOLS.append(pool)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        size = write(frame, tmp_path / f"a.{kind}")["size"][0]
        held = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)
    assert held < size / 2


KEPT_POOLS = []  # A buffer may outlive the test, and must not outlive its pool.
