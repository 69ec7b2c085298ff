import hashlib
import os
import re

import pandas as pd
import pytest

import nbfileops
from nbfileops import FileOpsError
from tests.api.datasets.lake import traffic
from tests.stores.cloud.s3.support import Front


def listing(place, files):
    for path, data in files.items():
        place.put(path, data)
    return nbfileops.browse(place.url, recursive=True)


def put_in_parts(place, path, data):
    client, where = place.rig.client, {"Bucket": place.rig.bucket, "Key": place.folder + path}
    where["UploadId"] = client.create_multipart_upload(**where)["UploadId"]
    tag = client.upload_part(**where, PartNumber=1, Body=data)["ETag"]
    parts = {"Parts": [{"ETag": tag, "PartNumber": 1}]}
    client.complete_multipart_upload(**where, MultipartUpload=parts)


def table(frame, *columns):
    return frame[["relative_path", *columns]].to_numpy().tolist()


def test_duplicates_on_s3_come_from_tags_most_wasteful_first(s3, capsys):
    files = {
        "a": b"x",
        "a2": b"x",
        "b": b"long",
        "b (copy)": b"long",
        "e": b"",
        "e2": b"",
        "u": b"uu",
    }
    frame = listing(s3, files)
    with traffic(s3) as seen:
        found = frame.files.duplicates()
    assert seen["reads"] == 4
    assert table(found, "group", "redundant", "compared") == [
        ["b", 1, False, "checksum"],
        ["b (copy)", 1, True, "checksum"],
        ["a", 2, False, "checksum"],
        ["a2", 2, True, "checksum"],
    ]
    assert capsys.readouterr().out == ""


def test_equal_size_and_time_make_no_duplicate_but_equal_bytes_do(local, capsys):
    for path, data in {"a": b"one", "b": b"two", "c": b"one"}.items():
        os.utime(local.put(path, data), (0, 0))
    files = nbfileops.browse(local.url)
    assert files["etag"].nunique() == 1
    assert files.files.duplicates().empty
    assert "3 files share a size" in capsys.readouterr().out
    found = files.files.duplicates(verify=True)
    assert table(found, "compared") == [["a", "checksum"], ["c", "checksum"]]
    local.put("c", b"new")
    with pytest.raises(FileOpsError, match="has changed"):
        files.files.duplicates(verify=True)


def test_verify_finds_duplicates_across_stores_and_part_sizes(local, s3):
    put_in_parts(s3, "parts", b"same")
    both = pd.concat([listing(local, {"disk": b"same"}), listing(s3, {"whole": b"same"})])
    assert both.files.duplicates().empty
    assert sorted(both.files.duplicates(verify=True)["name"]) == ["disk", "parts", "whole"]


@pytest.mark.parametrize(("is_amazon", "compared"), [(True, "etag"), (False, "checksum")])
def test_only_amazons_tags_are_proof(s3, monkeypatch, is_amazon, compared):
    files = listing(s3, {"a/f": b"same", "b/f": b"same"})
    monkeypatch.setattr("nbfileops.stores.cloud.s3.route.Route.is_aws", is_amazon)
    for verify in (False, True):
        assert files.files.duplicates(verify=verify)["compared"].tolist() == [compared] * 2
    differences = files[:1].files.diff(files[1:], on="name", verify=True)
    assert table(differences, "difference", "compared") == [["a/f", "same", compared]]


@pytest.mark.parametrize("tag", ["ab" * 16, "ab" * 16 + "-2"])
def test_one_tag_for_other_bytes_makes_nothing_redundant(s3, tag):
    for path, data in {"a/f": b"AAAA", "b/f": b"BBBB", "c/f": b"AAAA"}.items():
        s3.put(path, data)

    def with_one_tag(request):
        request.headers = {k: v for k, v in request.headers.items() if k.lower() != "if-match"}
        status, headers, body = front.forward(request)
        headers = {k: f'"{tag}"' if k.lower() == "etag" else v for k, v in headers.items()}
        if "list-type" in request.query:
            body = re.sub(rb"<ETag>.*?</ETag>", f'<ETag>"{tag}"</ETag>'.encode(), body)
            headers = {}
        return status, headers, body

    with Front(s3.rig) as front:
        front.answer = with_one_tag
        front.store()
        files = nbfileops.browse(s3.url, recursive=True, account="front")
        assert set(files["etag"]) == {tag}
        assert table(files.files.duplicates(), "redundant") == [["a/f", False], ["c/f", True]]


