"""Azure, against Azurite."""

import gzip
import hashlib
import random
from base64 import b64encode
from dataclasses import replace

import pytest
from azure.storage.blob import ContentSettings

import nbfileops
from nbfileops.core import engine
from nbfileops.stores.cloud.azure import listing
from nbfileops.stores.cloud.azure import upload as blocks
from nbfileops.stores.contract import Access, Removed, WriteOptions
from nbfileops.stores.entries import to_entries
from tests.names import ODD_NAMES
from tests.stores.cloud.clouds import client_at, failure

DATA = random.Random(0).randbytes(5500)


@pytest.fixture
def place(rigs, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 1000)
    return rigs("azurite").place()


@pytest.fixture
def client(place):
    return client_at(place.url)


def blob(place, path):
    return place.rig.container.get_blob_client(place.folder + path)


def copy(client, source, target, overwrite=False):
    store = client.store
    engine.run(
        store.copy_from(store, client.stat(source), client.top + target, overwrite=overwrite)
    )


@pytest.mark.parametrize("size", [0, 1000, 1001, 5000, 5500])
def test_an_upload_stores_the_md5_of_the_whole_file(place, client, size):
    client.write("f", DATA[:size])
    assert place.files() == {"f": DATA[:size]}
    stored = blob(place, "f").get_blob_properties().content_settings.content_md5
    assert stored.hex() == client.stat("f").stated_md5 == hashlib.md5(DATA[:size]).hexdigest()


