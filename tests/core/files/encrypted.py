"""Objects that AWS's own clients encrypted, and a way to put them on an S3 rig."""

import json
import os
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests import ROOT

CASES = [
    json.loads(file.read_text()) for file in sorted((ROOT / "tests/cases").glob("encrypted*.json"))
]
KEYS = {kind: b64decode(key) for each in CASES for kind, key in each.get("keys_base64", {}).items()}


@dataclass(frozen=True)
class Encrypted:
    name: str
    key: str  # "aes" or "rsa".
    metadata: dict
    body: bytes = field(repr=False)
    plaintext: bytes = field(repr=False)
    instruction: str | None = None

    def put(self, place, path=None):
        """Store it, with its instruction file if it has one. Gives its URL."""
        path, rig = path or self.name, place.rig
        rig.client.put_object(
            Bucket=rig.bucket, Key=place.folder + path, Body=self.body, Metadata=self.metadata
        )
        if self.instruction:
            place.put(f"{path}.instruction", self.instruction.encode())
        return place.url + path


OBJECTS = [
    Encrypted(
        each["name"],
        each["key"],
        each["metadata"],
        b64decode(each["body_base64"]),
        each["plaintext"].encode(),
        each.get("instruction"),
    )
    for cases in CASES
    for each in cases["objects"]
]
BY_NAME = {each.name: each for each in OBJECTS}


def key_file(folder, kind):
    """The path of the "aes" or "rsa" key, or of a "wrong" AES key."""
    file = Path(folder) / f"{kind}.key"
    file.write_bytes(bytes(range(32)) if kind == "wrong" else KEYS[kind])
    return str(file)


def encrypt(plaintext, name="made.bin"):
    """A V2 object under the "aes" key, for tests that need a body of their own."""
    label, data_key, nonce, iv = "AES/GCM/NoPadding", *map(os.urandom, (32, 12, 12))
    wrapped = nonce + AESGCM(KEYS["aes"]).encrypt(nonce, data_key, label.encode())
    metadata = {
        "x-amz-key-v2": b64encode(wrapped).decode(),
        "x-amz-iv": b64encode(iv).decode(),
        "x-amz-cek-alg": label,
        "x-amz-wrap-alg": "AES/GCM",
    }
    return Encrypted(
        name, "aes", metadata, AESGCM(data_key).encrypt(iv, plaintext, None), plaintext
    )
