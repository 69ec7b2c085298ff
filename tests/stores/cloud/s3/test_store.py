"""The S3 store against moto and MinIO."""

import gzip
import hashlib
import json
import random

import pytest

import nbfileops
from nbfileops.core.engine import run
from nbfileops.stores.cloud.s3 import copying
from nbfileops.stores.contract import Access, Removed, WriteOptions
from tests.stores.cloud.s3.support import MIB, failure, listed, read, store_at, write

pytestmark = pytest.mark.rigs("moto", "minio")

NAMES = [
    *("a", "a?versionId=1", "a?", "a#b", "a+b", "a b", "a%20b", "a%2Fb", "a%", " a", "a ", "a=b"),
    *("a&amp;b", "<Key>", "a\tb", "a\nb", "a\rb", "a\x01b", "a\x7fb", "'\"", "f[1].csv", "f1.csv"),
    *("ðø©~日本😀", "a\\b", "a;b,c:d@e$!*()"),
]
LARGE = random.Random(1).randbytes(9 * MIB)


@pytest.fixture
def store(place):
    return store_at(place.url)


def new_bucket(place, **arguments):
    name = f"b-{place.folder[:-1]}"
    place.rig.client.create_bucket(Bucket=name, **arguments)
    nbfileops.add_account("second", f"s3://{name}/", **place.rig.settings)
    return name, store_at(f"s3://{name}/")


def test_odd_keys_name_themselves_in_every_call(place, store):
    names = list(filter(place.allows, NAMES))
    for name in names:
        write(store, f"{place.folder}in/{name}", name.encode())
    entries = listed(store, f"{place.folder}in/")
    assert [entry.path for entry in entries] == sorted(f"{place.folder}in/{n}" for n in names)
    for entry in entries:
        name = entry.path.removeprefix(f"{place.folder}in/")
        assert read(store, entry.path, expected=entry) == name.encode()
        run(store.copy_from(store, entry, f"{place.folder}out/{name}", overwrite=False))
    assert run(store.remove_many(entries[1::2])) == [Removed()] * len(entries[1::2])
    kept = {f"in/{name}": name.encode() for name in sorted(names)[::2]}
    assert place.files() == kept | {f"out/{name}": name.encode() for name in names}


@pytest.mark.parametrize("key", ["p//b", "p/../b", "../b", "./b", "/b", "//b", "p/./b", "p/."])
def test_a_key_that_looks_like_a_path_never_reaches_its_neighbour(place, key):
    name, store = new_bucket(place)
    neighbours = {"b": b"b", "p/b": b"p/b"}
    for path, data in neighbours.items():
        write(store, path, data)
    assert run(store.stat(key)) is None
    if place.rig.name == "minio":
        assert failure(write, store, key, b"odd", overwrite=True).code == "unsafe_name"
        assert failure(run, store.remove(key)).code == "unsafe_name"
    else:
        write(store, key, b"odd")
        assert read(store, key) == b"odd"
        entries = {entry.path: entry for entry in listed(store, "", recursive=True)}
        assert run(store.remove_many([entries[key]])) == [Removed()]
    keys = [found["Key"] for found in place.rig.client.list_objects_v2(Bucket=name)["Contents"]]
    assert {path: read(store, path) for path in keys} == neighbours


def test_too_long_a_key_is_refused(place, store):
    assert failure(write, store, place.folder + "é" * 512, b"").code == "unsafe_name"
    assert run(store.stat(place.folder + "é" * 512)) is None


def test_markers_are_folders_and_pages_are_in_order(place, store):
    place.fill("a-b", "a/x", "a0", "m/")
    found = [(e.path.removeprefix(place.folder), e.type) for e in listed(store, place.folder)]
    assert found == [
        *[("", "folder"), ("a-b", "file"), ("a/", "folder"), ("a0", "file"), ("m/", "folder")]
    ]
    assert run(store.stat(f"{place.folder}a/")).virtual
    assert not run(store.stat(f"{place.folder}m/")).virtual
    assert run(store.stat(f"{place.folder}a")) is None
    run(store.make_folder(f"{place.folder}a/"))
    assert place.rig.keys(f"{place.folder}a/") == [f"{place.folder}a/", f"{place.folder}a/x"]


def test_a_listing_may_start_after_any_text(place, store):
    names = ["a", "a b", "a-b/c", "a.b", "b/c", "b/d/e", "b0", "z", "é", "日本/x", "😀"]
    place.fill(*names)
    starts = [
        *names,
        "b/",
        "b//",
        "b/..",
        "b/../",
        ".",
        "/",
        "a\x01",
        "\U0010ffff",
        "b/d",
        "b" * 2000,
    ]
    for start in ["a", "u", *(place.folder + start for start in starts)]:
        for recursive in (True, False):
            everything = [e.path for e in listed(store, place.folder, recursive=recursive)]
            found = listed(store, place.folder, recursive=recursive, start_after=start)
            assert [e.path for e in found] == [p for p in everything if p > start], start


