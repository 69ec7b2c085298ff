"""Parses a location into a store's root and a path below it. A path is taken as typed."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.secrets import remember
from nbfileops.stores import signed_urls

WINDOWS = os.name == "nt"

PROTOCOLS = {
    "file": "local",
    "local": "local",
    **dict.fromkeys(["s3", "s3a", "s3n"], "s3"),
    **dict.fromkeys(["az", "wasb", "wasbs", "abfs", "abfss"], "azure"),
    **dict.fromkeys(["gs", "gcs"], "gcs"),
    **dict.fromkeys(["sftp", "scp", "ssh"], "sftp"),
    **{scheme: scheme for scheme in ["ftp", "ftps", "smb", "hdfs", "webhdfs"]},
    "swebhdfs": "webhdfs",
}
BUCKET_SCHEMES = {"s3": "s3", "azure": "az", "gcs": "gs"}
DEFAULT_PORTS = {
    "sftp": 22,
    "ftp": 21,
    "ftps": 21,
    "smb": 445,
    "hdfs": 8020,
    "webhdfs": 9870,
    "swebhdfs": 9871,
}

WEB_SCHEMES = ("http", "https")

SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_IN_NO_NAME = re.compile(r"[\x00\ud800-\udfff]")
_DRIVE = re.compile(r"[A-Za-z]:([/\\]|$)")
_BUCKET = re.compile(r"[\w$][\w.-]*", re.ASCII)
_AT_BUCKET = {
    "s3": re.compile(r"[a-z]{2,4}(-[a-z]+)+-\d+|[a-z0-9.-]+\.amazonaws\.com(\.cn)?"),
    "azure": re.compile(
        r"[a-z0-9]+\.(blob|dfs)\.(core\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn)"
        r"|fabric\.microsoft\.com)"
    ),
}
# A "?" belongs to a name on these stores, so such a URL would put its token in every row.
_TOKEN_IN_URL = {
    "s3": re.compile(r"\?(.*&)?X-Amz-Signature="),
    "gcs": re.compile(r"\?(.*&)?X-Goog-Signature="),
    "azure": re.compile(r"\?(?=(.*&)?sv=)(.*&)?sig="),
    **dict.fromkeys(["hdfs", "webhdfs"], re.compile(r"\?(.*&)?delegation=")),
}
_QUERY = re.compile(r"\?[\w.%$-]+=")
_SURELY_HOST = re.compile(r"\.|:\d+$")
_HOST = re.compile(r"(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<name>\w[\w.-]*))(?::(?P<port>\d{1,5}))?")


@dataclass(frozen=True, slots=True)
class Address:
    """The root of one store."""

    protocol: str  # A value of `PROTOCOLS`, or another fsspec protocol.
    root: str  # The URL without secrets, ending in "/"; a path follows it directly.
    host: str = ""  # For S3 and Azure: what follows the "@", a region or an endpoint.
    port: int | None = None  # As typed.
    user: str = ""
    bucket: str = ""  # Or container, or share. Empty in `s3://`, which holds the buckets.
    password: str = field(default="", repr=False, compare=False)

    @property
    def scheme(self) -> str:
        return self.root.partition("://")[0] if "://" in self.root else "file"


def parse(location: str, *, windows: bool = WINDOWS) -> tuple[Address, str]:
    if not location:
        raise error("bad_location", "A location is empty. Use . for the working folder.")
    if _IN_NO_NAME.search(location):
        raise _bad(ascii(location.partition("?")[0]), "it holds a character that no name can have")
    found = SCHEME.match(location)
    if not found and "://" in location and not location.startswith(("/", "./")):
        raise _bad(
            "This text", "something stands before its URL's scheme, such as a space or quote"
        )
    if not found:
        return _local(location, windows)
    scheme, rest = found[1].lower(), location[found.end() :]
    protocol = PROTOCOLS.get(scheme, scheme)
    if protocol == "local":
        return _file_url(rest, windows)
    if protocol in _TOKEN_IN_URL and _TOKEN_IN_URL[protocol].search(rest):
        raise _bad(f"This {scheme} URL", "the token after its ? belongs in an account")
    if protocol in BUCKET_SCHEMES:
        return _bucket(scheme, protocol, rest)
    if protocol in DEFAULT_PORTS:
        return _server(scheme, protocol, rest)
    return _other(scheme, rest)


def root_length(location: str) -> int:
    """How much of a typed location names the store, and so cannot be a pattern."""
    found = SCHEME.match(location)
    if not found:
        return 0
    if found[1].lower() in WEB_SCHEMES and (
        _QUERY.search(location) or signed_urls.is_signed(location[found.end() :])
    ):
        return len(location)
    protocol = PROTOCOLS.get(found[1].lower())
    if protocol is None or protocol == "local":
        return found.end()
    parts = 2 if protocol == "smb" else 1
    parts += protocol in BUCKET_SCHEMES and location.startswith("/", found.end())
    rest = location[found.end() :].split("/", parts)
    return len(location) - (len(rest[parts]) if len(rest) > parts else 0)


def _bad(location: str, reason: str) -> FileOpsError:
    return error("bad_location", f"{location} is not a valid location: {reason}.")


def _tidy(path: str) -> str:
    """Without "//", "." and "..", which name no file where folders are real."""
    tidied = posixpath.normpath("/" + path.lstrip("/")).lstrip("/")
    is_folder = path.rpartition("/")[2] in ("", ".", "..")
    return f"{tidied}/" if tidied and is_folder else tidied


def _local(location: str, windows: bool) -> tuple[Address, str]:
    path = os.path.expanduser(location) + ("/" if location == "~" else "")
    if windows:
        return _windows(path)
    if _DRIVE.match(path):
        raise _bad(location, "it is a Windows path, and this kernel does not run on Windows")
    if not path.startswith("/"):
        path = f"{os.getcwd()}/{path}"
    if (up := f"{path}/".rfind("/../")) >= 0:
        # After a link, ".." leads to the parent of what the link points to.
        path = f"{os.path.realpath(path[: up + 3])}/{path[up + 4 :]}"
    return Address("local", "/"), _tidy(path)


def _windows(path: str) -> tuple[Address, str]:
    path = path.replace("\\", "/")
    if not _DRIVE.match(path) and not path.startswith("//"):
        ending = "/" if path.rpartition("/")[2] in ("", ".", "..") else ""
        path = os.path.abspath(path).replace("\\", "/") + ending
    if _DRIVE.match(path):
        return Address("local", f"{path[0].upper()}:/"), _tidy(path[2:])
    host, share, rest = [*path.lstrip("/").split("/", 2), "", ""][:3]
    if not share:
        raise _bad(path, "a network path needs a host and a share")
    return Address("local", f"//{host}/{share}/"), _tidy(rest)


def _file_url(rest: str, windows: bool) -> tuple[Address, str]:
    path = rest.removeprefix("localhost")
    if _DRIVE.match(path.removeprefix("/")):
        return _local(path.removeprefix("/"), windows)
    if not path.startswith("/"):
        raise _bad(f"file://{rest}", "a file URL has three slashes, as in file:///tmp/x")
    if path.startswith("//") and not windows:
        raise _bad(f"file://{rest}", "only Windows opens network paths; use smb://host/share/")
    return _local(path, windows)


def _bucket(scheme: str, protocol: str, rest: str) -> tuple[Address, str]:
    authority, _, path = rest.removeprefix("/").partition("/")
    short = BUCKET_SCHEMES[protocol]
    if not authority and not path:
        return Address(protocol, f"{short}://"), ""
    if ":" in authority or (":" in rest.partition("@")[0] and not _BUCKET.match(authority)):
        raise _bad(f"This {scheme} URL", "keys, secrets and endpoints belong in an account")
    bucket, at, host = authority.partition("@")
    if not _BUCKET.fullmatch(bucket):
        raise _bad(f"{scheme}://{authority}", f"it needs one bucket's name ({short}:// lists them)")
    if at and not (protocol in _AT_BUCKET and _AT_BUCKET[protocol].fullmatch(host)):
        raise _bad(
            f"{scheme}://{authority}",
            "only the cloud's own regions and hosts may follow the @; others go in an account",
        )
    shown = scheme if at and protocol == "azure" else short
    return Address(protocol, f"{shown}://{authority}/", host=host, bucket=bucket), path


def _server(scheme: str, protocol: str, rest: str) -> tuple[Address, str]:
    authority, _, path = rest.partition("/")
    login, _, server = authority.rpartition("@")
    typed_user, _, password = login.partition(":")
    remember(password)
    remember(unquote(password))
    # In "user:p@ss/word@host/", the host would be "ss" and the path the password's end.
    if password and "@" in path.partition("/")[0] and not _SURELY_HOST.search(server):
        raise _bad(f"This {scheme} URL", "write a / in its password as %2F")
    found = _HOST.fullmatch(server)
    if (
        not (found or (protocol == "hdfs" and not server))
        or int((found and found["port"]) or 0) > 65535
    ):
        # The text is not repeated: a password with a slash in it ends up here.
        raise _bad(f"This {scheme} URL", f"it should look like {scheme}://user@host:port/path")
    shown = "sftp" if protocol == "sftp" else scheme
    root = f"{shown}://{typed_user}{'@' if typed_user else ''}{server.lower()}/"
    share = ""
    if protocol == "smb":
        share, _, path = path.partition("/")
        if not share:
            raise _bad(root, "it needs a share, as in smb://host/share/")
        root += f"{share}/"
    address = Address(
        protocol,
        root,
        host=(found["v6"] or found["name"]).lower() if found else "",
        port=int(found["port"]) if found and found["port"] else None,
        user=unquote(typed_user),
        bucket=share,
        password=unquote(password),
    )
    if protocol != "sftp" or not f"{path}/".startswith("~/"):
        return address, _tidy(path)
    if f"{posixpath.normpath(path[2:])}/".startswith("../"):
        raise _bad(root + path, "it leaves the home folder; write the absolute path")
    return address, f"~/{_tidy(path[2:])}"


def _other(scheme: str, rest: str) -> tuple[Address, str]:
    if ":" in rest.partition("/")[0].rpartition("@")[0]:
        raise _bad(f"This {scheme} URL", "its password belongs in an account")
    path = signed_urls.hide(rest) if scheme in WEB_SCHEMES else rest
    return Address(scheme, f"{scheme}://"), path
