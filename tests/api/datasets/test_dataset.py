"""`df.files.dataset()` and `df.files.schema()`."""

import gzip
import io
import json
import pickle
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from pyarrow import csv, feather, orc

import nbfileops
from nbfileops import FileOpsError
from nbfileops.api.datasets.files import Handler
from tests.api.datasets.lake import DAYS, TOTALS, events, listed, parquet, traffic, wide
from tests.offline import offline_duckdb


def rows(place, **options):
    return listed(place).files.dataset(**options).to_table().to_pylist()


def refusal(place, **options):
    with pytest.raises(FileOpsError) as caught:
        listed(place).files.dataset(**options)
    return caught.value


def test_duckdb_polars_and_arrow_read_exactly_the_frames_files(place):
    frame = events(place)
    place.put(f"events/dt={DAYS[0]}/later.parquet", parquet(n=[1000]))
    dataset = frame.files.dataset()
    query = offline_duckdb().from_arrow(dataset).aggregate("dt, sum(n)").order("dt")
    assert query.fetchall() == TOTALS
    lazy = pl.scan_pyarrow_dataset(dataset).filter(pl.col("dt") != DAYS[0])
    assert lazy.group_by("dt").agg(pl.col("n").sum()).sort("dt").collect().rows() == TOTALS[1:]
    assert dataset.to_table()["n"].to_pylist() == [1, 2, 11, 12, 21, 22]
    assert dataset.files == list(frame["path"])


@pytest.mark.rigs("local", "minio", "azurite", "gcs", "openssh", "pyftpdlib")
def test_names_are_literal(place):
    names = ["a[1]", "a1", "b*", "c?versionId=1", "d #%20é", "_e", ".f"]
    for name in filter(place.allows, names):
        place.put(f"{name}.parquet", parquet(name=[name]))
    frame = listed(place)
    table = frame[frame["name"] != "a1.parquet"].files.dataset().to_table()
    assert set(table["name"].to_pylist()) == set(filter(place.allows, names)) - {"a1"}


@pytest.mark.rigs("minio", "azurite", "gcs", "openssh")
def test_one_partition_and_two_columns_cost_under_a_tenth_of_the_bytes(place):
    days = 24 if place.rig.name == "openssh" else 6  # On a server, one file is fetched whole.
    for day in range(days):
        place.put(f"dt={day}/part.parquet", wide(8000, day))
    frame = listed(place)
    with traffic(place) as seen:
        query = offline_duckdb().from_arrow(frame.files.dataset()).filter("dt = '4'")
        found = query.project("a, b").df()
    pd.testing.assert_frame_equal(found, pd.read_parquet(io.BytesIO(wide(8000, 4)))[["a", "b"]])
    assert seen["bytes"] < frame["size"].sum() / 10
    assert all(folder.endswith(("_log/", "hoodie/", "metadata/")) for folder in seen["listed"])


def test_row_groups_that_a_filter_rules_out_are_not_fetched(s3):
    s3.put("a.parquet", data := wide(40_000, row_group_size=2000))
    with traffic(s3) as seen:
        table = listed(s3).files.dataset().to_table(filter=ds.field("n") == 12_345)
    assert table["n"].to_pylist() == [12_345]
    assert seen["bytes"] < len(data) / 10


def test_a_small_file_costs_one_request_however_often_it_is_scanned(s3):
    frame = events(s3)
    with traffic(s3) as seen:
        dataset = frame.files.dataset()
        assert dataset.count_rows() == dataset.to_table().num_rows == 6
    assert (seen["reads"], seen["stats"]) == (3, 0)


