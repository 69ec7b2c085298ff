"""What ~/.ssh/config and the account say about a host."""

import getpass
import glob
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from paramiko import SSHConfig, SSHException

from nbfileops.base.errors import FileOpsError, error
from nbfileops.stores.accounts import Account

DEEPEST = 8  # Of included files, and of jump hosts.
USUAL_KEYS = ("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
_LINE = re.compile(r"\s*(\w+)[\s=]+(.*?)\s*")
_SAFE_IN_A_SHELL = re.compile(r"\w[\w.@+-]*")
_UNSAFE_USER = "nbfileops-unsafe-user"


@dataclass(frozen=True)
class Host:
    name: str
    port: int
    user: str
    known_as: str  # In known_hosts.
    known_hosts: tuple[Path, ...]  # A new key is saved to the first.
    hash_known_hosts: bool
    key_files: tuple[Path, ...]
    only_key_files: bool
    algorithms: tuple[str, ...]
    proxy_command: str | None
    jump: "Host | None"

    def __str__(self) -> str:
        return f"{self.name}:{self.port}"

    @property
    def is_proxied(self) -> bool:
        return bool(self.proxy_command or self.jump)


def find_host(
    alias: str, port: int | None, user: str, account: Account, via: str = "", depth: int = 0
) -> Host:
    """`via` holds the jump hosts before this one, where a chain names them."""
    if depth > DEEPEST:
        raise _bad("its ProxyJump lines go round in a circle")
    options = _options(alias, port, user)
    name = options["hostname"]
    if not options.get("port", "22").isdecimal():
        raise _bad(f"the Port of {alias} is not a number")
    port = int(options.get("port", 22))
    # Of the two, the one that comes first counts.
    proxy = next((key for key in options if key in ("proxyjump", "proxycommand")), "")
    route = "" if via or (options.get(proxy) or "none").lower() == "none" else options[proxy]
    if _UNSAFE_USER in route:
        raise _bad(f"the user name {user!r} is not safe to put in its proxy line")
    jumps = via or (route if proxy == "proxyjump" else "")
    command = route.replace("%n", alias).replace("%%", "%") if proxy == "proxycommand" else ""
    own_files = options.get("userknownhostsfile", "~/.ssh/known_hosts")
    shared_files = options.get("globalknownhostsfile", "/etc/ssh/ssh_known_hosts")
    named_file = account.get("known_hosts")
    files = [named_file] if named_file else _words(own_files) + _words(shared_files)
    added = (
        options.get(key, "") for key in ("ciphers", "macs", "kexalgorithms", "hostkeyalgorithms")
    )
    allowed = [each for line in added if line[:1] != "-" for each in line.lstrip("+^").split(",")]
    return Host(
        name=name,
        port=port,
        user=user or options.get("user") or getpass.getuser(),
        known_as=options.get("hostkeyalias") or (name if port == 22 else f"[{name}]:{port}"),
        known_hosts=tuple(Path(file.replace("%d", "~")).expanduser() for file in files),
        hash_known_hosts=options.get("hashknownhosts", "").lower() == "yes",
        key_files=tuple(
            Path(each).expanduser() for each in options.get("identityfile", USUAL_KEYS)
        ),
        only_key_files=options.get("identitiesonly", "").lower() == "yes",
        algorithms=(*account.get("algorithms", ()), *allowed),
        proxy_command=command or None,
        jump=_last_jump(jumps, account, depth) if jumps else None,
    )


def _last_jump(jumps: str, account: Account, depth: int) -> Host:
    before, _, last = jumps.rpartition(",")
    try:
        hop = urlsplit("ssh://" + last.strip().removeprefix("ssh://"))
        alias, port, user = hop.hostname or "", hop.port, hop.username or ""
    except ValueError:
        raise _bad(f"ProxyJump {jumps} should look like user@host:port") from None
    return find_host(alias, port, user, account, before, depth + 1)


def _options(alias: str, port: int | None, user: str) -> dict[str, str]:
    # The first value counts, so what the URL says goes on top.
    lines = [f"Port {port}"] if port else []
    if user:
        lines.append(f"User {user if _SAFE_IN_A_SHELL.fullmatch(user) else _UNSAFE_USER}")
    try:
        lines += _lines(Path("~/.ssh/config").expanduser(), "Host *", 0)
        return SSHConfig.from_text("\n".join(lines)).lookup(alias)
    except (SSHException, OSError, ValueError) as failure:
        raise _bad(str(failure)) from None


def _lines(file: Path, section: str, depth: int) -> Iterator[str]:
    """With what paramiko lacks: Include, comments after a value, and aliases in any case."""
    if not file.is_file() or depth > DEEPEST:
        return
    for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        found = _LINE.fullmatch(line)
        if not found:
            yield line
            continue
        key, value = found[1].lower(), found[2]
        if key != "proxycommand":
            value = re.sub(r'\s+#[^"]*$', "", value)
        if key == "include":
            for pattern in _words(value):
                place = os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(pattern))
                for included in sorted(glob.glob(place)):
                    yield from _lines(Path(included), section, depth + 1)
                    yield section
            continue
        line = f"{key} {value.lower() if key == 'host' else value}"
        section = line if key in ("host", "match") else section
        yield line


def _words(value: str) -> list[str]:
    return shlex.split(value.replace("\\", "/"))


def _bad(reason: str) -> FileOpsError:
    return error("bad_account", f"Cannot use ~/.ssh/config: {reason}. Correct it.")
