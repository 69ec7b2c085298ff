"""Objects with client-side encryption are decrypted, or keep their envelopes, or stay."""

from dataclasses import replace

import pytest

from nbfileops import browse, copy, download, move, rename
from tests.core.files.encrypted import OBJECTS, encrypt, key_file
from tests.core.operations.helpers import refused, statuses
from tests.wrapping import once, raising, wrapped

INSTRUCTED = next(each for each in OBJECTS if each.instruction)
SEALED = encrypt(b"some plaintext")


@pytest.mark.parametrize("kind", ["aes", "rsa"])
def test_every_object_decrypts(s3, local, tmp_path, kind):
    objects = [each for each in OBJECTS if each.key == kind]
    assert any("x-amz-3" in f"{each.metadata}{each.instruction}" for each in objects)
    for each in objects:
        each.put(s3)
    s3.put("plain")
    with refused("decryption_failed", s3):
        download(s3.url + objects[0].name, local.url, decrypt_key=key_file(tmp_path, "wrong"))
    rows = download(s3.url, local.url, decrypt_key=key_file(tmp_path, "wrong"), on_error="report")
    assert local.files() == {"plain": b"plain"}
    assert (rows["error"] == "decryption_failed").sum() == len(objects)
    local.remove("plain")
    move(s3.url, local.url, decrypt_key=key_file(tmp_path, kind))
    assert local.files() == {each.name: each.plaintext for each in objects} | {"plain": b"plain"}
    assert s3.files() == {}


@pytest.mark.rigs("local", "moto", "gcs", "azurite")
def test_a_flipped_byte_leaves_no_file(place, s3, tmp_path):
    good, key = encrypt(bytes(9 << 20)), key_file(tmp_path, "aes")
    replace(good, body=good.body[:99] + bytes([good.body[99] ^ 1]) + good.body[100:]).put(s3, "bad")
    with refused("decryption_failed", place):
        move(s3.url + "bad", place.url + "bad", decrypt_key=key)
    move(good.put(s3), place.url, decrypt_key=key)
    download(place.url + good.name, tmp_path)
    assert (tmp_path / good.name).read_bytes() == good.plaintext
    assert set(s3.files()) == {"bad"}


@pytest.mark.rigs("moto", "minio")
@pytest.mark.parametrize("sealed", [SEALED, INSTRUCTED], ids=["metadata", "instruction"])
def test_without_a_key_nothing_leaves_s3(place, local, sealed):
    url = sealed.put(place, "a.txt")
    for source in (url, place.url + "*.txt", place.url + "a*", place.url, browse(url)):
        with refused("decryption_failed", place, local, match="--decrypt-key"):
            move(source, local.url, glob=True)
    local.put("a.txt", sealed.body)
    with refused("decryption_failed", place, local):
        move(url, local.url, if_exists="update")


@pytest.mark.parametrize("sealed", [SEALED, INSTRUCTED], ids=["metadata", "instruction"])
def test_within_s3_the_envelope_goes_along(s3, rigs, local, tmp_path, sealed):
    minio = rigs("minio").place()
    copy(sealed.put(s3, "in/a"), s3.url + "b")
    rename(s3.url + "b", "c")
    move(s3.url + "c", minio.url + "d/e")
    move(minio.url + "d", minio.url + "f")
    assert len(s3.files()) == len(minio.files()) == 1 + bool(sealed.instruction)
    key = key_file(tmp_path, sealed.key)
    download(minio.url + "f/e", local.url, decrypt_key=key)
    assert local.files() == {"e": sealed.plaintext}
    again = download(minio.url + "f/e", local.url, decrypt_key=key, if_exists="update")
    assert set(again["status"]) == {"skipped"}


def test_an_object_and_its_instruction_are_not_parted(s3):
    url = INSTRUCTED.put(s3, "a")
    with wrapped(once("copy_from", raising("access_denied"), ending=".instruction"), s3):
        rows = move(url, s3.url + "b", on_error="report")
    assert statuses(rows) == {"a": "access_denied", "a.instruction": "access_denied"}
    assert set(s3.files()) == {"a", "a.instruction", "b"}
    move(rows, if_exists="update")
    assert set(s3.files()) == {"b", "b.instruction"}


def test_an_object_that_is_skipped_at_the_last_moment_keeps_its_source(s3, rigs):
    url, minio = INSTRUCTED.put(s3, "a"), rigs("minio").place()
    with wrapped(once("commit", lambda: minio.put("a", b"other")), minio):
        rows = move(url, minio.url, if_exists="skip")
    assert statuses(rows) == {"a": "skipped", "a.instruction": "skipped"}
    assert (set(s3.files()), minio.files()) == ({"a", "a.instruction"}, {"a": b"other"})


def test_a_file_that_is_only_named_like_an_instruction_is_data(s3, local):
    s3.fill("a long enough name", "a long enough name.instruction")
    move(s3.url + "a long enough name", local.url)
    assert set(s3.files()) == {"a long enough name.instruction"}


def test_a_missing_key_file_fails_before_anything_starts(s3, local, tmp_path):
    s3.fill("plain")
    with pytest.raises(Exception, match=r"none\.key"):
        download(s3.url, local.url, decrypt_key=tmp_path / "none.key", background=True)
    assert local.files() == {}