@pytest.mark.rigs("local", "moto")
def test_the_schemas_are_joined(place):
    kinds = pa.array(["x"]).dictionary_encode()
    place.put("1.parquet", parquet(n=pa.array([1], pa.int8()), kind=kinds, note=[None]))
    place.put("2.parquet", parquet(note=["new"], n=[2**40], kind=["y"], added=[1.5]))
    assert rows(place) == [
        {"n": 1, "kind": "x", "note": None, "added": None},
        {"n": 2**40, "kind": "y", "note": "new", "added": 1.5},
    ]
    dataset = listed(place).files.dataset()
    assert dataset.count_rows(filter=(ds.field("n") > 300) & (ds.field("added") > 1)) == 1
    place.put("3.parquet", parquet(n=["three"]))
    assert "column n is int8 in" in refusal(place).message
    assert "3.parquet" in refusal(place).message


def test_folders_become_columns_and_never_replace_a_files_own(local):
    local.put("hour=03/city=a%2Fb/date=2026/1.parquet", parquet(date=["2026-05-01"]))
    local.put("hour=__HIVE_DEFAULT_PARTITION__/2.parquet", parquet(date=["2026-05-02"]))
    assert rows(local) == [
        {"date": "2026-05-01", "hour": "03", "city": "a/b", "partition_date": "2026"},
        {"date": "2026-05-02", "hour": None, "city": None, "partition_date": None},
    ]
    assert listed(local).files.dataset(partitions=False).schema.names == ["date"]


@pytest.mark.rigs("local", "moto")
def test_formats_mix_and_what_jobs_leave_is_passed_over(place):
    def written(write, n):
        write(pa.table({"n": [n]}), file := io.BytesIO())
        return file.getvalue()

    place.put("1.csv.gz", gzip.compress(b"n\n1\n"))
    place.put("2.CSV.zst", pa.compress(b"n\n2\n", "zstd", asbytes=True))
    place.put("3.jsonl", b'{"n": 3}\n')
    place.put("4.orc", written(orc.write_table, 4))
    place.put("5.feather", written(feather.write_feather, 5))
    place.put("000000_0", parquet(n=[6]))
    place.put("7.tsv", b"n\n7")
    place.put("8.jsonl", gzip.compress(b'{"n": 8}'))
    place.put("empty.parquet", b"")
    place.fill("_SUCCESS", ".1.crc", "_temporary/0/part.parquet")
    assert sorted(row["n"] for row in rows(place)) == [1, 2, 3, 4, 5, 6, 7, 8]


def test_a_scan_of_json_beside_parquet_needs_no_second_thread(local):
    for number in range(12):
        local.put(f"a{number}.parquet", parquet(n=[1]))
        local.put(f"b{number}.jsonl", b'{"n": 1}\n' * 1000)
    script = (
        "import nbfileops, pyarrow, sys; pyarrow.set_cpu_count(1); "
        "print(len(nbfileops.browse(sys.argv[1], quiet=True).files.dataset().to_table()))"
    )
    assert (
        int(subprocess.check_output([sys.executable, "-c", script, local.url], timeout=90))
        == 12_012
    )


@pytest.mark.rigs("local", "minio")
def test_no_value_of_json_lines_is_missed(place):
    place.put("a.jsonl", b'{"n": 1}\r\n{"rare": "last line, no end"}')
    place.put(
        "b.jsonl.gz", gzip.compress(b"\n{}\n" + b'{"n": 1}\n' * 300_000 + b'{"rare": "late"}')
    )
    place.put("c.jsonl", b'\xef\xbb\xbf{"n": 1, "rare": "marked"}\n')
    dataset = listed(place).files.dataset()
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert each.to_table()["rare"].drop_null().to_pylist() == [
            "last line, no end",
            "late",
            "marked",
        ]
        assert each.count_rows() == 300_005


def test_times_in_json_keep_their_zones(local):
    time = "2026-01-01T05:00:00+09:00"
    local.put("a.jsonl", f'{{"t": "{time}", "in": [{{"t": "{time}"}}]}}\n'.encode())
    local.put("b.jsonl", b'{"t": "soon"}\n')
    local.put("blank.jsonl", b"\n")
    assert rows(local) == [{"t": time, "in": [{"t": time}]}, {"t": "soon", "in": None}]


