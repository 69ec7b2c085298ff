"""Finds the user's name and password, and logs in."""

import codecs
import ftplib
import netrc
import os
import re
import ssl
from pathlib import Path

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.forks import cached_property
from nbfileops.base.prompts import Question, ask
from nbfileops.base.secrets import remember
from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.pooled.ftp import replies
from nbfileops.stores.pooled.ftp.control import Control
from nbfileops.stores.pooled.ftp.quirks import Quirks
from nbfileops.stores.pooled.ftp.tls import tls_context
from nbfileops.stores.servers import user_name

IMPLICIT_TLS_PORT = 990
ANONYMOUS = ("anonymous", "ftp")


class Login:
    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        self._address, self._account, self._timeout = address, account, timeout
        self._encoding = account.get("encoding", "utf-8")
        self.quirks = Quirks(needs_active_mode=account.get("active_mode", False))
        self._typed_password = ""

    def connect(self) -> Control:
        address = self._address
        user, password = self._credentials()
        is_implicit = self._account.get("implicit_tls", address.port == IMPLICIT_TLS_PORT)
        port = address.port or (IMPLICIT_TLS_PORT if is_implicit else 21)
        control = Control(address.host, port, self._timeout, self._tls, self.quirks)
        try:
            self._greet(control, is_implicit)
            self._log_in(control, user, password)
            control.prepare(utf8=codecs.lookup(self._encoding).name == "utf-8")
        except BaseException:
            control.hang_up()
            raise
        return control

    @cached_property
    def _tls(self) -> ssl.SSLContext | None:
        return tls_context(self._account) if self._address.protocol == "ftps" else None

    def _greet(self, control: Control, is_implicit: bool) -> None:
        root = self._address.root
        try:
            control.greet(is_implicit)
        except TimeoutError:
            if control.welcome or is_implicit or not self._tls:
                raise
            raise error(
                "timeout",
                f"{root} did not answer within {self._timeout:g} s. Check the address and network. "
                "If it wants TLS from the first byte, give the account implicit_tls = true.",
                retryable=True,
            ) from None
        except ftplib.error_perm as failure:
            reply = replies.reply_text(failure, self._encoding)
            if replies.is_over_limit(reply) or replies.ends_session(reply):
                raise self._busy(reply) from None
            cure = "Ask its owner whether it admits this machine's address."
            raise error("login_failed", f"{root} turned us away ({reply}). {cure}") from None

    def _credentials(self) -> tuple[str, str]:
        if self._account.anon:
            return ANONYMOUS[0], "anonymous@"
        address = self._address
        user = user_name(address, self._account)
        password = address.password or self._account.get("password", "")
        if not (user and password):
            saved_user, saved_password = _saved(address.host)
            if user in ("", saved_user):
                user, password = saved_user, password or saved_password
        if not user:
            raise error(
                "login_failed",
                f"{address.root} needs a user name. Write {address.scheme}://user@{address.host}/, "
                "add an account, or use --anon for a public server.",
            )
        if re.search("[\0\r\n]", user + password):
            raise error("bad_account", "The user name or password holds a line break. Remove it.")
        return user, password or ("anonymous@" if user.lower() in ANONYMOUS else "")

    def _log_in(self, control: Control, user: str, password: str) -> None:
        who = f"{user}@{self._address.host}"
        try:
            reply = control.sendcmd(f"USER {self._encoded(user)}")
            if reply.startswith("3"):
                reply = control.sendcmd(f"PASS {self._encoded(password or self._ask(who))}")
            if not reply.startswith("2"):
                raise ftplib.error_perm(reply)
        except replies.REFUSALS as failure:
            raise self._refused(who, replies.reply_text(failure, self._encoding)) from None

    def _encoded(self, text: str) -> str:
        try:
            return text.encode(self._encoding).decode("latin-1")
        except UnicodeEncodeError:
            cause = f"The user name or password has a character that {self._encoding} lacks."
        raise error("bad_account", f"{cause} Check them, and the account's encoding.")

    def _ask(self, who: str) -> str:
        question = Question(f"Password for {who} ({self._address.root}):", secret=True)
        password = self._typed_password or ask(question)
        if not password or re.search("[\0\r\n]", password):
            raise error(
                "login_failed",
                f"{who} needs a password. Give it to nbfileops.add_account, or put it in ~/.netrc.",
            )
        self._typed_password = password
        return password

    def _refused(self, who: str, reply: str) -> FileOpsError:
        wants_tls = not self._tls and re.search("encrypt|TLS|SSL|clear ?text", reply)
        is_hiccup = reply.startswith("4") and not (wants_tls or reply.startswith("430"))
        if is_hiccup or "500 OOPS: fork" in reply or replies.is_over_limit(reply):
            return self._busy(reply)
        self._typed_password = ""
        cure = "Use ftps:// for it." if wants_tls else "Check the user name and password."
        return error("login_failed", f"The login as {who} was refused ({reply}). {cure}")

    def _busy(self, reply: str) -> FileOpsError:
        message = f"{self._address.root} is busy ({reply}). Try again later."
        return error("connection_failed", message, retryable=True)


def _saved(host: str) -> tuple[str, str]:
    file = Path(os.environ.get("NETRC") or "~/.netrc").expanduser()
    if not file.is_file():
        return "", ""
    try:
        machines = {name.lower(): entry for name, entry in netrc.netrc(file).hosts.items()}
    except (netrc.NetrcParseError, OSError, ValueError):
        # The library's message would quote a word of the file, which may be a password.
        raise error(
            "bad_account", f"Cannot read {file}. Lines go: machine HOST login USER password SECRET"
        ) from None
    user, _, password = machines.get(host) or machines.get("default") or ("", "", "")
    if user.lower() not in ANONYMOUS:
        remember(password)
    return user, password
