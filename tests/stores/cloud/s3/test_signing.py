"""Our signatures against botocore's. MinIO checks them too, in every test that uses it."""

import time
from hashlib import sha256
from unittest.mock import patch
from urllib.parse import quote, urlencode

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from hypothesis import given
from hypothesis import strategies as st

from nbfileops.stores.cloud.s3.signing import Signer

HOST = "bucket.s3.example:9000"
SIGNERS = {token: Signer("KEY", "sé/cret", token, "s3", "eu-west-1") for token in (None, "to+ken")}


@given(
    key=st.text() | st.text("/.a %"),
    query=st.dictionaries(st.text("aB-2", min_size=1, max_size=3), st.text(max_size=8)),
    metadata=st.dictionaries(st.text("ab-_1", min_size=1, max_size=3), st.text("a é\t,:")),
    digest=st.sampled_from([None, sha256(b"body").hexdigest()]),
    token=st.sampled_from(list(SIGNERS)),
    day=st.integers(20_000, 20_002),
)
def test_a_signature_equals_botocores(key, query, metadata, digest, token, day):
    target = f"/{quote(key)}?{urlencode(query, quote_via=quote)}".removesuffix("?")
    headers = {"Host": HOST} | {f"X-Amz-Meta-{name}": value for name, value in metadata.items()}
    with patch("time.gmtime", return_value=time.gmtime(day * 86_400)):
        SIGNERS[token].sign("PUT", target, headers, digest)
    ours = headers.pop("Authorization")
    assert headers.get("X-Amz-Security-Token") == token

    request = AWSRequest("PUT", f"https://{HOST}{target}", headers)
    request.context["timestamp"] = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(day * 86_400))
    theirs = S3SigV4Auth(Credentials("KEY", "sé/cret", token), "s3", "eu-west-1")
    text = theirs.string_to_sign(request, theirs.canonical_request(request))
    assert ours == (
        f"AWS4-HMAC-SHA256 Credential={theirs.scope(request)}, "
        f"SignedHeaders={theirs.signed_headers(theirs.headers_to_sign(request))}, "
        f"Signature={theirs.signature(text, request)}"
    )