@pytest.mark.parametrize("size", [10, 5500])
def test_the_server_refuses_bytes_that_were_damaged_on_the_way(place, client, monkeypatch, size):
    place.put("f", b"old")
    send = client.store.blobs.service.client.send

    def damage(request, **options):
        is_data = "Content-MD5" in request.headers
        return send(replace(request, body=request.body[::-1]) if is_data else request, **options)

    monkeypatch.setattr(client.store.blobs.service.client, "send", damage)
    assert "MD5" in failure(client.write, "f", DATA[:size], overwrite=True).message
    assert place.files() == {"f": b"old"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_writers_never_mix_their_blocks(place, client, overwrite):
    ours, theirs = (client.stage("f", data, overwrite=overwrite) for data in (DATA, DATA[::-1]))
    engine.run(ours.commit())
    lost = failure(engine.run, theirs.commit())
    assert (lost.code, lost.retryable) == (
        "store_error" if overwrite else "target_exists",
        overwrite,
    )
    engine.run(theirs.abort())
    assert place.files() == {"f": DATA}


def test_an_abort_leaves_the_old_blob_in_its_version(place, client):
    place.put("f", b"old")
    before = client.stat("f")
    engine.run(client.stage("f", DATA, overwrite=True).abort())
    assert client.stat("f") == before


def test_blocks_that_another_tool_left_do_not_stand_in_the_way(place, client):
    blob(place, "f").stage_block("block-0000001", b"left behind")
    client.write("f", DATA)
    assert place.files() == {"f": DATA}


def test_a_file_past_the_limit_is_refused_at_once(client):
    upload = engine.run(client.store.write("f", WriteOptions(size=10**12)))
    assert upload.part_size * 50_000 >= 10**12
    assert (
        failure(engine.run, client.store.write("f", WriteOptions(size=10**15))).code == "too_large"
    )


def test_a_gzip_encoded_blob_is_read_as_stored(place, client):
    packed = gzip.compress(b"text" * 99)
    blob(place, "f").upload_blob(packed, content_settings=ContentSettings(content_encoding="gzip"))
    assert client.read("f") == packed
    assert client.read("f", start=3, length=5) == packed[3:8]
    assert client.read("f", start=999) == client.read("f", length=0) == b""


def test_metadata_that_azure_forbids_comes_back_as_it_was(place, client):
    metadata = {
        "x-amz-key-v2": "a+b/c==",
        "x_amz_key_v2": "another",
        "1st": " padded ",
        "größe 😀": "日本\r\nx-ms-meta-b: c",
        "a_x002d_b": "=?UTF-8?B?YQ==?=",
        "hdi_isfolder": "true",
        "empty": "",
    }
    client.write("f", b"", metadata=metadata, content_type="text/csv\r\nX: y")
    assert client.stat("f").metadata == metadata
    assert client.list()["f"].type == "file"
    stored = blob(place, "f").get_blob_properties().metadata
    assert stored["x_amz_key_v2"] == "another"
    assert all(name.isidentifier() and name.isascii() for name in stored)


def test_a_stored_md5_that_is_none_is_not_believed(place, client):
    in_hex = hashlib.md5(b"x").hexdigest().encode()
    place.put("f", b"x")
    blob(place, "f").set_http_headers(ContentSettings(content_md5=bytearray(in_hex)))
    assert client.stat("f").stated_md5 is None


def test_an_archived_blob_is_listed_but_neither_read_nor_copied(place, client):
    place.put("f")
    blob(place, "f").set_standard_blob_tier("Archive")
    assert client.list()["f"].storage_class == client.stat("f").storage_class == "Archive"
    assert failure(client.read, "f").code == failure(copy, client, "f", "g").code == "archived"
    assert set(client.list()) == {"f"}


def test_blobs_that_grow_in_place_say_so_and_are_copied_in_their_kind(place, client):
    blob(place, "log").upload_blob(b"line", blob_type="AppendBlob")
    blob(place, "disk").upload_blob(bytes(512), blob_type="PageBlob")
    place.put("plain")
    copy(client, "log", "log2")
    listed = client.list()
    growing = {p for p, e in listed.items() if e.storage_class in client.abilities.growing_classes}
    assert growing == {"log", "log2", "disk"}
    assert client.stat("log").storage_class == listed["log"].storage_class == "AppendBlob"


def test_a_copy_keeps_properties_and_never_empties_an_old_target(place, client):
    client.write("f", DATA, content_type="text/csv", metadata={"a-b": "c"})
    place.put("old")
    copy(client, "f", "new", overwrite=True)
    source, made = client.stat("f"), client.stat("new")
    assert (made.stated_md5, made.content_type, made.metadata) == (
        source.stated_md5,
        "text/csv",
        {"a-b": "c"},
    )
    assert failure(copy, client, "f", "old", overwrite=True).code == "unsupported"
    assert place.files() == {"f": DATA, "new": DATA, "old": b"old"}


@pytest.mark.parametrize("flag", ["hdi_isfolder", "Hdi_isFolder", "is_directory"])
def test_other_tools_folder_blobs_are_folders(place, client, flag):
    for name in ("empty", "full"):
        blob(place, name).upload_blob(b"", metadata={flag: "true"})
    blob(place, "data").upload_blob(b"bytes", metadata={flag: "true"})
    place.fill("full/x", "full-1")
    assert set(client.list()) == {"empty/", "full/", "full-1", "data"}
    assert set(client.list(recursive=True)) == {"empty/", "full/", "full/x", "full-1", "data"}
    assert client.stat("empty") is None
    assert not client.stat("empty/").virtual
    assert failure(client.read, "empty").code == "source_not_found"
    assert failure(client.remove, "empty").code == "source_not_found"
    assert failure(client.remove_folder, "full/").code == "folder_not_empty"
    client.remove_folder("empty/")
    assert set(place.files()) == {"full", "full/x", "full-1", "data"}


def test_removing_a_folder_spares_the_file_of_its_name_and_a_marker_with_bytes(place, client):
    place.fill("a", "a/")
    place.put("b/", b"bytes")
    client.remove_folder("a/")
    assert failure(client.remove_folder, "b/").code == "folder_not_empty"
    assert (place.files(), place.folders()) == ({"a": b"a"}, {"b/"})


@pytest.mark.parametrize("name", ["a\\b", "a/b.", "x/../a/b", "a/./b", "n" * 1025])
def test_a_name_that_azure_would_read_as_another_is_refused(place, client, name):
    place.put("a/b")
    assert client.stat(name) is None
    for action in (client.read, client.remove, lambda path: client.write(path, b"")):
        assert failure(action, name).code == "unsafe_name"
    assert place.files() == {"a/b": b"a/b"}


def test_a_batch_removes_only_the_expected_versions(place, client, monkeypatch):
    place.fill(*ODD_NAMES, "changed", "gone", "odd tag")
    listed = client.list()
    place.put("changed", b"new")
    place.remove("gone")
    listed["odd tag"] = replace(listed["odd tag"], etag='x"\r\nIf-Match: *')
    sent, send = [], client.store.blobs.service.client.send
    monkeypatch.setattr(
        client.store.blobs.service.client, "send", lambda r, **how: sent.append(r) or send(r, **how)
    )
    outcomes = dict(
        zip(listed, engine.run(client.store.remove_many([*listed.values()])), strict=True)
    )
    assert [outcomes.pop(name).code for name in ("changed", "gone", "odd tag")] == [
        *("source_changed", "source_not_found", "source_changed")
    ]
    assert set(outcomes.values()) == {Removed()}
    assert set(place.files()) == {"changed", "odd tag"}
    assert len(sent) <= 6


def test_snapshots_and_leases_protect_a_blob(place, client):
    place.fill("snapped", "leased")
    blob(place, "snapped").create_snapshot()
    blob(place, "leased").acquire_lease()
    assert "snapshots" in failure(client.remove, "snapped").message
    assert "lease" in failure(client.write, "leased", b"", overwrite=True).message
    assert place.files() == {"snapped": b"snapped", "leased": b"leased"}


def test_the_bare_scheme_lists_containers_and_leads_into_them(place):
    place.put("f")
    root = client_at("az://", **place.rig.settings)
    assert root.list()["azurite/"].type == "folder"
    assert root.read(f"azurite/{place.folder}f") == b"f"
    assert set(root.list(f"azurite/{place.folder}")) == {f"azurite/{place.folder}f"}
    assert "az://azurite/" in set(nbfileops.browse("az://")["path"])


def test_a_missing_container_is_never_a_missing_file(place):
    client = client_at("az://missing/", **place.rig.settings)
    actions = [client.list, client.stat, client.read, client.remove]
    for action in (*actions, lambda path: client.write(path, b"x")):
        assert failure(action, "x").code == "bucket_not_found"
    assert failure(client.make_folder, "").code == "bucket_not_found"


def test_public_blobs_are_told_apart_and_read_without_a_login(place, client):
    name = f"public{place.folder[:-1]}"
    place.rig.service.create_container(name, public_access="blob").upload_blob("f", b"open")
    place.put("f")
    assert client.access("f") == Access(False, None)
    assert client_at(f"az://{name}/", **place.rig.settings).access("f").public
    anonymous = client_at("az://", endpoint_url=place.rig.endpoint, anon=True)
    assert anonymous.read(f"{name}/f") == b"open"
    assert failure(anonymous.read, f"azurite/{place.folder}f").code == "access_denied"


def test_names_that_xml_cannot_hold_and_pages_that_are_no_listing():
    page = (
        b"<EnumerationResults><Blobs><Blob><Name Encoded='true'>a%EF%BF%BF%25</Name><Properties>"
        b"<Last-Modified>Sun, 06 Nov 1994 08:49:37 GMT</Last-Modified><Etag>0x1</Etag>"
        b"<Content-Length>3</Content-Length></Properties></Blob></Blobs></EnumerationResults>"
    )
    [entry] = to_entries(listing.blobs(page).entries)
    assert (entry.path, entry.modified.isoformat()) == ("a\uffff%", "1994-11-06T08:49:37+00:00")
    for other in (b"", b"<html>Log in to the guest network</html>", page[:-9], b64encode(page)):
        assert failure(listing.blobs, other).code == "store_error"
