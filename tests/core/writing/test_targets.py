"""Files, folders and partitions: what a write replaces, and what it never touches."""

import io
from urllib.parse import unquote

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import nbfileops
from nbfileops import FileOps, read, write
from tests.core.operations.helpers import everything, refused, statuses
from tests.offline import offline_duckdb
from tests.wrapping import once, raising, wrapped

ORDERS = pd.DataFrame({"dt": ["a", "b", "a"], "n": [1, 2, 3]})


def held(place):
    """The numbers in each data file, as the rig's own client finds them."""
    return {
        path: pd.read_parquet(io.BytesIO(data))["n"].tolist()
        for path, data in place.files().items()
        if path.endswith(".parquet")
    }


def as_parquet(*numbers):
    return pd.DataFrame({"n": numbers}).to_parquet()


def test_partitions_are_replaced_on_every_store(place):
    place.put("t/dt=a/old.parquet", as_parquet(7))
    place.put("t/dt=c/old.parquet", as_parquet(8))
    place.fill("t/dt=a/README.md", "t/_SUCCESS")
    with refused("target_exists", place):
        write(ORDERS, place.url + "t/", partition_by="dt")
    rows = write(ORDERS, place.url + "t/", partition_by="dt", overwrite=True, done_file="_SUCCESS")
    assert list(statuses(rows).items()) == [
        ("dt=a/part-00000.parquet", "written"),
        ("dt=a/old.parquet", "deleted"),
        ("dt=b/part-00000.parquet", "written"),
        ("_SUCCESS", "written"),
    ]
    assert held(place) == {
        "t/dt=a/part-00000.parquet": [1, 3],
        "t/dt=b/part-00000.parquet": [2],
        "t/dt=c/old.parquet": [8],
    }
    files = place.files()
    assert (files["t/_SUCCESS"], files["t/dt=a/README.md"]) == (b"", b"t/dt=a/README.md")
    assert rows["size"][0] == len(files["t/dt=a/part-00000.parquet"])
    assert read(rows[rows["rows"] > 0])["n"].tolist() == [1, 3, 2]


@pytest.mark.rigs("local", "minio", "openssh")
def test_if_exists_for_one_file(place):
    url, other = place.url + "new/a.csv.gz", ORDERS.head(1)
    first = write(ORDERS, url)
    with refused("target_exists", place):
        write(other, url)
    for status in ("written", "skipped"):
        assert statuses(write(other, url, if_exists="keep-both")) == {"a-2.csv.gz": status}
    assert statuses(write(ORDERS, url, if_exists="keep-both")) == {"a.csv.gz": "skipped"}
    write(other, url, overwrite=True, done_file="{name}.done")
    assert set(place.files()) == {"new/a.csv.gz", "new/a-2.csv.gz", "new/a.csv.gz.done"}
    assert len(read(url)) == 1
    with refused("source_changed", place):  # A row names the version that was written.
        nbfileops.delete(first, yes=True)


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_keep_both_appends_to_a_partition_once(local, kind):
    for frame in (ORDERS, ORDERS.assign(n=[4, 5, 6]), ORDERS.assign(n=[4, 5, 6])):
        write(frame, local.url, partition_by="dt", if_exists="keep-both", format=kind)
    assert sorted(read(local.url, recursive=True)["n"]) == [1, 2, 3, 4, 5, 6]


@pytest.mark.rigs("local", "minio", "samba")
def test_no_value_leaves_the_target_or_changes(place):
    odd = [
        "../../x",
        "a/b",
        "a\\b",
        "",
        ".",
        "a b ",
        "100%",
        "%2F",
        "é",
        "a=b",
        "x\0y",
        "<|>",
        None,
    ]
    frame = pd.DataFrame({"_k/": odd, "n": range(len(odd))})
    write(frame, place.url + "t/", partition_by="_k/")
    assert {path.count("/") for path in place.files()} == {2}
    back = read(place.url + "t/", recursive=True, partitions=True).sort_values("n")
    assert [None if pd.isna(value) else value for value in back["_k/"]] == odd