def test_listing_and_stat_agree(place, store):
    place.put("f", b"data")
    (row,) = listed(store, place.folder, prefix="f")
    entry = run(store.stat(row.path))
    assert (row.size, row.etag, row.modified) == (entry.size, entry.etag, entry.modified)
    assert row.storage_class == entry.storage_class == "STANDARD"
    assert entry.stated_md5 == hashlib.md5(b"data").hexdigest()


def test_buckets_are_listed_as_folders(place):
    place.put("f")
    nbfileops.add_account("all", "s3://", **place.rig.settings)
    service, inside = store_at("s3://"), f"{place.rig.bucket}/{place.folder}"
    assert (f"{place.rig.bucket}/", "folder") in [(e.path, e.type) for e in listed(service, "")]
    assert [entry.path for entry in listed(service, inside)] == [inside, f"{inside}f"]
    assert read(service, f"{inside}f") == b"f"
    assert failure(run, service.remove(f"{inside}f")).code == "unsupported"


def test_a_bucket_is_never_made_or_removed(place):
    name, store = new_bucket(place)
    assert failure(run, store.remove_folder("")).code == "unsupported"
    assert failure(run, store.remove("")).code == "unsupported"
    place.rig.client.delete_bucket(Bucket=name)
    assert failure(run, store.make_folder("")).code == "bucket_not_found"


def test_a_missing_bucket_is_not_a_missing_file(place):
    nbfileops.add_account("gone", "s3://no-such-bucket", **place.rig.settings)
    store = store_at("gone:")
    assert failure(run, store.stat("f")).code == "bucket_not_found"
    assert failure(listed, store, "").code == "bucket_not_found"


def test_bodies_are_not_decoded(place, store):
    packed, key = gzip.compress(b"text" * 100), f"{place.folder}f"
    place.rig.client.put_object(
        Bucket=place.rig.bucket, Key=key, Body=packed, ContentEncoding="gzip"
    )
    assert read(store, key) == packed


def test_ranges(place, store):
    place.put("f", b"0123456789")
    place.put("empty", b"")
    for start, length in [(0, 0), (0, 3), (4, None), (8, 9), (10, 1), (20, None)]:
        end = None if length is None else start + length
        assert (
            read(store, f"{place.folder}f", start=start, length=length) == b"0123456789"[start:end]
        )
    assert read(store, f"{place.folder}empty", length=5) == b""


def test_a_large_upload_appears_whole_with_its_metadata(place, store):
    key, metadata = f"{place.folder}f", {"plain": "a  b", "odd": " é\r\nX-Evil: 1"}
    write(store, key, LARGE, content_type="text/csv", metadata=metadata)
    entry = run(store.stat(key))
    assert (entry.content_type, entry.metadata) == ("text/csv", metadata)
    assert entry.etag.endswith("-2")
    assert entry.stated_md5 is None
    assert place.files() == {"f": LARGE}


