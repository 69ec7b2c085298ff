"""Finds an object's envelope, and reads its three versions into one form."""

import json
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field

from nbfileops.base.errors import FileOpsError, error
from nbfileops.core.run import Run
from nbfileops.stores.entries import Entry
from nbfileops.stores.locations import Location

INSTRUCTION = ".instruction"
LONGEST_INSTRUCTION = 1 << 20

CBC, GCM, COMMITTED_GCM = "AES/CBC/PKCS5Padding", "AES/GCM/NoPadding", "115"

_WRAPPED_KEYS = ("x-amz-3", "x-amz-key-v2", "x-amz-key")
_LENGTH = "x-amz-unencrypted-content-length"
_V3_WRAPS = {"02": "AES/GCM", "22": "RSA-OAEP-SHA1", "12": "kms+context"}


@dataclass(frozen=True)
class Envelope:
    url: str  # The object's.
    fields: Mapping[str, str] = field(repr=False)
    in_instruction_file: bool = False

    @property
    def wrapped_key(self) -> bytes:
        return self.binary(next(name for name in _WRAPPED_KEYS if name in self.fields))

    @property
    def wrap(self) -> str | None:
        """None where the kind of key decides."""
        if "x-amz-3" in self.fields:
            code = self._text("x-amz-w")
            return _V3_WRAPS.get(code, code)
        return self.fields.get("x-amz-wrap-alg")

    @property
    def body(self) -> str:
        """The body's algorithm, which is also the label that a wrap binds its key to."""
        if "x-amz-3" in self.fields:
            return self._text("x-amz-c")
        return self.fields.get("x-amz-cek-alg", CBC)

    @property
    def plain_size(self) -> int | None:
        stated = self.fields.get(_LENGTH, "")
        return int(stated) if stated.isdecimal() else None

    def binary(self, name: str) -> bytes:
        try:
            return b64decode(self._text(name))
        except ValueError:
            raise self.failure(f"{name} in its envelope is not base64.") from None

    def failure(self, cause: str) -> FileOpsError:
        return _failure(self.url, cause)

    def needs_key(self) -> FileOpsError:
        return error(
            "decryption_failed",
            f"{self.url} is encrypted on the client side, and is unreadable without its envelope "
            "and key. Name the key file with --decrypt-key.",
        )

    def _text(self, name: str) -> str:
        if name not in self.fields:
            raise self.failure(f"its envelope lacks {name}.")
        return self.fields[name]


def _failure(url: str, cause: str) -> FileOpsError:
    return error("decryption_failed", f"{url} cannot be decrypted: {cause}")


async def envelope_of(
    location: Location, entry: Entry, run: Run, *, look: bool = False
) -> Envelope | None:
    """None for a plain file. `entry` comes from a stat or a read, so that it has the metadata.

    `KEY.instruction` is asked for when the metadata points to one. Some clients leave no such
    trace, so pass `look` when a key was given, or when a listing showed that file.
    """
    metadata = entry.metadata
    if any(name in metadata for name in _WRAPPED_KEYS):
        return Envelope(location.url, metadata)
    if "x-amz-crypto-instr-file" in metadata:
        return None  # An instruction file itself.
    expected = _LENGTH in metadata or "x-amz-d" in metadata
    if not (look or expected):
        return None
    instruction = location.at(location.path + INSTRUCTION)
    try:
        fields = _fields(await run.retrying(lambda: _start_of(instruction), location.store))
    except FileOpsError as failure:
        # S3 denies a missing key to an account that may not list.
        if not failure.has_code("source_not_found", "unsafe_name", "access_denied"):
            raise
        if failure.code == "access_denied" and expected:
            raise
        fields = {}
    if any(name in fields for name in _WRAPPED_KEYS):
        return Envelope(location.url, {**fields, **metadata}, in_instruction_file=True)
    if expected:
        raise _failure(
            location.url, f"its envelope, {instruction.name}, is missing or damaged. Restore it."
        )
    return None


async def _start_of(file: Location) -> bytes:
    async with file.store.read(file.path, length=LONGEST_INSTRUCTION) as download:
        return b"".join([chunk async for chunk in download.chunks])


def _fields(document: bytes) -> dict[str, str]:
    try:
        fields = json.loads(document)
    except (ValueError, RecursionError):
        return {}
    return {name: str(value) for name, value in fields.items()} if isinstance(fields, dict) else {}