def test_another_files_fractions_do_not_round_long_numbers(local):
    local.put("a.csv", b"n\n12345678901234567\n")
    local.put("b.csv", b"n\n1.5\n")
    assert rows(local) == [{"n": "12345678901234567"}, {"n": "1.5"}]


def test_numbers_that_would_change_stay_text(local):
    local.put("a.csv", b"grouped;huge\n1.500;1e999\n20;1\n")
    assert rows(local)[0] == {"grouped": "1.500", "huge": "1e999"}
    local.put("a.csv", b"plain;more\n1.500;1\n2.25;1\n")
    assert rows(local)[0]["plain"] == 1.5


@pytest.mark.parametrize(
    "values",
    [
        ["12E3", "15"],
        ["12345678901234567.89", "1"],
        ["0.12345678901234567891", "1"],
        ["1e-999", "1"],
        ["0x1F", "1"],
        ["+4930123456", "1"],
        ["true", "1"],
    ],
    ids=lambda values: values[0],
)
def test_what_fread_keeps_as_text_stays_text(local, values):
    url = local.put("a.csv", "\n".join(["value", *values]).encode())
    assert [row["value"] for row in rows(local)] == list(nbfileops.read(url)["value"]) == values


def test_plain_numbers_and_truth_values_keep_their_types(local):
    local.put("a.csv", b"n,x,gap,ok\n-1,1.5e-3,nan,true\n,0.30000000000000004,nan,\n")
    types = listed(local).files.dataset().schema.types
    assert types == [pa.int64(), pa.float64(), pa.float64(), pa.bool_()]


@pytest.mark.parametrize("data", [b"1,2\n3,4\n", b"a@b.org,x\nc@d.org,y\n", b"ann,red\nann,red\n"])
def test_a_first_row_of_data_is_not_taken_for_the_header(local, data):
    local.put("a.csv", data)
    assert "a.csv may be no header" in refusal(local).message
    named = ds.CsvFileFormat(read_options=csv.ReadOptions(column_names=["a", "b"]))
    assert (len(rows(local, format=named)), len(rows(local, format=ds.CsvFileFormat()))) == (2, 1)


@pytest.mark.parametrize("data", [b"0,1\n3,4\n", b"country;2023\nPeru;34.4\n"])
def test_a_header_that_fread_takes_in_doubt_gets_a_notice(local, data, capsys):
    url = local.put("a.csv", data)
    found = rows(local)
    assert "may be data" in capsys.readouterr().out
    assert found == nbfileops.read(url).to_dict("records")


def test_numbers_that_stay_text_are_named(local, capsys):
    local.put("a.csv", b"zip,v\n00123,1.\n45678,2.5\n")
    assert rows(local)[0] == {"zip": "00123", "v": 1.0}
    assert "a value: zip." in capsys.readouterr().out


def test_first_rows_of_text_that_disagree_are_no_headers(local):
    local.put("a.csv", b"ann,red\nbob,blue\n")
    assert rows(local) == [{"ann": "bob", "red": "blue"}]
    local.put("b.csv", b"cy,green\ndee,grey\n")
    assert "a.csv may be no header" in refusal(local).message


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.csv", b"zip\n1234\n", b"zip\n00123\n"),
        ("a.parquet", parquet(zip=range(50_000)), parquet(zip=["00123"])),
    ],
    ids=["csv", "parquet"],
)
def test_a_rewritten_local_file_is_not_read_in_its_old_types(local, name, old, new):
    local.put(name, old)
    dataset = listed(local).files.dataset()
    local.put(name, new)
    with pytest.raises(FileOpsError, match="has changed"):
        dataset.to_table()


