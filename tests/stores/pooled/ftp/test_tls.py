"""Servers whose TLS needs a setting of the account."""

import select

import pytest
from cryptography.hazmat.primitives import serialization

import nbfileops
from nbfileops import FileOpsError
from nbfileops.stores.pooled.ftp.control import Control
from tests.rigs.ftp import make_certificate


def refusal(url):
    with pytest.raises(FileOpsError) as caught:
        nbfileops.browse(url)
    return caught.value


def check_transfers(url, place, local):
    nbfileops.move(local.put("a"), url)
    nbfileops.copy(f"{url}a", f"{local.url}b")
    assert (place.files(), local.files()) == ({"a": b"a"}, {"b": b"a"})


@pytest.mark.rigs("vsftpd-tls")
def test_implicit_tls_on_any_port(place, served, local):
    url = served("implicit_ssl=YES", implicit_tls=True)
    check_transfers(url, place, local)
    nbfileops.add_account("vendor", url, **place.rig.settings)
    nbfileops.FileOps.instance().network_timeout, nbfileops.FileOps.instance().retries = 0.3, 0
    assert "implicit_tls = true" in refusal(url).message


@pytest.mark.rigs("vsftpd-tls")
def test_a_missing_certificate_is_named_if_the_server_hangs_up_first(place, served, monkeypatch):
    def greet_and_wait(control, implicit_tls, greet=Control.greet):
        greet(control, implicit_tls)
        (poller := select.poll()).register(control.sock, select.POLLHUP)
        assert poller.poll(30_000)

    monkeypatch.setattr(Control, "greet", greet_and_wait)
    url = served("require_cert=YES")
    assert "cert_file" in refusal(url).message


@pytest.mark.rigs("vsftpd-tls")
def test_a_client_certificate(place, served, local):
    own = place.rig.folder / place.folder
    own.mkdir()
    certificate, key = make_certificate(own), own / "key.pem"
    url = served("require_cert=YES", "validate_cert=YES", f"ca_certs_file={certificate}")
    assert "cert_file" in refusal(url).message

    secret = serialization.load_pem_private_key(key.read_bytes(), None)
    locked = serialization.BestAvailableEncryption(b"dummy-passphrase")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key.write_bytes(secret.private_bytes(*form, locked))
    settings = place.rig.settings | {"cert_file": certificate, "key_file": key}
    nbfileops.add_account("vendor", url, **settings)
    assert "passphrase" in refusal(url).message
    nbfileops.add_account("vendor", url, **settings, passphrase="dummy-passphrase")
    check_transfers(url, place, local)


@pytest.mark.rigs("proftpd")
@pytest.mark.parametrize("is_old", [False, True])
def test_proftpd_with_new_and_old_tls(place, served, local, is_old):
    own = place.rig.folder / place.folder
    own.mkdir()
    certificate = make_certificate(own)
    lines = ["LoadModule mod_tls.c", "TLSEngine on", "TLSRequired on"]
    lines += [f"TLSECCertificateFile {certificate}", f"TLSECCertificateKeyFile {own}/key.pem"]
    if is_old:
        lines += ["TLSProtocol TLSv1", "TLSCipherSuite DEFAULT:@SECLEVEL=0"]
    plain = served(*lines)
    assert "Use ftps://" in refusal(plain).message
    url, settings = plain.replace("ftp:", "ftps:"), place.rig.settings | {"ca_file": certificate}
    nbfileops.add_account("vendor", url, **settings)
    if is_old:
        assert "legacy_tls = true" in refusal(url).message
        nbfileops.add_account("vendor", url, **settings, legacy_tls=True)
    check_transfers(url, place, local)
