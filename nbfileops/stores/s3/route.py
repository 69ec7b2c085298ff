"""Has botocore work out a bucket's URL, credentials, proxy and certificates, and sign requests.

Its client costs some milliseconds a call, so it is asked once and never sends anything.
"""

import logging
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore import UNSIGNED, exceptions
from botocore.auth import UNSIGNED_PAYLOAD, S3SigV4Auth
from botocore.config import Config
from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies

from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.http.dialing import Way
from nbfileops.stores.prompts import Question, ask
from nbfileops.stores.rest.client import Client
from nbfileops.stores.rest.network import is_this_machine
from nbfileops.stores.s3.models import MODELS
from nbfileops.stores.s3.settings import Login, Settings
from nbfileops.stores.secrets import redact, remember

_LOG_IN = "Run aws configure, give an account a key and secret, or use --anon for public data."


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


def _is_harmless(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG or not _logging_in.get()


# While it fetches credentials, botocore logs whole requests and replies, with secrets that are
# not known here yet. Other code's use of botocore is logged as before.
_logging_in = ContextVar("logging_in", default=False)
for _name in list(logging.root.manager.loggerDict):
    if _name.startswith("botocore."):
        logging.getLogger(_name).addFilter(_is_harmless)
# The signer logs each request's headers, the session token among them.
logging.getLogger("botocore.auth").addFilter(_redact_record)


class _SignedHeaders(dict[str, str]):
    def get_all(self, name: str) -> tuple[str]:
        return (self[name],)


@dataclass(slots=True)
class _Request:
    """As much of botocore's request as its signer uses."""

    method: str
    url: str
    headers: dict[str, str]
    digest: str
    context: dict[str, Any] = field(default_factory=dict)
    params: None = None


class _Signer(S3SigV4Auth):  # type: ignore[misc]
    """botocore's signer, with a dict in place of its costly mail message, and with a memory."""

    def __init__(self, credentials: Any, service: str, region: str) -> None:
        super().__init__(credentials, service, region)
        self._derived = lru_cache(8)(super()._sign)
        self._names = lru_cache(32)(super().signed_headers)

    def headers_to_sign(self, request: _Request) -> _SignedHeaders:
        headers = request.headers
        return _SignedHeaders(zip(map(str.lower, headers), headers.values(), strict=True))

    def signed_headers(self, headers_to_sign: _SignedHeaders) -> Any:
        return self._names(tuple(headers_to_sign))

    def _sign(self, key: bytes, msg: str, hex: bool = False) -> Any:
        """All steps but the last, which is in hex, derive the same key for a whole day."""
        return super()._sign(key, msg, hex) if hex else self._derived(key, msg)

    def payload(self, request: _Request) -> str:
        return request.digest


@dataclass(repr=False)
class Route:
    origin: str
    path: str  # A key follows it directly.
    host: str
    region: str
    service: str
    credentials: Any  # None when anonymous.
    client: Client
    _signer: _Signer | None = None

    @property
    def is_aws(self) -> bool:
        return self.host.endswith((".amazonaws.com", ".amazonaws.com.cn"))

    @property
    def is_ready(self) -> bool:
        return self.credentials is None or self._signer is not None

    def needs_refresh(self) -> bool:
        expiring = getattr(self.credentials, "refresh_needed", None)
        # botocore's own, earlier, limit would stay passed for minutes with short-lived keys.
        return not self.is_ready or bool(expiring and expiring(120))

    def refresh(self) -> None:
        """May block."""
        with _in_botocore():
            keys = self.credentials.get_frozen_credentials()
        for secret in filter(None, (keys.secret_key, keys.token)):
            remember(secret)
        if not f"{keys.access_key}{keys.token}".isprintable():
            raise error("login_failed", "The S3 key or token holds a line break. Remove it.")
        self._signer = _Signer(keys, self.service, self.region)

    def sign(self, method: str, target: str, headers: dict[str, str], digest: str | None) -> None:
        """Without its SHA-256 `digest`, the body is left to a signed Content-MD5."""
        headers["Host"] = self.host
        if self._signer:
            request = _Request(method, self.origin + target, headers, digest or UNSIGNED_PAYLOAD)
            self._signer.add_auth(request)


def find_route(
    bucket: str, settings: Settings, timeout: float, moved: tuple[Route, str] | None = None
) -> Route:
    """May block. `moved` is a route that the server turned down, and the region that it named."""
    with _in_botocore():
        session = _session(settings.login, timeout)
        client = session.create_client(
            "s3",
            region_name=moved[1] if moved else settings.region or os.environ.get("AWS_REGION"),
            endpoint_url=settings.endpoint,
            config=_client_config(settings),
        )
        url, signing = _rehearse(client, bucket)
        parts = urlsplit(url)
        if parts.username is not None:
            raise error("bad_account", "AWS_ENDPOINT_URL takes no login. Use an access key.")
        ca_file = settings.ca_file or session.get_config_variable("ca_bundle")
        tls = _tls(ca_file) if parts.scheme == "https" else None
        way = Way(url, _proxy(url, settings.proxies), tls, "the account's ca_file")
        usual_port = ":443" if parts.scheme == "https" else ":80"
        return Route(
            origin=f"{parts.scheme}://{parts.netloc}",
            path=parts.path,
            host=parts.netloc.lower().removesuffix(usual_port),
            region=signing.get("region") or client.meta.region_name,
            service=signing.get("signing_name") or "s3",
            client=Client(url, timeout, way),
            credentials=moved[0].credentials if moved else _credentials(session, settings.login),
        )


def _session(login: Login, timeout: float) -> Any:
    # An account with its own key does not depend on the profile that AWS_PROFILE names.
    unnamed = {"profile": (None, None, None, None)} if login.key else None
    session = botocore.session.Session(unnamed, profile=login.profile)
    session.register_component("data_loader", MODELS)
    session.set_default_client_config(  # For the calls that fetch credentials.
        Config(connect_timeout=timeout, read_timeout=timeout, retries={"total_max_attempts": 1})
    )
    return session


def _client_config(settings: Settings) -> Config:
    if not settings.endpoint:
        return Config(signature_version=UNSIGNED, s3=settings.s3_config)
    # These choose among Amazon's hosts, and botocore refuses them beside an endpoint.
    return Config(
        signature_version=UNSIGNED,
        use_fips_endpoint=False,
        use_dualstack_endpoint=False,
        s3={**(settings.s3_config or {}), "use_accelerate_endpoint": False},
    )


class _RehearsedError(Exception):
    pass


def _rehearse(client: Any, bucket: str) -> tuple[str, Mapping[str, str]]:
    """Where the client would send a request for this bucket, and how it would sign it."""

    def stop(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
        url = params["url"].partition("?")[0].removesuffix("/") + "/"
        schemes = context.get("endpoint_properties", {}).get("authSchemes") or [{}]
        signing = {
            "region": schemes[0].get("signingRegion"),
            "signing_name": schemes[0].get("signingName"),
        }
        raise _RehearsedError(url, signing)

    client.meta.events.register_first("before-call.s3", stop)
    try:
        client.list_objects_v2(Bucket=bucket) if bucket else client.list_buckets()
    except _RehearsedError as rehearsed:
        return rehearsed.args[0], rehearsed.args[1]
    raise AssertionError("botocore skipped its before-call event")


def _credentials(session: Any, login: Login) -> Any:
    if login.anon:
        return None
    if login.key:
        secret = login.secret or ask(Question("Secret access key for S3: ", secret=True))
        if not secret:
            raise error("login_failed", "The S3 account has a key but no secret. Add its secret.")
        session.set_credentials(login.key, secret.strip(), login.token)
    elif login.secret or login.token:
        raise error("bad_account", "The S3 account has a secret or token but no key. Add its key.")
    else:
        # botocore would ask on a terminal, which a kernel does not have.
        chain = session.get_component("credential_provider")
        chain.get_provider("assume-role")._prompter = _ask_for_code
    credentials = session.get_credentials()
    if credentials is None:
        raise error("login_failed", f"No AWS credentials were found. {_LOG_IN}")
    return credentials


def _ask_for_code(prompt: str) -> str:
    code = ask(Question(prompt, secret=True))
    if not code:
        raise error("login_failed", "The AWS profile needs an MFA code. Run this in a notebook.")
    return code


def _proxy(url: str, given: Mapping[str, str] | None) -> str | None:
    if given is None and is_this_machine(urlsplit(url).hostname or ""):
        return None
    return (get_environ_proxies(url) if given is None else given).get(urlsplit(url).scheme)


def _tls(ca_file: str | None) -> ssl.SSLContext:
    ca_file = ca_file or os.environ.get("REQUESTS_CA_BUNDLE")
    try:
        if ca_file:
            return ssl.create_default_context(cafile=ca_file)
        context = ssl.create_default_context()
        context.load_verify_locations(get_cert_path(True))
    except OSError:
        raise error(
            "bad_account",
            f"{ca_file} holds no readable PEM certificate. Check ca_file or AWS_CA_BUNDLE.",
        ) from None
    return context


@contextmanager
def _in_botocore() -> Iterator[None]:
    """Translates its faults, and holds back its debug log."""
    before = _logging_in.set(True)
    try:
        yield
    except FileOpsError:
        raise
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as fault:
        raise error(
            "connection_failed", f"AWS credentials could not be fetched: {fault}", passing=True
        ) from None
    except (exceptions.ProfileNotFound, exceptions.ConfigParseError) as fault:
        raise error("bad_account", f"{fault}. Check ~/.aws/config.") from None
    except (exceptions.InvalidRegionError, exceptions.EndpointResolutionError) as fault:
        raise error(
            "bad_account", f"{str(fault).rstrip('.')}. Check the region and endpoint."
        ) from None
    except exceptions.ParamValidationError:
        raise error("bad_location", "S3 allows no bucket of this name. Check it.") from None
    except (exceptions.SSOError, exceptions.TokenRetrievalError):
        raise error("login_failed", "The AWS session has ended. Run: aws sso login") from None
    except Exception as fault:  # Credential sources raise all kinds.
        if str(fault).startswith("Invalid endpoint"):
            raise error(
                "bad_account", f"{fault}. An endpoint looks like https://host:port."
            ) from None
        reason = str(fault).strip().partition("\n")[0].rstrip(".")
        raise error("login_failed", f"No AWS credentials: {reason}. {_LOG_IN}") from None
    finally:
        _logging_in.reset(before)
