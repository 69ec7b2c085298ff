"""What the tests of Azure and Google share."""

import ssl
import traceback
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import nbfileops
from nbfileops import FileOpsError
from tests.conformance.test_store import Client


def client_at(url, **settings):
    """Blocking calls on the store of a URL; with settings, through an account for it."""
    if settings:
        nbfileops.add_account("tested", url, **settings)
    return Client(SimpleNamespace(url=url))


def failure(action, *arguments, **keywords):
    with pytest.raises(FileOpsError) as caught:
        action(*arguments, **keywords)
    return caught.value


def everything_about(fault):
    """The text of an exception and of all behind it, even those that a traceback hides."""
    texts = traceback.format_exception(fault)
    while fault:
        texts += [str(fault), repr(fault)]
        fault = fault.__cause__ or fault.__context__
    return "\n".join(texts)


def self_signed(folder):
    """A server's TLS context for 127.0.0.1, and the file that makes a client trust it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "stub")])
    now, day = datetime.now(UTC), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, file = serialization.Encoding.PEM, folder / "stub.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    file.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context, str(file)
