"""Decrypts an object's bytes as they arrive."""

from collections.abc import AsyncGenerator, AsyncIterable
from hmac import compare_digest

from nbfileops.core.files.decryption.envelopes import CBC, COMMITTED_GCM, GCM, Envelope
from nbfileops.core.files.decryption.keys import Key

TAG = 16
V3_SUITE = b"\x00\x73"
V3_NONCE = b"\x01" * 12


async def decrypt(
    chunks: AsyncIterable[bytes], envelope: Envelope, key: Key
) -> AsyncGenerator[bytes, None]:
    """The plaintext, which may be trusted only once this has ended without `decryption_failed`."""
    from cryptography.exceptions import InvalidTag

    body = _body(envelope, key.unwrap(envelope))
    async for chunk in chunks:
        if plain := body.update(chunk):
            yield plain
    try:
        rest = body.finalize()
    except (ValueError, InvalidTag):
        raise envelope.failure(
            f"it fails its check. It is damaged, or {key.file} is not its key."
        ) from None
    if rest:
        yield rest


class _Cbc:
    """Has no tag, so the padding and the stated size are all that can be checked."""

    def __init__(self, data_key: bytes, iv: bytes, plain_size: int | None) -> None:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
        from cryptography.hazmat.primitives.padding import PKCS7

        self._cipher = Cipher(algorithms.AES(data_key), modes.CBC(iv)).decryptor()
        self._unpadder = PKCS7(128).unpadder()
        self._stated_size, self._size = plain_size, 0

    def update(self, chunk: bytes) -> bytes:
        plain = self._unpadder.update(self._cipher.update(chunk))
        self._size += len(plain)
        return plain

    def finalize(self) -> bytes:
        rest = self._unpadder.update(self._cipher.finalize()) + self._unpadder.finalize()
        if self._stated_size not in (None, self._size + len(rest)):
            raise ValueError("The size is not the stated one.")
        return rest


class _Gcm:
    def __init__(self, key: bytes, nonce: bytes, associated: bytes = b"") -> None:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        self._cipher = Cipher(algorithms.AES(key), modes.GCM(nonce)).decryptor()
        self._cipher.authenticate_additional_data(associated)
        self._tail = b""  # The tag, if nothing follows.

    def update(self, chunk: bytes) -> bytes:
        held = self._tail + chunk
        self._tail = held[-TAG:]
        return self._cipher.update(memoryview(held)[:-TAG])

    def finalize(self) -> bytes:
        return self._cipher.finalize_with_tag(self._tail)


def _body(envelope: Envelope, data_key: bytes) -> _Cbc | _Gcm:
    algorithm = envelope.body
    try:
        if algorithm in (CBC, "AES/CBC/PKCS7Padding"):
            return _Cbc(data_key, envelope.binary("x-amz-iv"), envelope.plain_size)
        if algorithm == GCM:
            return _Gcm(data_key, envelope.binary("x-amz-iv"))
    except ValueError:
        raise envelope.failure("x-amz-iv in its envelope has the wrong length.") from None
    if algorithm == COMMITTED_GCM:
        return _Gcm(_committed_key(envelope, data_key), V3_NONCE, V3_SUITE)
    raise envelope.failure(f"it is encrypted with the unknown algorithm {algorithm[:60]!r}.")


def _committed_key(envelope: Envelope, data_key: bytes) -> bytes:
    from cryptography.hazmat.primitives.hashes import SHA512
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF

    def derive(purpose: bytes, size: int) -> bytes:
        return HKDF(SHA512(), size, envelope.binary("x-amz-i"), V3_SUITE + purpose).derive(data_key)

    if not compare_digest(derive(b"COMMITKEY", 28), envelope.binary("x-amz-d")):
        raise envelope.failure("its key commitment does not match, so its envelope is damaged.")
    return derive(b"DERIVEKEY", 32)
