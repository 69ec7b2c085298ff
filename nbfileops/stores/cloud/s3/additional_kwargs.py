"""Turns fsspec's `s3_additional_kwargs` into headers. A key that cannot be honoured is refused."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import format_datetime
from hashlib import md5
from typing import Any

from nbfileops.base.errors import FileOpsError, error, suggestion
from nbfileops.base.secrets import remember

META = "x-amz-meta-"
ENCRYPTION = "x-amz-server-side-encryption"
KMS_KEY_ID = f"{ENCRYPTION}-aws-kms-key-id"
CUSTOMER_ALGORITHM = f"{ENCRYPTION}-customer-algorithm"
LOCK_MODE = "x-amz-object-lock-mode"
LEGAL_HOLD = "x-amz-object-lock-legal-hold"
TAGGING = "x-amz-tagging"
PAYER = "x-amz-request-payer"
OWNER = "x-amz-expected-bucket-owner"

CONTENT = {
    "CacheControl": "Cache-Control",
    "ContentDisposition": "Content-Disposition",
    "ContentEncoding": "Content-Encoding",
    "ContentLanguage": "Content-Language",
    "ContentType": "Content-Type",
    "Expires": "Expires",
}
_ON_WRITES = CONTENT | {
    "ACL": "x-amz-acl",
    "BucketKeyEnabled": f"{ENCRYPTION}-bucket-key-enabled",
    "GrantFullControl": "x-amz-grant-full-control",
    "GrantRead": "x-amz-grant-read",
    "GrantReadACP": "x-amz-grant-read-acp",
    "GrantWriteACP": "x-amz-grant-write-acp",
    "ObjectLockLegalHoldStatus": LEGAL_HOLD,
    "ObjectLockMode": LOCK_MODE,
    "ObjectLockRetainUntilDate": "x-amz-object-lock-retain-until-date",
    "SSEKMSEncryptionContext": f"{ENCRYPTION}-context",
    "SSEKMSKeyId": KMS_KEY_ID,
    "ServerSideEncryption": ENCRYPTION,
    "StorageClass": "x-amz-storage-class",
    "Tagging": TAGGING,
    "WebsiteRedirectLocation": "x-amz-website-redirect-location",
}
_ON_ALL = {"ExpectedBucketOwner": OWNER, "RequestPayer": PAYER}
_CUSTOMER = ("SSECustomerKey", "SSECustomerAlgorithm", "SSECustomerKeyMD5")
_KNOWN = {*_ON_WRITES, *_ON_ALL, *_CUSTOMER, "Metadata"}


@dataclass(frozen=True)
class Extras:
    on_all: Mapping[str, str]  # For each request to a bucket.
    on_writes: Mapping[str, str]  # For the request that begins a new object.
    customer_key: Mapping[str, str] = field(repr=False)  # For each that carries an object's bytes.


def read_extras(given: Mapping[str, Any]) -> Extras:
    given = {name: value for name, value in given.items() if value is not None}
    if unknown := sorted(given.keys() - _KNOWN):
        raise _refused(f"{unknown[0]} is not supported. Remove it.{suggestion(unknown[0], _KNOWN)}")

    def headers(names: Mapping[str, str]) -> dict[str, str]:
        return {names[name]: _text(name, given[name]) for name in given.keys() & names}

    metadata = {
        META + _text("Metadata", name).lower(): _text("Metadata", value)
        for name, value in given.get("Metadata", {}).items()
    }
    return Extras(headers(_ON_ALL), headers(_ON_WRITES) | metadata, _customer_key(given))


def _customer_key(given: Mapping[str, Any]) -> dict[str, str]:
    """As for botocore, the key is in base64 only if its MD5 is given too."""
    key, algorithm, digest = map(given.get, _CUSTOMER)
    if not key:
        if algorithm or digest:
            raise _refused("SSECustomerKey is missing. Add it.")
        return {}
    if not digest:
        raw = key if isinstance(key, bytes) else str(key).encode()
        key = b64encode(raw).decode()
        digest = b64encode(md5(raw, usedforsecurity=False).digest()).decode()
    remember(str(key))
    return {
        CUSTOMER_ALGORITHM: _text("SSECustomerAlgorithm", algorithm or "AES256"),
        f"{ENCRYPTION}-customer-key": _text("SSECustomerKey", key),
        f"{ENCRYPTION}-customer-key-md5": _text("SSECustomerKeyMD5", digest),
    }


def _text(name: str, value: object) -> str:
    if name in ("Expires", "ObjectLockRetainUntilDate"):
        return _time(name, value)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if not (text.isascii() and text.isprintable()):
        raise _refused(f"{name} holds a character that no header can carry. Use plain ASCII.")
    return text


def _time(name: str, value: object) -> str:
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        raise _refused(f"{name} is not a time. Write it like 2030-01-31T00:00:00Z.") from None
    time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return format_datetime(time, usegmt=True) if name == "Expires" else f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _refused(reason: str) -> FileOpsError:
    return error("bad_account", f"In fsspec's s3_additional_kwargs, {reason}")