@pytest.mark.parametrize(
    "files",
    [
        {"a.parquet": parquet(n=[Decimal("12345678901234567.89")]), "b.parquet": parquet(n=[1.5])},
        {"a.csv": b"n\nx\n", "b.jsonl": b'{"n": 5}\n'},
    ],
    ids=["decimal and float", "text and a number of JSON"],
)
def test_files_that_no_one_type_holds_are_named(local, files):
    for name, data in files.items():
        local.put(name, data)
    message = refusal(local).message
    assert all(name in message for name in files)


def test_csv_as_people_save_it_keeps_its_values(local):
    local.put("a.csv", b'\xef\xbb\xbfzip;price;land;note\r\n01067;1,5;NA;"two\nlines"\r\n')
    local.put("b.csv", b"zip,price,land,note,id\n80331,2,,,123456789012345678901\n")
    assert rows(local) == [
        {"zip": "01067", "price": 1.5, "land": "NA", "note": "two\nlines", "id": None},
        {"zip": "80331", "price": 2.0, "land": None, "note": None, "id": "123456789012345678901"},
    ]


@pytest.mark.rigs("local", "moto", "openssh")
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_the_last_row_of_a_long_csv_file_counts_for_its_types(place, name):
    data = b"zip;price;id;day;late;n;note\n" + b'1;2,5;3;2026-01-01;;4;"two\nlines"\n' * 70_000
    data += b'007;3;0,5;soon;8;5;5" disk\n1;3;12345678901234567;;;6;'
    place.put(name, gzip.compress(data, 1) if name.endswith("gz") else data)
    table = listed(place).files.dataset().to_table()
    assert len(table) == 70_002
    assert [list(row.values()) for row in table[-3:].to_pylist()] == [
        ["1", 2.5, "3", "2026-01-01", None, 4, "two\nlines"],
        ["007", 3.0, "0,5", "soon", 8, 5, '5" disk'],
        ["1", 3.0, "12345678901234567", None, None, 6, None],
    ]


