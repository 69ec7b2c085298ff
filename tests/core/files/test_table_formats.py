"""The files of a Delta, Iceberg or Hudi table hold deleted rows."""

import pytest

import nbfileops
from nbfileops import FileOpsError
from nbfileops.base.errors import error
from tests.core.parsing.test_types import parquet

ROW = parquet(id=[1])
# The log's file, and the folder of the data.
TABLES = {
    "Delta": ("_delta_log/00000000000000000000.json", "day=1/"),
    "Iceberg": ("metadata/00001-5f2f.metadata.json", "data/day=1/"),
    "Hudi": (".hoodie/hoodie.properties", "2026/01/"),
}


def make_table(place, kind, top="lake/t/"):
    log, data = TABLES[kind]
    place.put(top + log, b"{}")
    return place.put(f"{top}{data}part.parquet", ROW)


def watch_listings(monkeypatch, place, before):
    from nbfileops.stores.locations import Resolver

    kind = type(Resolver().resolve(place.url).store)
    list_page = kind.list_page

    async def watched(store, query):
        before(query)
        return await list_page(store, query)

    monkeypatch.setattr(kind, "list_page", watched)


@pytest.mark.parametrize("kind", TABLES)
def test_every_way_to_a_tables_files_is_refused(place, kind):
    file, table = make_table(place, kind), f"{place.url}lake/t/"
    partition = table + TABLES[kind][1]
    for source, options in (
        (f"{partition}*.parquet", {}),
        (partition, {}),
        (f"{table}**.parquet", {}),
        (table, {"recursive": True}),
        (table, {"recursive": True, "filter": "*.parquet"}),
        (f"{place.url}**/part.parquet", {}),
        (nbfileops.browse(f"{table}**.parquet"), {}),
        ([file], {}),
    ):
        with pytest.raises(FileOpsError, match=f"lake/t/ holds an? {kind} table.*--loose-files"):
            nbfileops.read(source, **options)
    assert nbfileops.read(file)["id"].tolist() == [1]
    assert nbfileops.read(table, recursive=True, loose_files=True)["id"].tolist() == [1]


def test_only_the_tables_files_fail(local):
    make_table(local, "Delta")
    local.put("lake/plain/data/a.parquet", parquet(id=[2]))
    local.put("lake/plain/metadata/notes.json", b"{}")
    assert nbfileops.read(f"{local.url}**.parquet", on_error="report")["id"].tolist() == [2]
    assert nbfileops.last_result()["status"].tolist() == ["read", "failed"]


@pytest.mark.parametrize("layout", ["day={}", "{}"])
def test_many_folders_cost_few_requests_and_hide_no_table(s3, monkeypatch, layout):
    for day in range(30):
        s3.put(f"days/{layout.format(day)}/a.parquet", ROW)
    rows, queries = nbfileops.browse(f"{s3.url}**.parquet"), []
    watch_listings(monkeypatch, s3, queries.append)
    assert len(nbfileops.read(rows)) == 30
    assert len(queries) <= 12
    s3.put(f"days/{layout.format(17)}/_delta_log/0.json")
    with pytest.raises(FileOpsError, match="Delta table"):
        nbfileops.read(rows)


def test_a_login_that_may_not_look_above_its_folder_still_reads(s3, monkeypatch):
    def deny(query):
        if not query.folder.startswith(f"{s3.folder}team/"):
            raise error("access_denied", "Denied.")

    s3.put("team/a.parquet", ROW)
    watch_listings(monkeypatch, s3, deny)
    assert len(nbfileops.read(f"{s3.url}team/*.parquet")) == 1


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_among_partitions_is_found(place, kind):
    make_table(place, kind, "lake/version=1/")
    place.put("lake/version=2/a.parquet", parquet(id=[2]))
    assert nbfileops.read(f"{place.url}**.parquet", on_error="report")["id"].tolist() == [2]