def test_other_libraries_read_the_partitions(tmp_path):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2026-01-01", "2026-01-02", "2026-01-02"]),
            "shop": pd.Categorical(["a/b c", None, "é"], ["unused", "a/b c", "é"]),
            "year": [2026.0, 2026.0, None],
            "n": [1, 2, 3],
        }
    )
    rows = write(frame, tmp_path, partition_by="day,shop,year")
    assert rows["relative_path"][0] == "day=2026-01-01/shop=a%2Fb c/year=2026/part-00000.parquet"
    expected = [("a/b c", 2026, 1), (None, 2026, 2), ("é", None, 3)]
    table = ds.dataset(tmp_path, partitioning="hive").to_table(["shop", "year", "n"]).sort_by("n")
    assert [tuple(row.values()) for row in table.to_pylist()] == expected
    query = "select shop, year, n from read_parquet(?, hive_partitioning = true) order by n"
    assert offline_duckdb().execute(query, [f"{tmp_path}/**/*.parquet"]).fetchall() == expected


def test_a_partition_is_found_in_another_writers_spelling(local):
    local.put("k=a%20b/hour=03/x.parquet", as_parquet(7))
    local.put("k=a b/hour=3/000000_0", as_parquet(8))
    local.put("k=a b/hour=3/.000000_0.crc")
    frame = pd.DataFrame({"k": ["a b"], "hour": [3], "n": [1]})
    write(frame, local.url, partition_by=["k", "hour"], overwrite=True)
    assert list(map(unquote, local.files())) == ["k=a b/hour=3/part-00000.parquet"]


def test_rows_of_a_frame_in_many_chunks_keep_their_order(local, monkeypatch):
    monkeypatch.setattr("nbfileops.core.writing.rows.SMALL_COLUMN", 0)
    table = pa.concat_tables(
        pa.table({"dt": ["a", "b", "a"], "n": [n, n + 1, n + 2]}) for n in (0, 3)
    )
    write(table, local.url, partition_by="dt")
    assert held(local) == {
        "dt=a/part-00000.parquet": [0, 2, 3, 5],
        "dt=b/part-00000.parquet": [1, 4],
    }


@pytest.mark.parametrize(
    ("old", "options", "code"),
    [
        ("customers.parquet", {}, "target_not_empty"),
        ("partners.csv", {}, "target_not_empty"),
        ("dt=a/batch1/x.parquet", {"partition_by": "dt"}, "bad_option"),
        ("dt=a/orders.csv", {"partition_by": "dt"}, "target_not_empty"),
        ("dt=a/run-2026", {"partition_by": "dt"}, "target_not_empty"),
        ("dt=a/x.parquet", {}, "bad_option"),
        ("part-0.parquet", {"partition_by": "dt"}, "bad_option"),
        ("day=a/x.parquet", {"partition_by": "dt"}, "bad_option"),
        ("dt=a/hour=1/x.parquet", {"partition_by": "dt"}, "bad_option"),
        ("_delta_log/00000000000000000000.json", {"partition_by": "dt"}, "unsupported"),
    ],
)
def test_overwrite_leaves_a_folder_of_another_kind_alone(local, old, options, code):
    local.put(old)
    with refused(code, local):
        write(ORDERS, local.url, overwrite=True, **options)


def test_overwrite_replaces_the_parts_of_a_plain_folder(local):
    local.put("part-00001-c000.snappy.parquet", as_parquet(7))
    write(ORDERS, local.url, overwrite=True)
    assert held(local) == {"part-00000.parquet": [1, 2, 3]}


def test_an_empty_frame_replaces_nothing(local):
    write(ORDERS, local.url + "split/", partition_by="dt")
    write(ORDERS, local.url + "plain/")
    before = everything(local)
    assert write(ORDERS.head(0), local.url + "split/", partition_by="dt", overwrite=True).empty
    assert write(ORDERS.head(0), local.url + "plain/", overwrite=True)["status"][0] == "skipped"
    assert everything(local) == before


@pytest.mark.parametrize("split", [{}, {"partition_by": "dt"}])
def test_an_empty_frame_does_not_mark_old_rows_as_done(local, split):
    options = {"overwrite": True, "done_file": "_SUCCESS", **split}
    write(ORDERS, local.url, **split)
    assert statuses(write(ORDERS.head(0), local.url, **options))["_SUCCESS"] == "skipped"
    assert "_SUCCESS" not in local.files()
    assert statuses(write(ORDERS.head(0), local.url + "new/", **options))["_SUCCESS"] == "written"


@pytest.mark.rigs("samba")
def test_values_that_a_server_takes_for_one_are_refused(place):
    with refused("collision", place):
        write(ORDERS.assign(dt=["a", "A", "b"]), place.url, partition_by="dt", overwrite=True)
    write(ORDERS, place.url, partition_by="dt")
    with refused("collision", place):
        write(ORDERS.assign(dt="A"), place.url, partition_by="dt", overwrite=True)


