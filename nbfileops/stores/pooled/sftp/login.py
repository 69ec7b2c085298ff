"""Logs in with what the account names, or else with what `ssh` would try."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from io import StringIO
from pathlib import Path

import paramiko
from paramiko import Agent, AuthenticationException, BadAuthenticationType, PKey, SSHException

from nbfileops.base.errors import DeniedError, FileOpsError, error
from nbfileops.base.prompts import Question, ask
from nbfileops.stores.pooled.sftp.transport import TimedAgent, Transport

_BY_PASSWORD = {"password", "keyboard-interactive"}


class Login:
    """For one user on one host. It remembers what worked, so that nobody is asked twice."""

    def __init__(self, password: str = "", key_file: str = "", passphrase: str = "") -> None:
        self._password, self._passphrase = password, passphrase
        self._key_file = Path(key_file) if key_file else None
        self._typed_password = ""
        self._loaded: dict[Path, PKey] = {}
        self._accepted: set[str] = set()  # Keys in Base64, and "password".

    def __call__(self, transport: Transport) -> None:
        attempt = _Attempt(transport)
        with closing(TimedAgent(transport.timeout)) as agent:
            for offer in self._offers(attempt, agent):
                name = "password" if isinstance(offer, str) else offer.get_base64()
                if name in attempt.tried:
                    continue
                if attempt.offer(name, offer):
                    self._accepted.add(name)
                elif name == "password":
                    self._typed_password = ""
                if transport.is_authenticated():
                    return
        self._accepted.clear()
        raise attempt.failure()

    def _offers(self, attempt: "_Attempt", agent: Agent) -> Iterator[PKey | str]:
        """Each is made only when those before it were not enough."""
        host = attempt.host
        known = [*self._loaded.values(), *agent.get_keys()]
        yield from (key for key in known if key.get_base64() in self._accepted)
        if self._key_file:
            yield self._named_key(self._key_file, agent)
        if (password := self._password or self._typed_password) and attempt.takes(_BY_PASSWORD):
            yield password
            if attempt.password_refused:
                return
        if not self._key_file:
            files = [file for file in host.key_files if file.is_file()]
            wanted = {_public_half(file) for file in host.key_files}
            for key in sorted(agent.get_keys(), key=lambda key: key.get_base64() not in wanted):
                if key.get_base64() in wanted or not host.only_key_files:
                    yield key
            # Keys that need a passphrase come last.
            for may_ask in (False, True):
                for file in files:
                    if _public_half(file) in attempt.tried or not attempt.takes({"publickey"}):
                        continue
                    try:
                        yield self._load(file, may_ask)
                    except DeniedError as unusable:
                        attempt.unusable_key = unusable.message if may_ask else ""
        if "password" not in attempt.tried and attempt.takes(_BY_PASSWORD, ask_server=True):
            if not (password := self._password or self._typed_password):
                question = Question(f"Password for {host.user}@{host}:", secret=True)
                password = self._typed_password = ask(question) or ""
            if password:
                yield password

    def _named_key(self, file: Path, agent: Agent) -> PKey:
        public = _public_half(file)
        held = [key for key in agent.get_keys() if key.get_base64() == public]
        return held[0] if held and not self._passphrase else self._load(file, True)

    def _load(self, file: Path, may_ask: bool) -> PKey:
        if file in self._loaded:
            return self._loaded[file]
        try:
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            key = _parse(text, None)
        except paramiko.PasswordRequiredException:
            key = self._unlock(file, text, may_ask)
        except OSError as failure:
            raise error(
                "login_failed", f"Cannot read the key {file}: {failure.strerror}."
            ) from None
        if key is None:
            raise error(
                "login_failed",
                f"{file} is not an RSA, ECDSA or Ed25519 private key in OpenSSH's format. "
                "Name the file without .pub, or export a PuTTY key as OpenSSH.",
            )
        with suppress(OSError, ValueError):
            key.load_certificate(Path(f"{file}-cert.pub").read_text())
        self._loaded[file] = key
        return key

    def _unlock(self, file: Path, text: str, may_ask: bool) -> PKey:
        question = Question(f"Passphrase for the key {file}:", secret=True)
        passphrase = self._passphrase or (ask(question) if may_ask else None)
        if not passphrase:
            raise error(
                "login_failed",
                f"The key {file} needs a passphrase. "
                "Give the account passphrase or passphrase_env, or run ssh-add.",
            )
        if key := _parse(text, passphrase):
            return key
        raise error("login_failed", f"The passphrase for {file} is wrong. Check it.")


class _Attempt:
    def __init__(self, transport: Transport) -> None:
        self._transport, self.host = transport, transport.host
        self._methods: set[str] | None = None  # What the server takes, once it has said so.
        self.tried: list[str] = []
        self.password_refused = False
        self.unusable_key = ""

    def takes(self, methods: set[str], ask_server: bool = False) -> bool:
        if self._methods is None and ask_server:
            self.offer("none", None)
        return self._methods is None or bool(self._methods & methods)

    def offer(self, name: str, secret: PKey | str | None) -> bool:
        """Whether the server accepted it, perhaps as one step of several."""
        transport, user = self._transport, self.host.user
        if not transport.is_active():
            # Either it has had enough wrong keys, or it tired of waiting for an answer.
            raise self.failure() if len(self.tried) > 2 else EOFError()
        deadline = time.monotonic() + transport.timeout
        try:
            if secret is None:
                further = transport.auth_none(user)
            elif isinstance(secret, str):
                further = transport.auth_password(user, secret)
            else:
                further = transport.auth_publickey(user, secret)
        except BadAuthenticationType as failure:
            self._methods = set(failure.allowed_types)
            # paramiko has then tried the password on the server's own prompt.
            refused = isinstance(secret, str) and "keyboard-interactive" in self._methods
            if isinstance(secret, PKey) or refused:
                self.tried.append(name)
            self.password_refused |= refused
            return False
        except SSHException as failure:
            if time.monotonic() >= deadline:
                raise TimeoutError from None
            if not transport.is_active() and not self.tried:
                raise EOFError from None
            self.tried.append(name)
            refused = isinstance(secret, str) and isinstance(failure, AuthenticationException)
            self.password_refused |= refused
            return False
        self.tried.append(name)
        self._methods = set(further)
        return True

    def failure(self) -> FileOpsError:
        who = f"{self.host.user}@{self.host}"
        keys = len(set(self.tried) - {"password", "none"})
        if self.password_refused:
            message = f"The password for {who} was refused. Check the user name and password."
        elif self.unusable_key:
            message = f"Cannot log in as {who}. {self.unusable_key}"
        else:
            settings = "key_file or password" if self.takes(_BY_PASSWORD) else "key_file"
            cause = f"it refused {keys} key{'s' * (keys > 1)}" if keys else "no key was found"
            if self.takes(_BY_PASSWORD):
                cause += ", and no password was given"
            elif self._methods:
                cause += f", and it takes only {' or '.join(sorted(self._methods))}"
            message = (
                f"Cannot log in as {who}: {cause}. "
                f"Check the user name, and give nbfileops.add_account the right {settings}."
            )
        return error("login_failed", message)


def _parse(text: str, passphrase: str | None) -> PKey | None:
    for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
        try:
            return kind.from_private_key(StringIO(text), passphrase)
        except paramiko.PasswordRequiredException:
            raise
        except Exception:  # Each kind fails on the others' files in a way of its own.
            continue
    return None


def _public_half(file: Path) -> str | None:
    with suppress(OSError, IndexError, UnicodeDecodeError):
        return Path(f"{str(file).removesuffix('.pub')}.pub").read_text().split()[1]
    return None
