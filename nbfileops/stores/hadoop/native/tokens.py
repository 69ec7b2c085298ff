"""Makes Hadoop's token file out of a delegation token in its URL form."""

from base64 import urlsafe_b64decode
from io import BytesIO

from nbfileops.base.errors import error

_ONE_BYTE = 127  # The largest count that Hadoop writes as a single byte.


def token_file(token: str, service: str) -> bytes:
    """The token is relabelled for HDFS at `service`: one from WebHDFS is just as valid there."""
    try:
        fields = BytesIO(urlsafe_b64decode(token.strip() + "=="))
        identifier, password, kind = _take(fields), _take(fields), _take(fields)
    except (ValueError, IndexError):
        identifier = password = kind = b""
    if not kind or not identifier.startswith(b"\0"):
        raise error(
            "bad_account",
            "The delegation_token is not a Hadoop token. "
            "Give the urlString that WebHDFS's GETDELEGATIONTOKEN returns.",
        )
    name = service.encode()
    values = (name, identifier, password, b"HDFS_DELEGATION_TOKEN", name)
    # The mark, format 0, one token under its alias, and no secret keys.
    return b"HDTS\0\1" + b"".join(map(_counted, values)) + b"\0"


def _take(fields: BytesIO) -> bytes:
    size = fields.read(1)[0]
    if size > _ONE_BYTE:
        size = int.from_bytes(fields.read(max(0, 0x90 - size))[:4])
    return fields.read(size)


def _counted(value: bytes) -> bytes:
    size = len(value)
    return (bytes([size]) if size <= _ONE_BYTE else b"\x8e" + size.to_bytes(2)) + value