def test_a_file_is_no_duplicate_of_itself(local, s3):
    once = listing(s3, {"f": b"data"})
    nbfileops.add_account("other", s3.url, **s3.rig.settings)
    respelled = once.assign(path=once["path"].str.replace("-bucket/", "-bucket@us-east-1/"))
    assert pd.concat([once, once, respelled, once.assign(account="other")]).files.duplicates().empty
    local.put("real/f", b"data")
    os.symlink("real", f"{local.url}alias")
    os.symlink("real/f", f"{local.url}link")
    twice = nbfileops.browse(f"{local.url}real/", f"{local.url}alias/", local.url)
    assert twice["name"].tolist().count("f") == 2
    assert twice.files.duplicates(verify=True).empty


@pytest.mark.rigs("asyncssh")
def test_a_file_is_not_redundant_beside_its_other_url(place, capsys):
    remote = listing(place, {"f": b"data"})
    on_disk = place.rig.disk / place.folder / "f"
    twice = pd.concat([remote, nbfileops.browse(on_disk)])
    assert twice.files.duplicates(verify=True)["redundant"].tolist() == [False, False]
    assert "may be that very file" in capsys.readouterr().out
    later = twice.assign(modified=twice["modified"] + pd.to_timedelta([0, 90], "s"))
    assert later.files.duplicates(verify=True)["redundant"].tolist() == [False, True]


def test_diff_says_what_it_compared_and_what_it_cannot_know(rigs, capsys):
    source, backup = rigs("moto").place(), rigs("moto").place()
    put_in_parts(backup, "parts", b"data")
    common = {"empty": b"", "equal": b"data"}
    here = listing(source, common | {"edited": b"a", "grown": b"ab", "new": b"n", "parts": b"data"})
    there = listing(backup, common | {"edited": b"b", "grown": b"a", "old": b"o"})
    result = here.files.diff(there)
    assert table(result, "difference", "compared") == [
        ["edited", "unknown", "size"],
        ["empty", "same", "size"],
        ["equal", "same", "etag"],
        ["grown", "different", "size"],
        ["new", "missing", "name"],
        ["old", "extra", "name"],
        ["parts", "unknown", "size"],
    ]
    assert "2 pairs" in capsys.readouterr().out
    assert list(result.columns[:4]) == ["path", "size", "etag", "status"]
    assert result["path"].isna().tolist() == (result["difference"] == "extra").tolist()
    assert table(here.files.diff(there, verify=True).iloc[[0, 2, 6]], "difference", "compared") == [
        ["edited", "different", "checksum"],
        ["equal", "same", "checksum"],
        ["parts", "same", "checksum"],
    ]


def test_equal_weak_tags_of_two_files_show_nothing(local):
    for path, data in {"a/f": b"one", "b/f": b"two"}.items():
        os.utime(local.put(path, data), (0, 0))
    a, b = (nbfileops.browse(local.url + folder) for folder in "ab")
    assert a.files.diff(b)["difference"].tolist() == ["unknown"]
    assert a.files.diff(b, verify=True)["difference"].tolist() == ["different"]


def test_one_folder_listed_twice_is_compared_by_version(local):
    before = listing(local, {"kept": b"1", "edited": b"1"})
    after = listing(local, {"edited": b"22"})
    assert table(after.files.diff(before), "difference", "compared") == [
        ["edited", "changed", "version"],
        ["kept", "unchanged", "version"],
    ]


def test_diff_refuses_listings_that_would_mislead(local):
    files = listing(local, {"a/f": b"1", "b/f": b"2"})
    with pytest.raises(FileOpsError, match="no name of its own"):
        files.files.diff(files, on="name")
    with pytest.raises(FileOpsError, match="failed to list"):
        files.files.diff(nbfileops.browse(f"{local.url}absent/", on_error="report"))


def test_diff_pairs_names_that_differ_only_in_unicode_form(rigs):
    composed, apart = "\u00e9", "e\u0301"
    here = listing(rigs("local").place(), {composed: b"1", f"2{composed}": b"1"})
    there = listing(rigs("local").place(), {apart: b"1", f"2{composed}": b"1", f"2{apart}": b"22"})
    assert table(here.files.diff(there, verify=True), "difference") == [
        [f"2{apart}", "extra"],
        [f"2{composed}", "same"],
        [composed, "same"],
    ]


@pytest.mark.rigs("azurite")
def test_a_checksum_that_the_server_never_checked_proves_nothing(place):
    from azure.storage.blob import ContentSettings

    place.put("a/f", b"ours")
    place.put("b/f", b"else")
    stated = ContentSettings(content_md5=bytearray(hashlib.md5(b"ours").digest()))
    place.rig.container.get_blob_client(f"{place.folder}b/f").set_http_headers(stated)
    a, b = (nbfileops.browse(f"{place.url}{name}/") for name in "ab")
    assert a.files.diff(b, verify=True)["difference"].tolist() == ["different"]
    assert pd.concat([a, b]).files.duplicates(verify=True).empty
