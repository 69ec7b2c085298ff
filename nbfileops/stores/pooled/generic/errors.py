"""Turns what an unknown library raises into our errors."""

import errno
import ssl

from nbfileops.base.errors import FileOpsError, error
from nbfileops.stores.contract import Store
from nbfileops.stores.servers import unreachable

_GONE = (404, 410)


def real_cause(absence: Exception) -> Exception | None:
    """What really went wrong, where a library reports any fault as a missing file."""
    cause = absence.__cause__
    if isinstance(cause, FileNotFoundError | NotADirectoryError):
        return real_cause(cause)
    if status := _http_status(cause):
        return cause if status not in _GONE and isinstance(cause, Exception) else None
    is_network = isinstance(cause, OSError) or _is_http_client(cause)
    return cause if is_network and isinstance(cause, Exception) else None


def translate(store: Store, path: str, failure: Exception) -> FileOpsError:
    if isinstance(failure, FileNotFoundError):
        failure = real_cause(failure) or failure
    url, status = store.url(path), _http_status(failure)
    number = getattr(failure, "errno", None)
    if isinstance(failure, FileNotFoundError | IsADirectoryError) or status in _GONE:
        return store.not_found(path)
    if isinstance(failure, NotADirectoryError):
        return store.not_a_folder(path)
    if isinstance(failure, FileExistsError):
        return store.exists(path)
    if isinstance(failure, NotImplementedError):
        return store.unsupported("do that")
    if status == 401:
        return error("login_failed", f"{url} needs a login. Check the account's settings.")
    if isinstance(failure, PermissionError) or status == 403:
        return error("access_denied", f"Access to {url} is denied. Check the account's settings.")
    if status:
        retryable = status in (408, 429) or status >= 500
        return error(
            "store_error", f"{url}: the server answered HTTP {status}.", retryable=retryable
        )
    if isinstance(failure, ssl.SSLCertVerificationError):
        return error(
            "bad_certificate",
            f"The certificate for {url} is not trusted. Name its authority in SSL_CERT_FILE.",
        )
    if number == errno.ENOTEMPTY:
        return store.not_empty(path)
    if number in (errno.ENOSPC, errno.EDQUOT):
        return store.no_space(path)
    if isinstance(failure, ConnectionError | TimeoutError) or _is_http_client(failure):
        return unreachable(url, getattr(failure, "os_error", failure), store.timeout)
    return error("store_error", f"{url}: {first_line(failure)}.")


def first_line(failure: Exception) -> str:
    return str(failure).strip().partition("\n")[0].rstrip(".")[:300] or type(failure).__name__


def _is_http_client(failure: object) -> bool:
    return type(failure).__module__.startswith(("aiohttp", "requests", "httpx"))


def _http_status(failure: BaseException | None) -> int | None:
    """As aiohttp, requests and httpx report it."""
    response = getattr(failure, "response", None)
    status = getattr(failure, "status", None) or getattr(response, "status_code", None)
    return status if isinstance(status, int) else None