@pytest.mark.parametrize("data", [b"new", LARGE], ids=["small", "large"])
def test_a_file_that_appears_before_the_commit_is_kept(place, store, data):
    upload = run(store.write(f"{place.folder}f", WriteOptions()))
    run(upload.write(data))
    assert run(upload.finish()).size == len(data)
    place.put("f", b"theirs")
    assert failure(run, upload.commit()).code == "target_exists"
    run(upload.abort())
    assert place.files() == {"f": b"theirs"}


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_copy_to_another_bucket_keeps_headers_metadata_and_tags(
    place, store, in_parts, monkeypatch
):
    if in_parts:
        monkeypatch.setattr(copying, "LARGEST_IN_ONE", 5 * MIB)
        monkeypatch.setattr(copying, "SMALLEST_PART", 5 * MIB)
    client, key = place.rig.client, f"{place.folder}f"
    kept = {
        "ContentType": "text/csv",
        "ContentEncoding": "gzip",
        "ContentLanguage": "is",
        "ContentDisposition": 'attachment; filename="a b.csv"',
        "CacheControl": "max-age=5",
        "Metadata": {"x-amz-key-v2": "a+b/c==", "x-amz-matdesc": "{}"},
    }
    client.put_object(Bucket=place.rig.bucket, Key=key, Body=LARGE, Tagging="team=a%20b", **kept)
    name, target = new_bucket(place, CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    assert target.can_copy_from(store)
    run(target.copy_from(store, run(store.stat(key)), "copy", overwrite=False))
    copy = client.get_object(Bucket=name, Key="copy")
    copy["Metadata"] = {name.lower(): value for name, value in copy["Metadata"].items()}
    assert {field: copy[field] for field in kept} == kept
    assert copy["Body"].read() == LARGE
    assert copy["ETag"].endswith('-2"') == in_parts
    tags = client.get_object_tagging(Bucket=name, Key="copy")["TagSet"]
    assert tags == [{"Key": "team", "Value": "a b"}]


def test_a_copy_takes_no_other_version_and_replaces_nothing(place, store):
    place.fill("source", "target")
    entry, target = run(store.stat(f"{place.folder}source")), f"{place.folder}target"
    assert (
        failure(run, store.copy_from(store, entry, target, overwrite=False)).code == "target_exists"
    )
    place.put("source", b"SOURCE")
    assert (
        failure(run, store.copy_from(store, entry, target, overwrite=True)).code == "source_changed"
    )
    assert place.files() == {"source": b"SOURCE", "target": b"target"}


@pytest.mark.parametrize("count", [4, 30], ids=["by heads", "by listing"])
def test_a_batch_keeps_what_has_changed(place, store, count):
    place.rig.put_many([f"{place.folder}f{number:02}" for number in range(count)])
    entries = listed(store, place.folder, prefix="f")
    changed = b"x" * entries[1].size
    place.put("f01", changed)
    place.remove("f02")
    outcomes = [getattr(outcome, "code", "gone") for outcome in run(store.remove_many(entries))]
    assert outcomes == ["gone", "source_changed", "source_not_found", *["gone"] * (count - 3)]
    assert place.files() == {"f01": changed}


def test_a_versioned_bucket_says_that_it_keeps_the_bytes(place):
    name, store = new_bucket(place)
    place.rig.client.put_bucket_versioning(
        Bucket=name, VersioningConfiguration={"Status": "Enabled"}
    )
    for key in "abc":
        write(store, key, b"data")
    first, *others = listed(store, "")
    assert run(store.remove("a", expected=first)) == Removed(kept_version=True)
    assert run(store.remove_many(others)) == [Removed(kept_version=True)] * 2


@pytest.mark.rigs("moto")
def test_a_marker_that_holds_bytes_is_kept(place, store):
    place.put("d/", b"bytes")
    run(store.make_folder(f"{place.folder}d/"))
    assert failure(run, store.remove_folder(f"{place.folder}d/")).code == "folder_not_empty"
    assert place.rig.get(f"{place.folder}d/") == b"bytes"


@pytest.mark.rigs("moto")
def test_an_archived_object_is_named(place, store):
    key = f"{place.folder}cold"
    place.rig.client.put_object(Bucket=place.rig.bucket, Key=key, Body=b"x", StorageClass="GLACIER")
    entry = run(store.stat(key))
    assert entry.storage_class == "GLACIER"
    assert failure(read, store, key).code == "archived"
    refused = failure(run, store.copy_from(store, entry, f"{place.folder}warm", overwrite=False))
    assert refused.code == "archived"
    assert key in refused.message


@pytest.mark.rigs("moto")
def test_a_file_under_kms_has_no_md5_and_its_copy_keeps_the_key(place, store):
    client, key = place.rig.client, f"{place.folder}f"
    kept = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "ours", "StorageClass": "STANDARD_IA"}
    client.put_object(Bucket=place.rig.bucket, Key=key, **kept)
    entry = run(store.stat(key))
    assert entry.stated_md5 is None
    run(store.copy_from(store, entry, f"{key}2", overwrite=False))
    copy = client.head_object(Bucket=place.rig.bucket, Key=f"{key}2")
    assert {field: copy.get(field) for field in kept} == kept


@pytest.mark.rigs("moto")
def test_access(place, store):
    for acl in ("public-read", "authenticated-read", "private"):
        place.rig.client.put_object(Bucket=place.rig.bucket, Key=place.folder + acl, ACL=acl)
        assert run(store.access(place.folder + acl)) == Access(acl == "public-read", "webfile")


@pytest.mark.rigs("minio")
def test_an_object_that_a_policy_opens_is_public(place):
    rig = place.rig
    place.fill("open", "private")
    statement = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": f"arn:aws:s3:::{rig.bucket}/{place.folder}open",
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    rig.client.put_bucket_policy(Bucket=rig.bucket, Policy=policy)
    rows = nbfileops.delete(place.url + "*", glob=True, acl=True, dry_run=True)
    rig.client.delete_bucket_policy(Bucket=rig.bucket)
    assert list(rows["public"]) == [True, False]