def test_a_partition_that_is_a_link_is_not_followed(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "t").mkdir()
    (tmp_path / "t/dt=a").symlink_to(tmp_path / "elsewhere")
    with refused("is_link"):
        write(ORDERS, tmp_path / "t", partition_by="dt", overwrite=True)
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_failed_partition_keeps_its_rows_and_holds_back_the_marker(local):
    local.put("dt=b/old.parquet", as_parquet(7))
    local.put("_SUCCESS")
    with wrapped(once("commit", raising("no_space"), ending="dt=b/part-00000.parquet"), local):
        options = {"overwrite": True, "done_file": "_SUCCESS", "on_error": "report"}
        rows = write(ORDERS, local.url, partition_by="dt", **options)
    assert list(statuses(rows).values()) == ["written", "no_space", "skipped", "folder_incomplete"]
    assert set(local.files()) == {"dt=a/part-00000.parquet", "dt=b/old.parquet"}


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"partition_by": "dz"}, "bad_option", "no column 'dz'"),
        ({"partition_by": "dt,n"}, "bad_option", "every column"),
        ({"partition_by": "n"}, "too_large", "max_partitions"),
        ({"done_file": "{name}.done"}, "bad_option", "one marker"),
        ({"done_file": "part-00000.parquet"}, "bad_option", "holds data"),
        ({"overwrite": True, "if_exists": "error"}, "bad_option", "not both"),
    ],
)
def test_bad_options(local, options, code, words):
    FileOps.instance().max_partitions = 2
    with refused(code, local, match=words):
        write(ORDERS, local.url + "t/", **options)


def test_read_only_and_dry_run(local):
    local.put("dt=a/old.parquet")
    before = everything(local)
    plan = write(ORDERS, local.url, partition_by="dt", overwrite=True, dry_run=True)
    assert (set(plan["status"]), len(plan), everything(local)) == ({"planned"}, 3, before)
    nbfileops.add_account("guard", local.url, read_only=True)
    with refused("read_only", local):
        write(ORDERS, local.url, partition_by="dt", overwrite=True)
    FileOps.instance().read_only = True
    with refused("read_only", local):
        write(ORDERS, local.url + "a.csv")


def test_a_background_write_keeps_the_frame_as_it_was(local):
    frame = pd.DataFrame({"n": range(200_000)})
    job = write(frame, local.url + "a.parquet", background=True)
    frame.loc[:, "n"] = 0
    assert job.wait(60)["status"].tolist() == ["written"]
    assert held(local) == {"a.parquet": list(range(200_000))}


def test_the_magic(shell, local, capsys):
    line = "%fwrite $orders $folder/t --partition-by dt --overwrite --done-file _SUCCESS"
    rows = shell.run(line, orders=ORDERS, folder=local.url.removesuffix("/"))
    assert rows["rows"].dropna().tolist() == [2, 1]
    assert "Wrote 3 rows to 2 files" in capsys.readouterr().out
    for line, code in [
        ("%fwrite orders $folder/a.csv", "bad_input"),
        ("%fwrite $orders", "bad_input"),
        ("%fwrite $orders $folder/*.csv", "bad_pattern"),
    ]:
        with refused(code, local):
            shell.run(line)


def test_an_append_keeps_rows_that_equal_those_of_another_frame(local):
    for frame in (ORDERS, ORDERS.assign(n=[5, 2, 6]), ORDERS[ORDERS["dt"] == "b"]):
        write(frame, local.url, partition_by="dt", if_exists="keep-both")
    assert sorted(read(local.url, recursive=True)["n"]) == [1, 2, 2, 2, 3, 5, 6]


def test_an_append_that_stopped_is_finished_without_doubling(local):
    options = {"partition_by": "dt", "if_exists": "keep-both", "on_error": "report"}
    with wrapped(once("commit", raising("no_space")), local):
        write(ORDERS, local.url, **options)
    assert sorted(write(ORDERS, local.url, **options)["status"]) == ["skipped", "written"]
    assert sorted(read(local.url, recursive=True)["n"]) == [1, 2, 3]


@pytest.mark.parametrize(
    "name",
    [
        *("000000_0.gz", "000000_0.deflate", "run-17-part-r-00000", "0000_part_00", "part-0.arrow"),
        *("20260101_120000_00007_abcde_bucket-00000", "s-1-0a1b2c3d-f3c9-41aa-8b00-0123456789ab"),
        "data_0.json",
    ],
)
def test_overwrite_replaces_the_files_of_other_writers(local, name):
    local.fill(f"dt=a/{name}", "dt=a/README", "dt=a/notes-2026.txt", "dt=a/_temporary/0/x")
    rows = write(ORDERS, local.url, partition_by="dt", overwrite=True)
    assert rows[rows["status"] == "deleted"]["name"].tolist() == [name]