@pytest.mark.rigs("local", "moto")
def test_the_last_line_of_long_json_counts_for_its_columns(place):
    last = {"n": 1.5, "in": {"a": 2, "b": [{"c": "x"}]}, "id": 2**60 + 1}
    place.put("a.jsonl", b'{"n": 1, "in": {"a": 1}}\n' * 100_000 + json.dumps(last).encode())
    assert listed(place).files.dataset().to_table()[-2:].to_pylist() == [
        {"n": 1.0, "in": {"a": 1, "b": None}, "id": None},
        last,
    ]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.jsonl", b'{"n": 1}\n' * 240_000 + b'{"n": "x"}', "number to string"),
        ("b.jsonl", b'{"n": 1}' + b"\n" * 2**22 + b'{"n": "x"}', "key n"),
        ("c.jsonl", b'{"in": [{"id": 12345678901234567891}]}', "key in.id needs floats"),
        ("d.jsonl", b'{"n": 9007199254740993}\n{"n": 0.5}', "key n needs floats"),
        ("e.csv", b"n,m\n" + b"1,2\n" * 600_000 + b"3\n", "Expected 2 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_that_a_scan_would_change_or_fail_on_is_refused_at_once(local, name, data, cause):
    local.put(name, data)
    message = refusal(local).message
    assert all(part in message for part in (name, cause, "%fread")), message


def test_with_a_format_of_arrows_only_the_head_is_read_in_advance(s3):
    s3.put("a.csv", b"n,note\n" + b"1,some words\n" * 200_000 + b"007,\n")
    types = csv.ConvertOptions(column_types={"n": pa.string()})
    with traffic(s3) as seen:
        dataset = listed(s3).files.dataset(ds.CsvFileFormat(convert_options=types))
    assert seen["bytes"] < 1_200_000
    assert dataset.count_rows(filter=ds.field("n") == "007") == 1


def test_csv_joins_parquet_in_its_types(local):
    time = datetime(2026, 5, 1, 3, tzinfo=UTC)
    local.put("a.csv", b"time\n2026-05-01 03:00:00+00:00\n")
    local.put("b.parquet", parquet(time=[time]))
    assert rows(local) == [{"time": time}] * 2


@pytest.mark.rigs("local", "moto")
def test_the_members_of_an_archive(place):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dt=1/a.parquet", wide(3000))
        archive.writestr("dt=2/b.csv", "n\n7\n")
    frame = nbfileops.browse(place.put("all.zip", packed.getvalue()) + "/", recursive=True)
    dataset = pickle.loads(pickle.dumps(frame.files.dataset()))
    assert dataset.to_table(filter=ds.field("n") == 7)["dt"].to_pylist() == ["1", "2"]


def test_format_overrules_the_names(local):
    local.put("a.txt", b"n~m\n1~2\n")
    assert "give format" in refusal(local).message
    assert rows(local, format="csv") == [{"n~m": "1~2"}]
    assert rows(local, format=ds.CsvFileFormat(csv.ParseOptions(delimiter="~"))) == [
        {"n": 1, "m": 2}
    ]
    assert "Did you mean parquet?" in refusal(local, format="parqet").message


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("cut.parquet", wide(5000)[:-100], "parse_failed"),
        ("tiny.parquet", b"PAR1", "parse_failed"),
        ("list.json", b'[{"n": 1}]', "parse_failed"),
        ("twice.csv", b"n,n\n1,2\n", "parse_failed"),
        ("latin.csv", "name\nJosé\n".encode("latin-1"), "parse_failed"),
        ("a.csv.xz", b"x", "unsupported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named(local, name, data, code):
    local.put("good.parquet", parquet(n=[1]))
    local.put(name, data)
    failure = refusal(local)
    assert (failure.code, name in failure.message) == (code, True)


def test_a_file_is_read_as_it_is_when_the_dataset_is_made_and_never_in_two_versions(s3):
    s3.put("a.parquet", wide(10))
    frame = listed(s3)
    s3.put("a.parquet", wide(5000))
    dataset = frame.files.dataset()
    assert dataset.count_rows() == 5000
    s3.put("a.parquet", wide(5000, seed=1))
    with pytest.raises(FileOpsError, match="has changed"):
        dataset.to_table()


def test_rows_that_would_lose_data_or_mix_logins_are_refused(local, s3, capsys):
    frame = events(local)
    for faulty, code in (
        (frame.assign(status=["exists", "failed", "exists"]), "bad_input"),
        (frame.head(0), "bad_input"),
        (pd.concat([frame, events(s3)]), "ambiguous"),
        (pd.DataFrame({"path": [f"{local.url}gone.parquet"]}), "source_not_found"),
    ):
        with pytest.raises(FileOpsError) as caught:
            faulty.files.dataset()
        assert caught.value.code == code
    local.put("events/top.parquet", parquet(n=[0]))
    assert nbfileops.browse(f"{local.url}events/").files.dataset().count_rows() == 1
    assert "files in 3 folders are left out" in capsys.readouterr().out


def test_a_saved_listing_and_bare_paths_will_do(s3, tmp_path):
    events(s3).to_csv(tmp_path / "saved.csv")
    saved, last = pd.read_csv(tmp_path / "saved.csv"), nbfileops.last_result()
    assert saved.files.dataset().count_rows() == 6
    assert saved[["path"]].iloc[[2, 0, 0]].files.dataset().to_table()["n"][0].as_py() == 21
    assert nbfileops.last_result() is last


@pytest.mark.parametrize(
    ("rig", "user"), [("asyncssh", "removes-on-open"), ("pyftpdlib", "removes-when-sent")]
)
def test_a_server_that_removes_what_it_sends_loses_no_file(rigs, rig, user, capsys):
    place = rigs(rig).place()
    place.put("a.parquet", first := wide(3000))
    place.put("b.parquet", wide(4000))
    url = place.url.replace(place.url.partition("//")[2].partition("@")[0] + "@", "")
    nbfileops.add_account("eager", url, **place.rig.settings | {"username": user})
    with pytest.raises(FileOpsError, match=r"removed .*a\.parquet on sending it"):
        nbfileops.browse("eager:").files.dataset()
    spare = Path(capsys.readouterr().out.split("kept in ")[1].strip().removesuffix("."))
    assert (spare.read_bytes(), set(place.files())) == (first, {"b.parquet"})
    spare.unlink()


@pytest.mark.rigs("openssh")
def test_a_server_whose_sizes_are_not_trusted(place):
    nbfileops.add_account(place.rig.name, place.rig.url, **place.rig.settings, trust_sizes=False)
    frame = events(place).assign(size=0)
    assert frame.files.dataset().count_rows() == frame.files.schema()["rows"].sum() / 2 == 6


@pytest.mark.rigs("minio")
def test_a_fragment_goes_to_another_process_alone_which_ends_in_mid_scan(place):
    for day in range(12):
        place.put(f"dt={day}/part.parquet", wide(5000, day))
    dataset = listed(place).files.dataset()
    fragment = pickle.dumps(next(dataset.get_fragments()))
    assert fragment.count(b"dt=") == fragment.count(b"dt=0/")
    script = (
        "import pickle, sys; dataset, fragment = pickle.load(sys.stdin.buffer); "
        "print(pickle.loads(fragment).count_rows(), len(next(dataset.to_batches())))"
    )
    child = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((dataset, fragment)),
        capture_output=True,
        timeout=120,
    )
    assert (child.returncode, child.stdout, child.stderr) == (0, b"5000 5000\n", b"")


@pytest.mark.rigs("local", "minio", "openssh")
def test_schema_gives_each_files_columns_from_its_footer(place, capsys):
    first = place.put("a.parquet", parquet(n=[1, 2], tags=[["x"], []]))
    second = place.put("b.parquet", data := wide(20_000))
    place.put("c.csv", b"n\n1\n")
    frame = listed(place)
    with traffic(place) as seen:
        found = frame.files.schema()
    assert list(found.columns) == ["path", "rows", "column", "type"]
    assert found.values.tolist()[:3] == [
        [first, 2, "n", "int64"],
        [first, 2, "tags", "list<element: string>"],
        [second, 20_000, "a", "double"],
    ]
    assert (len(found), seen["bytes"] < len(data) / 100) == (11, True)
    assert "Left out 1 file of other formats" in capsys.readouterr().out
    assert list(frame.head(0).files.schema().columns) == list(found.columns)


@pytest.mark.parametrize("others", [{}, {"a.csv": b"n\n7\n"}])
def test_no_file_is_opened_while_a_reader_is_made(s3, monkeypatch, others):
    """Arrow holds the GIL then, which one of its threads may need to go on."""
    for name, content in {"b.parquet": parquet(n=[1, 2]), **others}.items():
        s3.put(name, content)
    opened, open_file = [], Handler.open_input_file
    made = listed(s3).files.dataset()
    monkeypatch.setattr(Handler, "open_input_file", lambda *a: opened.append(a) or open_file(*a))
    for dataset in (made, made.filter(ds.field("n") > 0), pickle.loads(pickle.dumps(made))):
        opened.clear()
        reader = dataset.scanner(columns=["n"], filter=ds.field("n") < 3).to_reader()
        assert not opened
        assert reader.read_all()["n"].to_pylist() == [1, 2]
        assert opened


def test_arrow_writes_a_dataset_and_its_scanner(s3, tmp_path):
    dataset = events(s3).files.dataset()
    scanner = dataset.scanner(columns=["n"], filter=ds.field("n") > 20)
    ds.write_dataset(dataset, tmp_path / "all", format="parquet")
    ds.write_dataset(scanner.to_reader(), tmp_path / "some", format="parquet")
    assert ds.dataset(tmp_path / "all").count_rows() == 6
    assert ds.dataset(tmp_path / "some").count_rows() == scanner.count_rows() == 2
    assert offline_duckdb().from_arrow(scanner).sum("n").fetchall() == [(43,)]
