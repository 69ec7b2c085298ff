import gc
import io
import os
import random
import zipfile

import pandas as pd
import pyarrow.parquet as pq
import pytest

import nbfileops
from nbfileops import FileOpsError
from nbfileops.base.errors import error
from nbfileops.core.files import writers
from nbfileops.stores.local.upload import LocalUpload

FRAME = pd.DataFrame({"id": range(50), "city": ["Zürich", "東京"] * 25})


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(writers, "BLOCK", 1 << 20)


def test_any_seeks_and_reads_give_what_a_real_file_gives(local):
    chance = random.Random(1)
    data = chance.randbytes(700_000)
    expected = io.BytesIO(data)
    with nbfileops.open(local.put("f", data)) as file:
        for _ in range(200):
            offset, whence = chance.choice([(chance.randrange(720_000), 0), (-999, 2), (0, 1)])
            count = chance.choice([0, 1, 100, 70_000, 300_000, -1])
            assert file.seek(offset, whence) == expected.seek(offset, whence)
            assert file.read(count) == expected.read(count)


def test_only_what_is_asked_for_is_fetched_and_reading_on_takes_few_requests(local, fetched):
    data = bytes(8 << 20)
    with nbfileops.open(local.put("f", data)) as file:
        file.seek(-10, io.SEEK_END)
        file.read()
        file.seek(0)
        file.read(100)
        assert fetched == [10, 64 << 10]
        while file.read(4096):
            pass
    assert sum(fetched) == len(data) + 10
    assert len(fetched) < 8


@pytest.mark.rigs("local", "moto")
def test_pandas_pyarrow_and_zipfile_write_and_read_it(place):
    for name, mode in (("csv", "w"), ("csv", "wb"), ("parquet", "wb"), ("excel", "wb")):
        with nbfileops.open(f"{place.url}{mode}.{name}", mode) as file:
            getattr(FRAME, f"to_{name}")(file, index=False)
            file.flush()
            assert f"{mode}.{name}" not in place.files()
        with nbfileops.open(f"{place.url}{mode}.{name}", mode.replace("w", "r")) as file:
            pd.testing.assert_frame_equal(getattr(pd, f"read_{name}")(file), FRAME)
    with nbfileops.open(f"{place.url}wb.parquet") as file:
        assert pq.read_table(file, columns=["id"])["id"].to_pylist() == list(range(50))
    with nbfileops.open(f"{place.url}wb.excel") as file:
        assert zipfile.ZipFile(file).testzip() is None


def test_text_is_utf8_without_its_mark_unless_told_otherwise(local):
    with nbfileops.open(local.put("a", "\ufeffé\r\nb".encode()), "r") as file:
        assert list(file) == ["é\n", "b"]
    with nbfileops.open(f"{local.url}b", "w", encoding="cp1252", newline="\r\n") as file:
        file.write("é\n")
    assert local.files()["b"] == b"\xe9\r\n"


@pytest.mark.rigs("local", "moto")
@pytest.mark.parametrize("mode", ["w", "wb"])
def test_an_exception_publishes_nothing_and_leaves_nothing(place, mode, small_blocks):
    url = place.put("f", b"old")
    with pytest.raises(KeyError), nbfileops.open(url, mode) as file:  # noqa: PT012
        file.write(("x" if mode == "w" else b"x") * (3 << 20))
        raise KeyError
    assert file.closed
    assert place.files() == {"f": b"old"}


@pytest.mark.parametrize("mode", ["w", "wb"])
def test_closing_on_the_way_out_of_an_exception_publishes_nothing(local, mode):
    url = local.put("f", b"old")
    with pytest.warns(RuntimeWarning, match="during an exception"), pytest.raises(KeyError):  # noqa: PT012, PT031
        file = nbfileops.open(url, mode)
        try:
            file.write("half" if mode == "w" else b"half")
            raise KeyError
        finally:
            file.close()
    assert local.files() == {"f": b"old"}


def test_a_file_can_be_written_while_an_exception_is_handled(local):
    try:
        raise KeyError
    except KeyError:
        with nbfileops.open(f"{local.url}log", "w") as file:
            file.write("failed")
    assert local.files() == {"log": b"failed"}


@pytest.mark.parametrize("mode", ["w", "wb"])
def test_a_file_that_is_never_closed_is_not_published_and_says_so(local, mode):
    file = nbfileops.open(f"{local.url}f", mode)
    file.write("x" if mode == "w" else b"x")
    with pytest.warns(RuntimeWarning, match="never closed"):  # noqa: PT031
        del file
        gc.collect()
    assert local.files() == {}


@pytest.mark.parametrize("mode", ["w", "wb"])
def test_a_failed_write_that_was_caught_cannot_be_published(local, monkeypatch, small_blocks, mode):
    async def fail(*_):
        raise error("no_space", "Full.")

    file = nbfileops.open(f"{local.url}f", mode)
    with monkeypatch.context() as patch:
        patch.setattr(LocalUpload, "write", fail)
        with pytest.raises(FileOpsError, match="Full"):
            file.write(("x" if mode == "w" else b"x") * (2 << 20))
    with pytest.raises(FileOpsError, match="not published"):
        file.close()
    assert local.files() == {}


