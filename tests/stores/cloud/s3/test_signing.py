"""The lighter request is signed as botocore's own would be."""

from hashlib import sha256
from urllib.parse import quote, urlencode

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from hypothesis import given
from hypothesis import strategies as st

from nbfileops.stores.cloud.s3.signing import Signer

HOST = "bucket.s3.example:9000"


@given(
    key=st.text() | st.text("/.a %"),
    query=st.dictionaries(st.text("aB-2", min_size=1, max_size=3), st.text(max_size=8)),
    metadata=st.dictionaries(st.text("ab-_1", min_size=1, max_size=3), st.text("a é\t,:")),
    digest=st.sampled_from([None, sha256(b"body").hexdigest()]),
    token=st.sampled_from([None, "to+ken"]),
)
def test_a_signature_equals_botocores(key, query, metadata, digest, token):
    target = f"/{quote(key)}?{urlencode(query, quote_via=quote)}".removesuffix("?")
    headers = {"Host": HOST} | {f"X-Amz-Meta-{name}": value for name, value in metadata.items()}
    login = Credentials("KEY", "sé/cret", token), "s3", "eu-west-1"
    Signer(*login).sign("PUT", f"https://{HOST}{target}", headers, digest)
    ours = headers.pop("Authorization")
    assert headers.get("X-Amz-Security-Token") == token

    request = AWSRequest("PUT", f"https://{HOST}{target}", headers)
    request.context["timestamp"] = headers["X-Amz-Date"]
    theirs = S3SigV4Auth(*login)
    text = theirs.string_to_sign(request, theirs.canonical_request(request))
    assert ours == (
        f"AWS4-HMAC-SHA256 Credential={theirs.scope(request)}, "
        f"SignedHeaders={theirs.signed_headers(theirs.headers_to_sign(request))}, "
        f"Signature={theirs.signature(text, request)}"
    )
