"""Which storage account and credentials a location gets, and how a login fails."""

import asyncio
import logging
import os
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, unquote

import pytest
from azure.identity.aio import ClientSecretCredential
from azure.storage.blob import generate_container_sas
from fsspec.config import conf

import nbfileops
from nbfileops.core import engine
from nbfileops.stores.cloud.azure.login import find_login
from nbfileops.stores.locations import Resolver
from tests.rigs.azure import ACCOUNT, CONTAINER, KEY
from tests.rigs.azure_stub import PRINCIPAL, TOKEN, AzureStub
from tests.stores.cloud.clouds import client_at, everything_about, failure, self_signed

WRONG_KEY = b64encode(b"a marker that must show nowhere").decode()
OTHER = f"AccountName=other;AccountKey={WRONG_KEY};EndpointSuffix=core.windows.net"


@pytest.fixture
def place(rigs):
    place = rigs("azurite").place()
    place.put("f")
    nbfileops.remove_account("azurite")
    return place


def connection(place):
    return f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={place.rig.endpoint};"


def sas(permission="rwdl", hours=1):
    expiry = datetime.now(UTC) + timedelta(hours=hours)
    return generate_container_sas(ACCOUNT, CONTAINER, KEY, permission=permission, expiry=expiry)


def login_of(url):
    """Nothing is sent."""
    store = Resolver().resolve(url).store
    return find_login(store.address, store.account)


@pytest.mark.parametrize(
    "root",
    [
        *(f"{scheme}:///{CONTAINER}/" for scheme in ("az", "wasb", "wasbs", "abfs", "abfss")),
        *(f"{s}://{CONTAINER}@{ACCOUNT}.blob.core.windows.net/" for s in ("wasb", "wasbs")),
        *(f"{s}://{CONTAINER}@{ACCOUNT}.dfs.core.windows.net/" for s in ("abfs", "abfss")),
    ],
)
def test_every_url_form_is_one_place(place, root):
    short = client_at(place.url, **place.rig.settings)
    client = client_at(root + place.folder)
    assert client.read("f") == b"f"
    assert client.identity("f") == short.identity("f")
    assert client.store.can_copy_from(short.store)


@pytest.mark.parametrize(
    "settings",
    [
        lambda p: {"connection_string": connection(p)},
        lambda p: {"connection_string": f' "{connection(p).replace(";", "; ")}"\n'},
        lambda p: {
            "connection_string": f"BlobEndpoint={p.rig.endpoint};SharedAccessSignature={sas()}"
        },
        lambda p: {"account_key": f"{KEY}\n", "endpoint_url": f"{p.rig.endpoint}/"},
        lambda p: {**p.rig.settings, "endpoint_url": f"http://127.0.0.1:{p.rig.port}"},
        lambda p: {"sas_token": sas(), "endpoint_url": p.rig.endpoint},
        lambda p: {"sas_token": f"?{unquote(sas())}", "endpoint_url": p.rig.endpoint},
        lambda p: {"sas_url": f"{p.rig.endpoint}/{CONTAINER}?{sas()}"},
        lambda p: {"sas_url": f"{p.rig.endpoint}/?{sas().replace('&', '&amp;')}"},
    ],
)
def test_each_way_to_give_a_login_works_and_beats_the_environment(place, monkeypatch, settings):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", OTHER)
    client = client_at(place.url, **settings(place))
    client.write("new", b"x")
    client.relocate("new", "moved", client.list()["new"])
    assert place.files() == {"f": b"f", "moved": b"x"}


def test_the_environment_and_fsspecs_settings_need_no_account(place, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection(place))
    assert client_at(place.url).read("f") == b"f"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", OTHER)
    monkeypatch.setitem(conf, "abfs", {"connection_string": connection(place)})
    assert client_at(place.url).read("f") == b"f"


def test_variables_count_only_for_their_own_storage_account(monkeypatch):
    assert failure(login_of, "az://data/").code == "login_failed"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", OTHER)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT", "third")
    monkeypatch.setenv("AZURE_STORAGE_KEY", KEY)
    nbfileops.add_account("named", "az://named", account_name="mine")
    nbfileops.add_account("hosted", "abfs://hosted@mine.dfs.core.usgovcloudapi.net")
    logins = {
        "az://data/": ("other.blob.core.windows.net", WRONG_KEY),
        "abfs://data@third.dfs.core.windows.net/": ("third.blob.core.windows.net", KEY),
        "wasb://data@mine.blob.core.windows.net/": ("mine.blob.core.windows.net", ""),
        "az://named/": ("mine.blob.core.windows.net", ""),
        "az://hosted/": ("mine.blob.core.usgovcloudapi.net", ""),
    }
    for url, (host, key) in logins.items():
        login = login_of(url)
        assert (login.endpoint, login.key, login.anon) == (f"https://{host}", key, False), url


def test_a_login_never_reaches_another_storage_account_than_the_url_names():
    nbfileops.add_account("data", "az://data", connection_string=OTHER)
    assert failure(login_of, "abfs://data@mine.dfs.core.windows.net/").code == "bad_account"


