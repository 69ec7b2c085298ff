"""A checksum that no server checked never stands for a file's bytes."""

import re
from hashlib import md5

import pytest
from azure.storage.blob import ContentSettings

import nbfileops
from tests.stores.cloud.s3.support import Front

OURS, THEIRS = b"the only copy", b"another file!"


def assert_not_lost(rows, source, target):
    """The target was older or newer, so the move replaced it or was refused."""
    (status,) = rows["status"]
    assert (target if status == "moved" else source).files() == {"f": OURS}


@pytest.mark.rigs("local", "minio", "azurite", "gcs")
def test_azures_content_md5_does_not_prove_a_target(rigs, place):
    target = rigs("azurite").place()
    target.put("f", THEIRS)
    blob = target.rig.container.get_blob_client(target.folder + "f")
    blob.set_http_headers(ContentSettings(content_md5=bytearray(md5(OURS).digest())))
    rows = nbfileops.move(place.put("f", OURS), target.url, if_exists="update", on_error="report")
    assert_not_lost(rows, place, target)


@pytest.mark.rigs("local", "minio", "azurite", "gcs")
def test_an_etag_that_only_looks_like_an_md5_does_not_prove_a_target(place, s3):
    true, invented = (md5(data).hexdigest() for data in (THEIRS, OURS))

    def inventing(request):
        status, headers, body = front.forward(request)
        headers = {name: re.sub(true, invented, value) for name, value in headers.items()}
        return status, headers, body.replace(true.encode(), invented.encode())

    s3.put("f", THEIRS)
    with Front(s3.rig) as front:
        front.store()
        nbfileops.remove_account(s3.rig.name)
        front.answer = inventing
        rows = nbfileops.move(place.put("f", OURS), s3.url, if_exists="update", on_error="report")
    assert_not_lost(rows, place, s3)
