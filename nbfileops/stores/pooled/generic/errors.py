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


def translate(store: Store, path: str, fault: Exception) -> FileOpsError:
    if isinstance(fault, FileNotFoundError):
        fault = real_cause(fault) or fault
    url, status = store.url(path), _http_status(fault)
    number = getattr(fault, "errno", None)
    if isinstance(fault, FileNotFoundError | IsADirectoryError) or status in _GONE:
        return store.not_found(path)
    if isinstance(fault, NotADirectoryError):
        return store.not_a_folder(path)
    if isinstance(fault, FileExistsError):
        return store.exists(path)
    if isinstance(fault, NotImplementedError):
        return store.unsupported("do that")
    if status == 401:
        return error("login_failed", f"{url} needs a login. Check the account's settings.")
    if isinstance(fault, PermissionError) or status == 403:
        return error("access_denied", f"Access to {url} is denied. Check the account's settings.")
    if status:
        passing = status in (408, 429) or status >= 500
        return error("store_error", f"{url}: the server answered HTTP {status}.", passing=passing)
    if isinstance(fault, ssl.SSLCertVerificationError):
        return error(
            "bad_certificate",
            f"The certificate for {url} is not trusted. Name its authority in SSL_CERT_FILE.",
        )
    if number == errno.ENOTEMPTY:
        return store.not_empty(path)
    if number in (errno.ENOSPC, errno.EDQUOT):
        return error("no_space", f"There is no room for {url}. Free some space.")
    if isinstance(fault, ConnectionError | TimeoutError) or _is_http_client(fault):
        return unreachable(url, getattr(fault, "os_error", fault), store.timeout)
    return error("store_error", f"{url}: {first_line(fault)}.")


def first_line(fault: Exception) -> str:
    return str(fault).strip().partition("\n")[0].rstrip(".")[:300] or type(fault).__name__


def _is_http_client(fault: object) -> bool:
    return type(fault).__module__.startswith(("aiohttp", "requests", "httpx"))


def _http_status(fault: BaseException | None) -> int | None:
    """As aiohttp, requests and httpx report it."""
    response = getattr(fault, "response", None)
    status = getattr(fault, "status", None) or getattr(response, "status_code", None)
    return status if isinstance(status, int) else None
