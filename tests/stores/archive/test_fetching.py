"""How much of an archive is fetched."""

import random
import zipfile

import pytest

import nbfileops
from tests.stores.archive.packing import fetched, packed_as, tarred, zipped

MB = 1 << 20


@pytest.mark.rigs("minio")
@pytest.mark.parametrize("members", [32, pytest.param(1024, marks=pytest.mark.slow)])
def test_a_zip_is_listed_from_its_directory(place, tmp_path, members):
    data, file = random.Random(1).randbytes(MB), tmp_path / "big.zip"
    with zipfile.ZipFile(file, "w") as archive:
        for number in range(members):
            archive.writestr(f"{number}.bin", data)
    nbfileops.move(file, place.url)
    try:
        with fetched(place) as listing:
            assert len(nbfileops.browse(f"{place.url}big.zip/")) == members
        with fetched(place) as reading:
            assert nbfileops.open(f"{place.url}big.zip/7.bin").read() == data
    finally:
        place.remove("big.zip")
    assert listing["bytes"] < 200_000
    assert MB < reading["bytes"] < MB + 200_000


@pytest.mark.rigs("minio", "openssh")
@pytest.mark.parametrize("name", ["d.tar.gz", "d.zip", "d.tar"])
@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.slow)])
def test_many_members_cost_about_one_read(place, local, name, count):
    draw = random.Random(count)
    members = {f"{draw.getrandbits(64):x}": draw.randbytes(2000) for _ in range(count)}
    data = packed_as(name, members)
    url = place.put(name, data)
    with fetched(place) as counts:
        nbfileops.copy(f"{url}/", local.url)
    assert local.files() == members
    assert counts["bytes"] <= len(data) * {"d.tar.gz": 1.01, "d.zip": 1.4, "d.tar": 2.1}[name]
    assert counts["requests"] < 20 + len(data) // 200_000


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_start_of_a_huge_member_is_fetched_alone(local, monkeypatch, method):
    monkeypatch.setattr("nbfileops.stores.archive.zip_members.HUGE", 2 * MB)
    data = random.Random(1).randbytes(8 * MB)
    url = local.put("d.zip", zipped({"a": data}, method))
    with fetched(local) as counts, nbfileops.open(f"{url}/a") as file:
        assert file.read(100) == data[:100]
    assert counts["bytes"] < len(data)


def test_rows_of_one_archive_share_one_read(s3):
    data = tarred({f"{n}.csv": b"n\n%d\n" % n for n in range(50)}, "gz")
    rows = nbfileops.browse(s3.put("d.tar.gz", data) + "/")
    with fetched(s3) as counts:
        assert nbfileops.read(rows)["n"].sum() == sum(range(50))
    assert counts["bytes"] < len(data) + 100
    assert counts["requests"] <= 5


def test_a_plain_tar_is_listed_by_its_headers(s3):
    url = s3.put("d.tar", tarred({f"{n}": bytes(3 * MB) for n in range(4)}))
    with fetched(s3) as counts:
        assert len(nbfileops.browse(f"{url}/")) == 4
    assert counts["bytes"] < MB


def test_an_archive_that_is_no_part_of_the_pattern_is_not_opened(s3):
    s3.put("a.zip", zipped({"x.csv": b"n\n1\n"}))
    s3.put("b.zip", b"damaged")
    assert len(nbfileops.read(f"{s3.url}a*.zip/x.csv")) == 1
    rows = nbfileops.browse(f"{s3.url}*.zip/*", on_error="report")
    assert list(rows["status"]) == ["exists", "failed"]
