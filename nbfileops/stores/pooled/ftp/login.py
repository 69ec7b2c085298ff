"""Finds the user's name and password, and logs in."""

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
from nbfileops.stores.pooled.ftp.control import Control, encoded, reply_text
from nbfileops.stores.servers import user_name

IMPLICIT_TLS_PORT = 990
ANONYMOUS = ("anonymous", "ftp")
_BUSY = re.compile(r"too many|maximum|max\. |limit", re.I)


class Login:
    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        self._address, self._account, self._timeout = address, account, timeout
        self._typed_password = ""

    def connect(self) -> Control:
        address = self._address
        user, password = self._credentials()
        control = Control(address.host, address.port or 21, self._timeout, self._tls)
        try:
            control.greet(implicit_tls=address.port == IMPLICIT_TLS_PORT)
            self._log_in(control, user, password)
            control.prepare()
        except BaseException:
            control.hang_up()
            raise
        return control

    @cached_property
    def _tls(self) -> ssl.SSLContext | None:
        if self._address.protocol != "ftps":
            return None
        file = self._account.get("ca_file")
        try:
            return ssl.create_default_context(cafile=file)
        except OSError:
            raise error(
                "bad_account", f"The ca_file {file} is missing, or holds no PEM certificate."
            ) from None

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
            reply = control.sendcmd(f"USER {encoded(user)}")
            if reply.startswith("3"):
                reply = control.sendcmd(f"PASS {encoded(password or self._ask(who))}")
            if not reply.startswith("2"):
                raise ftplib.error_perm(reply)
        except ftplib.error_perm as failure:
            raise self._refused(who, reply_text(failure)) from None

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
        if _BUSY.search(reply) and re.search("connection|client|session|user", reply, re.I):
            message = f"{self._address.root} is busy ({reply}). Try again later."
            return error("connection_failed", message, retryable=True)
        self._typed_password = ""
        wants_tls = not self._tls and re.search("encrypt|TLS|SSL", reply)
        cure = "Use ftps:// for it." if wants_tls else "Check the user name and password."
        return error("login_failed", f"The login as {who} was refused ({reply}). {cure}")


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