@pytest.mark.parametrize("kind", ["parquet", "csv", "json", "xlsx"])
def test_overwrite_keeps_what_lies_beside_a_partitions_data(local, kind):
    names = ["corrections.xlsx", "schema.json", "run-2026", "part-list.pdf", "part-1.pdf", "a.avro"]
    notes = [f"dt=a/{name}" for name in names]
    local.fill(*notes, f"dt=a/part-00007.{kind}")
    write(ORDERS.head(1), local.url, partition_by="dt", overwrite=True, format=kind)
    assert set(local.files()) == {*notes, f"dt=a/part-00000.{kind}"}


@pytest.mark.parametrize(
    ("folder", "value"),
    [
        ("True", True),
        ("1.50", 1.5),
        ("0.1", np.float32(0.1)),
        ("NULL", np.nan),
        ("2026-01-01 00%3A00%3A00.000000", pd.Timestamp("2026-01-01")),
        ("2026-01-01T05%3A00%3A00.000", pd.Timestamp("2026-01-01 05:00")),
        ("2026-01-01 05%3A00%3A00Z", pd.Timestamp("2026-01-01 06:00", tz="Europe/Paris")),
    ],
)
def test_a_value_replaces_its_partition_in_any_spelling(local, folder, value):
    local.put(f"k={folder}/old.parquet", as_parquet(7))
    write(pd.DataFrame({"k": [value], "n": [1]}), local.url, partition_by="k", overwrite=True)
    assert held(local) == {f"k={folder}/part-00000.parquet": [1]}


def test_texts_that_spell_one_time_are_two_partitions(local):
    frame = pd.DataFrame({"k": ["2026-01-01", "2026-01-01 00:00:00"], "n": [1, 2]})
    for rows in (frame, frame, frame.head(1)):
        write(rows, local.url, partition_by="k", overwrite=True)
        assert sorted(held(local).values()) == [[1], [2]]


@pytest.mark.rigs("openssh", "vsftpd")
def test_a_direct_upload_never_writes_over_a_partitions_rows(place):
    nbfileops.add_account(place.rig.name, place.rig.url, **place.rig.settings, upload="direct")
    write(ORDERS, place.url, partition_by="dt")
    for number in (1, 0):
        write(ORDERS.head(1), place.url, partition_by="dt", overwrite=True)
        assert held(place) == {
            f"dt=a/part-0000{number}.parquet": [1],
            "dt=b/part-00000.parquet": [2],
        }


@pytest.mark.rigs("local", "azurite", "gcs", "vsftpd", "webhdfs")
def test_a_large_polars_frame_is_written_in_the_background(place):
    frame = pl.DataFrame({"dt": "a", "n": np.random.default_rng(0).random(2_500_000)})
    for rows in (frame.head(3), frame):
        job = write(rows, place.url, partition_by="dt", overwrite=True, background=True)
        assert job.wait()["rows"].tolist() == [len(rows)]
    (data,) = place.files().values()
    assert pl.read_parquet(data).equals(frame.drop("dt"))


def test_nothing_changes_under_a_marker_that_cannot_be_removed(local):
    options = {"partition_by": "dt", "overwrite": True, "done_file": "_SUCCESS"}
    write(ORDERS, local.url, **options)
    denied = once("remove", raising("access_denied"))
    with wrapped(denied, local), refused("access_denied", local, match="old marker"):
        write(ORDERS.assign(n=[4, 5, 6]), local.url, **options)


@pytest.mark.parametrize("denied", [{"stat"}, {"stat", "remove"}])
def test_a_marker_that_cannot_be_seen_is_removed_or_named(local, denied, capsys):
    options = {"partition_by": "dt", "overwrite": True, "done_file": "_SUCCESS"}
    write(ORDERS, local.url, **options)
    marked = []

    async def hook(name, path, call, data):
        if name in denied and path.endswith("_SUCCESS"):
            raising("access_denied")()
        if name == "commit" and path.endswith(".parquet"):
            marked.append((local.rig.disk / local.folder / "_SUCCESS").exists())
        return await call(data)

    with wrapped(hook, local):
        write(ORDERS, local.url, **options)
    assert marked == ["remove" in denied] * 2
    assert ("neither see nor remove" in "".join(capsys.readouterr())) == ("remove" in denied)
    assert "_SUCCESS" in local.files()