def test_a_small_file_is_sent_again_after_a_retryable_failure(local, monkeypatch):
    faults, finish = [error("connection_failed", "Lost.", retryable=True)], LocalUpload.finish

    async def flaky(upload):
        staged = await finish(upload)
        if faults:
            raise faults.pop()
        return staged

    monkeypatch.setattr(LocalUpload, "finish", flaky)
    with nbfileops.open(f"{local.url}f", "wb") as file:
        file.write(b"once")
    assert (local.files(), faults) == ({"f": b"once"}, [])


@pytest.mark.rigs("local", "moto")
def test_mode_x_refuses_a_file_that_is_there_or_arrives_meanwhile(place):
    file = nbfileops.open(f"{place.url}f", "xb")
    file.write(b"ours")
    url = place.put("f", b"theirs")
    with pytest.raises(FileExistsError):
        file.close()
    with pytest.raises(FileExistsError):
        nbfileops.open(url, "x")
    assert place.files() == {"f": b"theirs"}


@pytest.mark.rigs("local", "moto")
def test_two_versions_are_never_mixed(place):
    with nbfileops.open(place.put("f", bytes(200_000))) as file:
        file.read(10)
        place.put("f", b"1" * 200_001)
        with pytest.raises(FileOpsError) as raised:
            file.read()
    assert raised.value.code == "source_changed"


def test_read_only_refuses_writing(local):
    nbfileops.add_account("safe", local.url, read_only=True)
    with pytest.raises(PermissionError, match="safe is read-only"):
        nbfileops.open(f"{local.url}f", "w")
    nbfileops.remove_account("safe")
    nbfileops.FileOps.instance().read_only = True
    with pytest.raises(PermissionError, match=r"FileOps\.read_only"):
        nbfileops.open(f"{local.url}f", "xb")
    assert local.files() == {}


@pytest.mark.parametrize(
    ("name", "mode", "options", "code"),
    [
        ("missing", "r", {}, "source_not_found"),
        ("folder", "r", {}, "not_a_file"),
        ("folder", "w", {}, "not_a_file"),
        ("new/", "w", {}, "not_a_file"),
        ("f", "a", {}, "bad_option"),
        ("f", "r+", {}, "bad_option"),
        ("f", "rb", {"encoding": "utf-8"}, "bad_option"),
        ("f", "w", {"encoding": "klingon"}, "bad_option"),
        ("f", "w", {"decrypt_key": "key"}, "bad_option"),
    ],
)
def test_mistakes_are_named(local, name, mode, options, code):
    local.fill("f", "folder/")
    with pytest.raises(FileOpsError) as raised:
        nbfileops.open(local.url + name, mode, **options)
    assert raised.value.code == code
    assert local.files() == {"f": b"f"}


@pytest.mark.rigs("local", "minio")
def test_a_file_of_many_blocks_arrives_whole(place):
    data = random.Random(0).randbytes(2 * writers.BLOCK + 5)
    with nbfileops.open(f"{place.url}f", "wb") as file:
        file.write(data[:7])
        file.write(memoryview(data)[7:])
    assert place.files() == {"f": data}
    assert nbfileops.read(f"{place.url}f", parser="bytes", quiet=True)["content"].tolist() == [data]


@pytest.mark.parametrize("size", [10, 3 << 20])
def test_a_lost_reply_to_the_publish_is_no_failure(local, monkeypatch, small_blocks, size):
    commit = LocalUpload.commit

    async def lose_reply(upload):
        await commit(upload)
        raise error("connection_failed", "Lost.", retryable=True)

    monkeypatch.setattr(LocalUpload, "commit", lose_reply)
    with nbfileops.open(f"{local.url}f", "xb") as file:
        file.write(bytes(size))
    assert local.files() == {"f": bytes(size)}


@pytest.mark.rigs("local", "moto")
def test_a_name_in_another_unicode_form_is_that_file(place):
    place.put("e\u0301", b"old")
    with pytest.raises(FileNotFoundError, match="another Unicode form"):
        nbfileops.open(f"{place.url}\u00e9")
    with pytest.raises(FileExistsError):
        nbfileops.open(f"{place.url}\u00e9", "xb")
    with nbfileops.open(f"{place.url}\u00e9", "wb") as file:
        file.write(b"new")
    assert place.files() == {"e\u0301": b"new"}


def test_a_read_only_folder_is_guarded_through_a_link(local):
    local.put("safe/f", b"old")
    os.symlink("safe", f"{local.url}alias")
    nbfileops.add_account("safe", f"{local.url}safe/", read_only=True)
    with pytest.raises(PermissionError, match="safe is read-only"):
        nbfileops.open(f"{local.url}alias/f", "w")
