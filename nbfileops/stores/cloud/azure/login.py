"""Decides which storage account a location reaches, and with which credentials."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from azure.storage.blob import BlobServiceClient
from fsspec.config import conf

from nbfileops.base.errors import error
from nbfileops.base.secrets import remember
from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.cloud.client import checked_endpoint, is_loopback

_CLOUD_HOST = re.compile(r"([a-z0-9]+)[a-z0-9.-]*\.(blob|dfs)\.[a-z0-9.-]+")
_VARIABLES = (
    *("account_name", "account_key", "sas_token", "tenant_id", "client_id", "client_secret"),
    "anon",
)


@dataclass(frozen=True, slots=True, repr=False)
class Login:
    """With no credentials and not `anon`, Azure's default ones are used."""

    name: str = ""
    endpoint: str = ""  # Of the Blob service.
    key: str = ""
    sas: str = ""
    tenant_id: str = ""
    client_id: str = ""
    client_secret: str = ""
    anon: bool = False
    unsupported: str = ""  # Why it cannot be used. That matters only if it is chosen.

    @property
    def has_credentials(self) -> bool:
        return bool(self.key or self.sas or self.client_id or self.anon)

    @property
    def place(self) -> str:
        """Equal for an account's public, private and Data Lake endpoints."""
        parts = urlsplit(self.endpoint)
        if is_loopback(self.endpoint):
            return f"localhost:{parts.port}{parts.path}"
        return self.name or parts.netloc + parts.path


def find_login(address: Address, account: Account) -> Login:
    """The URL and the account come first. What describes another storage account is passed over."""
    own = _login(account.resolved(), f"Account {account.name}")
    name = address.host.partition(".")[0] or own.name
    if own.name not in ("", name):
        raise error(
            "bad_account",
            f"The account {account.name} is for the storage account {own.name}, not {name}. "
            "Add an account for this URL.",
        )
    if not name and account.address:
        name = account.address.host.partition(".")[0]
    chosen, endpoint = own, own.endpoint
    if not (own.has_credentials and (endpoint or (name and not own.anon))):
        for found in _found_logins():
            if found.name in ("", name) or not (name or endpoint):
                name, endpoint = name or found.name, endpoint or found.endpoint
                chosen = chosen if chosen.has_credentials else found
                if chosen.unsupported:
                    raise error("bad_account", chosen.unsupported)
            if name and chosen.has_credentials:
                break
    host = address.host or (account.address.host if account.address else "")
    if not (endpoint or name):
        raise error(
            "login_failed",
            f"{address.root} does not say which storage account it is in. Write "
            "abfs://container@account.dfs.core.windows.net/, or add an account with account_name.",
        )
    if chosen.key and not name:
        raise error("bad_account", "An account_key needs the account_name that it belongs to.")
    endpoint = endpoint or f"https://{host or f'{name}.blob.core.windows.net'}"
    if is_loopback(endpoint) and not urlsplit(endpoint).path and name:
        endpoint += f"/{name}"  # An emulator has the account in the path.
    return replace(chosen, name=name, endpoint=endpoint.replace(".dfs.", ".blob.", 1))


def _found_logins() -> Iterator[Login]:
    for protocol in ("abfs", "az", "abfss"):
        if settings := conf.get(protocol):
            yield _from_adlfs(settings, f"fsspec's settings for {protocol}")
    variable = "AZURE_STORAGE_CONNECTION_STRING"
    yield _login({"connection_string": os.environ.get(variable)}, variable)
    given = {name: os.environ.get(f"AZURE_STORAGE_{name.upper()}") for name in _VARIABLES}
    for setting, short in (("account_name", "ACCOUNT"), ("account_key", "KEY")):  # Azure's CLI.
        given[setting] = given[setting] or os.environ.get(f"AZURE_STORAGE_{short}")
    yield _login(given, "The AZURE_STORAGE_ variables")


def _from_adlfs(settings: Mapping[str, Any], source: str) -> Login:
    """adlfs's arguments under an account's names. Another login is never used in their place."""
    own, unsupported = {}, ""
    if host := settings.get("account_host"):
        own["endpoint_url"] = f"https://{host}"
    if isinstance(credential := settings.get("credential"), str):
        own["sas_token" if "sig=" in credential else "account_key"] = credential
    elif credential:
        unsupported = f"{source}: credential is supported only as a key or a SAS. Add an account."
    if settings.get("location_mode", "primary") != "primary":
        unsupported = f"{source}: location_mode is not supported. Use endpoint_url."
    given = {name: value for name, value in settings.items() if value is not None}
    return replace(_login(own | given, source), unsupported=unsupported)


def _login(settings: Mapping[str, Any], source: str) -> Login:
    def get(setting: str) -> str:
        return str(settings.get(setting) or "").strip()

    name, key, sas, endpoint = get("account_name"), get("account_key"), get("sas_token"), ""
    url = get("sas_url")
    if get("connection_string"):
        url, own_name, own_key = _connection(get("connection_string"), source)
        name, key = own_name or name, key or own_key
        endpoint, _, query = url.partition("?")
        sas = sas or query
    elif url:
        base, _, sas = url.partition("?")
        endpoint = _service_of(checked_endpoint(base, f"{source}: sas_url"))
        sas = sas or "?"
    if endpoint := get("endpoint_url") or endpoint:
        endpoint = checked_endpoint(endpoint, f"{source}: the endpoint")
        name = name or _name_in(endpoint)
    if name and not re.fullmatch(r"[A-Za-z0-9]+", name):
        raise error("bad_account", f"{source}: account_name has only letters and digits.")
    login = Login(name.lower(), endpoint)
    if get("anon").lower() not in ("", "false", "0", "f"):
        return replace(login, anon=True)
    remember(key)
    remember(get("client_secret"))
    if key or sas:
        return replace(login, key=key) if key else replace(login, sas=_signature(sas, source))
    principal = get("tenant_id"), get("client_id"), get("client_secret")
    if get("client_secret") and not all(principal):
        raise error("bad_account", f"{source}: client_secret needs tenant_id and client_id.")
    return Login(login.name, endpoint, "", "", *principal)


def _connection(text: str, source: str) -> tuple[str, str, str]:
    """A connection string's URL, account name and key."""
    remember(text)
    tidied = ";".join(filter(None, map(str.strip, text.strip("\"'").split(";"))))
    with suppress(ValueError), BlobServiceClient.from_connection_string(tidied) as client:
        return client.url, client.account_name or "", getattr(client.credential, "account_key", "")
    raise error(
        "bad_account",
        f"{source}: the connection string is malformed. Copy it whole from the Azure portal.",
    )


def _service_of(url: str) -> str:
    """Without the container or blob that a shared URL names."""
    return "/".join(url.split("/")[: 4 if is_loopback(url) else 3])


def _name_in(endpoint: str) -> str:
    parts = urlsplit(endpoint)
    if found := _CLOUD_HOST.fullmatch(parts.hostname or ""):
        return found[1]
    return parts.path.strip("/") if is_loopback(endpoint) else ""


def _signature(pasted: str, source: str) -> str:
    """The token encoded once, whether it was pasted encoded, decoded or out of HTML."""
    query = pasted.rpartition("?")[2].replace("&amp;", "&")
    fields = {name: unquote(value) for name, value in re.findall(r"([a-z]+)=([^&]*)", query)}
    if not fields.get("sig"):
        raise error("bad_account", f"{source}: the SAS has no sig= part. Copy it whole.")
    remember(fields["sig"])
    return "&".join(f"{name}={quote(value, safe='')}" for name, value in fields.items())