def test_one_name_on_two_endpoints_is_two_places():
    def identity(endpoint):
        return client_at("az://c/", account_key=KEY, endpoint_url=endpoint).identity("f")

    assert identity("http://127.0.0.1:5/one") == identity("http://localhost:5/one")
    assert identity("http://127.0.0.1:5/one") != identity("http://127.0.0.1:6/one")
    private = identity("https://one.privatelink.blob.core.windows.net")
    assert private == identity("https://one.dfs.core.windows.net")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"connection_string": WRONG_KEY}, "malformed"),
        ({"account_name": "a", "sas_token": f"sv=1&se={WRONG_KEY}"}, "no sig="),
        ({"sas_url": WRONG_KEY}, "https://"),
        ({"account_name": "a", "endpoint_url": f"host/{WRONG_KEY}"}, "https://"),
        ({"account_name": "a.example.com/", "account_key": WRONG_KEY}, "letters and digits"),
        ({"account_name": "a", "account_key": f"{WRONG_KEY}!"}, "base64"),
        ({"account_name": "a", "client_secret": WRONG_KEY}, "tenant_id"),
        ({"account_name": "a", "endpoint_url": "http://blobs.example", **PRINCIPAL}, "encrypted"),
    ],
)
def test_a_faulty_account_names_the_fault_and_not_the_secret(settings, words):
    fault = failure(getattr, client_at("az://c/", **settings).store, "blobs")
    assert words in fault.message
    assert WRONG_KEY not in everything_about(fault)


def test_a_wrong_key_and_a_spent_or_narrow_sas(place, caplog):
    caplog.set_level(logging.DEBUG)
    expired = sas(hours=-1)
    secrets = WRONG_KEY, parse_qs(expired)["sig"][0], expired.partition("sig=")[2]
    for settings, code in (
        ({"account_key": WRONG_KEY}, "login_failed"),
        ({"sas_token": expired}, "access_denied"),
        ({"sas_token": sas("w")}, "access_denied"),
    ):
        client = client_at(place.url, endpoint_url=place.rig.endpoint, **settings)
        for fault in (failure(client.list), failure(client.stat, "f"), failure(client.read, "f")):
            assert (fault.code, fault.retryable) == (code, False)
            assert not any(secret in everything_about(fault) + caplog.text for secret in secrets)


def test_a_sas_that_may_only_list_is_enough_to_list(place):
    assert set(
        client_at(place.url, endpoint_url=place.rig.endpoint, sas_token=sas("l")).list()
    ) == {"f"}


@pytest.fixture
def entra(tmp_path, monkeypatch):
    """A stub that is both the login service and the storage account."""
    context, authority = self_signed(tmp_path)
    with AzureStub(tls=context) as stub:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority)
        monkeypatch.setenv("AZURE_AUTHORITY_HOST", stub.origin)
        stub.put("f", b"data")
        yield stub


def logins(stub):
    return sum(call.path.endswith("/token") for call in stub.calls)


def stat_often(client, **keywords):
    async def stats():
        calls = (client.store.stat("f") for _ in range(10))
        return await asyncio.gather(*calls, return_exceptions=True)

    return engine.run(stats(), **keywords)


def test_a_service_principal_logs_in_once_and_copies(entra, caplog):
    caplog.set_level(logging.DEBUG)
    client = client_at("az://lake/", endpoint_url=entra.endpoint, **PRINCIPAL)
    assert {entry.size for entry in stat_often(client)} == {4}
    client.relocate("f", "g", client.stat("f"))
    assert (logins(entra), entra.files()) == (1, {"g": b"data"})
    assert TOKEN not in caplog.text
    assert PRINCIPAL["client_secret"] not in caplog.text


def test_a_wrong_client_secret_is_tried_once_and_shown_nowhere(entra, caplog):
    caplog.set_level(logging.DEBUG)
    settings = PRINCIPAL | {"client_secret": WRONG_KEY}
    faults = stat_often(client_at("az://lake/", endpoint_url=entra.endpoint, **settings))
    assert {(fault.code, fault.retryable) for fault in faults} == {("login_failed", False)}
    assert "AADSTS7000215" in faults[0].message
    assert WRONG_KEY not in everything_about(faults[0]) + caplog.text
    assert len(entra.calls) == 1


def test_a_missing_client_secret_is_asked_for_once(entra):
    client = client_at("az://lake/", endpoint_url=entra.endpoint, tenant_id="t", client_id="c")
    asked = []
    found = stat_often(client, asker=lambda q: asked.append(q) or PRINCIPAL["client_secret"])
    assert ({entry.size for entry in found}, [question.secret for question in asked]) == (
        {4},
        [True],
    )
    client = client_at("az://lake/", endpoint_url=entra.endpoint, tenant_id="t", client_id="d")
    assert "client_secret" in failure(client.stat, "f").message


def test_default_credentials_are_used_and_their_lack_is_never_anonymous(entra, monkeypatch):
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")  # Nothing is probed.
    fault = failure(client_at("az://lake/", endpoint_url=entra.endpoint).list)
    assert (fault.code, "az login" in fault.message, entra.calls) == ("login_failed", True, [])
    for setting, value in PRINCIPAL.items():
        monkeypatch.setenv(f"AZURE_{setting.upper()}", value)
    assert client_at("az://lake/").read("f") == b"data"
    assert entra.calls[-1].headers["Authorization"] == f"Bearer {TOKEN}"


def test_a_client_id_alone_names_a_managed_identity(entra, monkeypatch):
    asked = []
    stand_in = ClientSecretCredential(
        **PRINCIPAL, connection_verify=os.environ["REQUESTS_CA_BUNDLE"]
    )
    monkeypatch.setattr(
        "azure.identity.aio.ManagedIdentityCredential",  # The real one asks a metadata service.
        lambda client_id: asked.append(client_id) or stand_in,
    )
    assert (
        client_at("az://lake/", endpoint_url=entra.endpoint, client_id="mine").read("f") == b"data"
    )
    assert asked == ["mine"]
