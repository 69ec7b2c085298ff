"""The control connection, and the data connections that it opens."""

import ftplib
import re
import select
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress

from nbfileops.base.errors import error
from nbfileops.base.forks import cached_property

BATCH = 100  # Commands sent before their replies are read; few enough for any socket's buffer.


def encoded(text: str) -> str:
    """Text as its UTF-8 bytes. The connection speaks Latin-1, so that any reply can be read."""
    return text.encode().decode("latin-1")


def reply_text(reply: object) -> str:
    """A reply's first line, fit for a message."""
    line = str(reply).partition("\n")[0].encode("latin-1", "replace").decode(errors="replace")
    return "".join(filter(str.isprintable, line))[:200].rstrip(". ")


class Control(ftplib.FTP):
    """ftplib ignores the address in a reply to PASV, and takes that of this connection."""

    sock: socket.socket

    def __init__(self, host: str, port: int, timeout: float, tls: ssl.SSLContext | None) -> None:
        super().__init__(encoding="latin-1", timeout=timeout)
        self.host, self.port, self._tls = host, port, tls
        self.features: set[str] = set()
        self.data: socket.socket | None = None
        self.sock = socket.create_connection((host, port), timeout)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # It is silent during a long transfer, and a firewall might forget it.
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):
            self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
        self.af = self.sock.family
        self.file = self.sock.makefile("r", encoding=self.encoding, newline="\n")

    def greet(self, implicit_tls: bool) -> None:
        if self._tls and implicit_tls:
            self._secure(self._tls)
        self.welcome = self.getresp()
        if self._tls and not implicit_tls:
            try:
                self.voidcmd("AUTH TLS")
            except ftplib.error_perm as failure:
                raise error(
                    "connection_failed",
                    f"{self.host}:{self.port} does not offer TLS ({reply_text(failure)}). "
                    "Check the port; ftp:// would send everything unencrypted.",
                ) from None
            self._secure(self._tls)

    def prepare(self) -> None:
        """After the login. If the data cannot be protected, this fails."""
        if self._tls:
            self.ask("PBSZ 0")
            if not self.ask("PROT P"):
                raise error(
                    "connection_failed",
                    f"{self.host}:{self.port} encrypts the login but will not encrypt files. "
                    "Tell the server's owner.",
                )
        lines = (self.ask("FEAT") or "").upper().splitlines()[1:-1]
        self.features = {line.split()[0] for line in lines if line.strip()}
        self.has_facts = "MLST" in self.features  # Listings in the form of RFC 3659.
        if "UTF8" in self.features:
            self.ask("OPTS UTF8 ON")
        self.voidcmd("TYPE I")

    @cached_property
    def is_vsftpd(self) -> bool:
        return not self.has_facts and (
            "vsFTPd" in self.getwelcome() or "vsFTPd" in (self.ask("STAT") or "")
        )

    @cached_property
    def is_windows(self) -> bool:
        return bool(re.search("windows|filezilla", self.ask("SYST") or "", re.I))

    @property
    def sets_times(self) -> bool:
        return "MFMT" in self.features or self.is_vsftpd

    def ask(self, command: str) -> str | None:
        """The reply, or None for a refusal."""
        self.putcmd(command)
        return self._answer()

    def ask_all(self, commands: Sequence[str]) -> list[str | None]:
        """Without waiting for each reply, on a server that is known to lose none."""
        if not self.is_vsftpd:
            return [self.ask(command) for command in commands]
        replies = []
        for at in range(0, len(commands), BATCH):
            for command in commands[at : at + BATCH]:
                self.putcmd(command)
            replies += [self._answer() for _ in commands[at : at + BATCH]]
        return replies

    def begin(self, command: str, offset: int = 0) -> tuple[socket.socket, int]:
        """Open the data connection for a command; `end` or `abort_transfer` must follow.

        It gives the offset at which the data starts, which is 0 on a server that cannot skip.
        """
        try:
            _, port = self.makepasv()
        except ftplib.error_perm:
            _, port = ftplib.parse229(self.sendcmd("EPSV"), self.sock.getpeername())
        try:
            self.data = socket.create_connection((self.sock.getpeername()[0], port), self.timeout)
        except OSError:
            raise error(
                "connection_failed",
                f"{self.host} took the login, but its data port {port} cannot be reached. "
                "Check that firewalls let its passive ports through.",
                retryable=True,
            ) from None
        try:
            self.data.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if offset and self.ask(f"REST {offset}") is None:
                offset = 0
            reply = self.sendcmd(command)
            if reply.startswith("2"):  # Some servers first confirm the command itself.
                reply = self.getresp()
            if not reply.startswith("1"):
                raise ftplib.error_reply(reply)
            if self._tls and isinstance(self.sock, ssl.SSLSocket):
                # Servers demand the same session, as proof that the same client has come.
                self.data = self._tls.wrap_socket(
                    self.data, server_hostname=self.host, session=self.sock.session
                )
        except BaseException:
            self._close_data()
            raise
        return self.data, offset

    def end(self) -> str:
        """Say that all was sent or received, and give the server's verdict."""
        try:
            if self.data:
                with suppress(OSError):
                    self._end_sending(self.data)
            return self.voidresp()
        finally:
            self._close_data()

    def abort_transfer(self) -> None:
        if self.data:
            self._close_data()
            with suppress(ftplib.error_temp, ftplib.error_perm):
                self.getresp()
            if not self.sendcmd("NOOP").startswith("200"):
                raise ConnectionError("its replies are out of step")

    def fetch(self, command: str) -> tuple[bytes, str]:
        """All that a command sends, and the final reply."""
        data, _ = self.begin(command)
        return b"".join(iter(lambda: data.recv(1 << 16), b"")), self.end()

    def hang_up(self) -> None:
        if self.sock:
            _shut_down(self.sock)
        self._close_data()
        self.close()

    def _answer(self) -> str | None:
        try:
            return self.getresp()
        except ftplib.error_perm as failure:
            if "500 OOPS" in str(failure):  # vsftpd hangs up after this.
                raise
            return None

    def _secure(self, tls: ssl.SSLContext) -> None:
        if self.file:
            self.file.close()
        self.sock = tls.wrap_socket(self.sock, server_hostname=self.host)
        self.file = self.sock.makefile("r", encoding=self.encoding, newline="\n")

    def _end_sending(self, data: socket.socket) -> None:
        """Without waiting for the server's TLS close_notify, which some never send."""
        data.setblocking(False)
        while isinstance(data, ssl.SSLSocket):
            try:
                data.unwrap()
            except ssl.SSLWantWriteError:
                if select.select([], [data], [], self.timeout)[1]:
                    continue
            except ssl.SSLWantReadError:
                pass
            break
        socket.socket.shutdown(data, socket.SHUT_WR)

    def _close_data(self) -> None:
        data, self.data = self.data, None
        if data:
            _shut_down(data)  # A forked child may hold the socket too, which keeps it open.
            data.close()


def _shut_down(sock: socket.socket) -> None:
    with suppress(OSError):
        # That of a TLS socket would let a call still under way go on unencrypted.
        socket.socket.shutdown(sock, socket.SHUT_RDWR)
