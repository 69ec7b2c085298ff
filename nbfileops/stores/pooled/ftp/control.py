"""The control connection, and the data connections that it opens."""

import ftplib
import re
import select
import socket
import ssl
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from nbfileops.base.errors import error
from nbfileops.base.forks import cached_property
from nbfileops.stores.pooled.ftp import data_ports, replies
from nbfileops.stores.pooled.ftp.quirks import Quirks
from nbfileops.stores.pooled.ftp.replies import REFUSALS, reply_text, words_of

BATCH = 100  # Commands sent before their replies are read; few enough for any socket's buffer.
AFTER_VERDICT = 3.0  # Seconds for data that is on its way when the server calls it sent.
_NOT_IN_VSFTPD = {"MLST", "MLSD", "MFMT", "CLNT"}


class Control(ftplib.FTP):
    """It speaks Latin-1, so that any reply can be read."""

    sock: socket.socket

    def __init__(
        self, host: str, port: int, timeout: float, tls: ssl.SSLContext | None, quirks: Quirks
    ) -> None:
        super().__init__(encoding="latin-1", timeout=timeout)
        self.host, self.port, self._tls = host, port, tls
        self.quirks = quirks
        self.features: set[str] = set()
        self.was_sent = False  # Whether the server may have acted on the last `begin`.
        self.over_limit = False  # Whether it refused that one, as it has enough transfers.
        self.said_missing = False  # Whether the last refusal of an `ask` gave that as its cause.
        self._verdict = ""  # The final reply of the open transfer, if it came first.
        self.data: socket.socket | None = None
        self._resets_data = False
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
        while self.welcome.startswith("1"):  # "Ready in a moment"
            self.welcome = self.getresp()
        if self._tls and not implicit_tls:
            try:
                self._ask_for_tls()
            except ftplib.error_perm as failure:
                raise error(
                    "connection_failed",
                    f"{self.host}:{self.port} does not offer TLS ({reply_text(failure)}). "
                    "Check the port; ftp:// would send everything unencrypted.",
                ) from None
            self._secure(self._tls)

    def putline(self, line: str) -> None:
        try:
            super().putline(line)
        except (ssl.SSLEOFError, ConnectionError):
            # TLS 1.3 refuses a client's certificate after the handshake. A read raises that alert.
            if isinstance(self.sock, ssl.SSLSocket):
                with suppress(ssl.SSLEOFError, ConnectionError):
                    self.sock.recv(1)
            raise

    def prepare(self, utf8: bool) -> None:
        """After the login. If the data cannot be protected, this fails."""
        if self._tls:
            self.offer("PBSZ 0")
            if not self.ask("PROT P"):
                raise error(
                    "connection_failed",
                    f"{self.host}:{self.port} encrypts the login but will not encrypt files. "
                    "Tell the server's owner.",
                )
        lines = (self.offer("FEAT") or "").upper().splitlines()[1:-1]
        self.features = {line.split()[0] for line in lines if line.strip()}
        if "UTF8" in self.features:
            self.offer(f"OPTS UTF8 {'ON' if utf8 else 'OFF'}")
        self.voidcmd("TYPE I")

    @property
    def has_mlsd(self) -> bool:
        """Listings in the form of RFC 3659, which announces both commands as MLST."""
        return not (self.features.isdisjoint(("MLST", "MLSD")) or self.quirks.refuses_mlsd)

    @property
    def has_mlst(self) -> bool:
        return "MLST" in self.features and not self.quirks.refuses_mlst

    @cached_property
    def is_vsftpd(self) -> bool:
        if not self.features.isdisjoint(_NOT_IN_VSFTPD):
            return False
        return "vsFTPd" in self.getwelcome() or "vsFTPd" in self._status()

    @property
    def is_minio(self) -> bool:
        return bool(re.search(r"\bMinIO\b.* FTP Server", self.getwelcome()))

    @cached_property
    def is_windows(self) -> bool:
        return bool(re.search("windows|filezilla", self.offer("SYST") or "", re.I))

    @property
    def sets_times(self) -> bool:
        return "MFMT" in self.features or self.is_vsftpd

    def ask(self, command: str) -> str | None:
        """The reply, or None for a refusal."""
        self.putcmd(command)
        return self._answer(command)

    def offer(self, command: str) -> str | None:
        """As `ask`, for a command that the work can do without, so that any failure is None."""
        try:
            return self.sendcmd(command)
        except REFUSALS as failure:
            if replies.ends_session(words_of(failure, command)):
                raise
            return None

    def ask_all(self, commands: Sequence[str]) -> Iterator[str | None]:
        """All at once on a server that is known to lose none, and elsewhere each when it is due."""
        if not self.is_vsftpd:
            return map(self.ask, commands)
        answers: list[str | None] = []
        for at in range(0, len(commands), BATCH):
            batch, refusals = commands[at : at + BATCH], []
            for command in batch:
                self.putcmd(command)
            for command in batch:
                try:
                    answers.append(self._answer(command))
                except REFUSALS as failure:
                    if replies.ends_session(words_of(failure, command)):
                        raise
                    refusals.append(failure)  # The rest would pass for the next commands' replies.
            if refusals:
                raise refusals[0]
        return iter(answers)

    def begin(
        self, command: str, offset: int = 0, *, tells_cut: bool = False
    ) -> tuple[socket.socket, int]:
        """Open the data connection for a command; `end` or `abort_transfer` must follow.

        It gives the offset at which the data starts, which is 0 on a server that cannot skip.
        """
        self.was_sent, self._verdict = False, ""
        try:
            end, is_listening = self._data_end(command)
            self.data = end
            if offset and self.offer(f"REST {offset}") is None:
                offset = 0
            self._start(command)
            if is_listening:
                with end:
                    self.data = data_ports.accept(self, end)
            if self._verdict:
                self.data.settimeout(AFTER_VERDICT)
            self.data.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            data = self.data = self._protected(self.data, tells_cut)
        except BaseException as failure:
            self._close_data()
            if isinstance(failure, REFUSALS):
                self.was_sent = False
                self.over_limit = replies.is_over_limit(words_of(failure, command))
                if self.over_limit and not replies.ends_session(str(failure)):
                    self._stray_lines()  # ProFTPD refuses twice.
            raise
        return data, offset

    def reset_unless_ended(self) -> None:
        """To a server, a data connection that is closed in the usual way says "that was all"."""
        self._set_reset(True)

    def end(self) -> str:
        """Say that all was sent or received, and give the server's verdict."""
        try:
            if self._resets_data:
                self._set_reset(False)
            if self.data:
                with suppress(OSError):
                    self._end_sending(self.data)
            verdict, self._verdict = self._verdict, ""
            return verdict or self.voidresp()
        finally:
            self._close_data()

    def abort_transfer(self) -> None:
        if self.data:
            self._close_data()
            with suppress(*REFUSALS):
                self.end()
            if not self.sendcmd("TYPE I").startswith("200"):  # NOOP may be forbidden.
                raise ConnectionError("its replies are out of step")

    def fetch(self, command: str) -> tuple[bytes, str]:
        """All that a command sends, and the final reply.

        Under TLS a cut or a reset shows only by the missing close_notify, which some servers
        never send. So such a reply is fetched again.
        """
        first, verdict, is_closed = self._fetch_once(command)
        if is_closed or self.quirks.omits_close_notify:
            return first, verdict
        second, verdict, is_closed = self._fetch_once(command)
        self.quirks.omits_close_notify = not is_closed and first == second != b""
        return second if is_closed else max(second, first, key=len), verdict

    def hang_up(self) -> None:
        if self.sock:
            _shut_down(self.sock)
        self._close_data()
        self.close()

    def _fetch_once(self, command: str) -> tuple[bytes, str, bool]:
        pieces, is_closed = [], True
        try:
            data, _ = self.begin(command, tells_cut=True)
            try:
                while piece := data.recv(1 << 16):
                    pieces.append(piece)
            except ssl.SSLEOFError:
                is_closed = False
        except OSError:
            # A server that has nothing to send may give its verdict, and ignore the connection.
            if pieces or not self._verdict:
                raise
        return b"".join(pieces), self.end(), is_closed

    def _answer(self, command: str) -> str | None:
        try:
            return self.getresp()
        except REFUSALS as failure:
            words = words_of(failure, command)
            if command.startswith("MLST") and replies.is_unknown_command(words):
                self.quirks.refuses_mlst = True
            self.said_missing = replies.says_missing(words)
            # 450 is also for a file that is busy, which must not pass for a missing one.
            if self.said_missing or (words[0] == "5" and replies.is_refusal(words)):
                return None
            raise

    def _status(self) -> str:
        """Some servers spill their status over the end of their reply, so all of it is read."""
        self.putcmd("STAT")
        return "\n".join([self.getmultiline(), *self._stray_lines()])

    def _stray_lines(self) -> list[str]:
        """What the server has sent beyond its last reply, and would pass for the next."""
        self.putcmd("TYPE I")
        lines = []
        while not (line := self.getline()).startswith("200 "):
            lines.append(line)
        return lines

    def _data_end(self, command: str) -> tuple[socket.socket, bool]:
        """Our end of the next data connection, and whether it still waits for the server's call."""
        is_passive = not self.quirks.needs_active_mode
        if is_passive and (port := data_ports.passive_port(self, self.features, command)):
            return data_ports.connect(self, port), False
        listener = data_ports.listen(self)
        self.quirks.needs_active_mode = True
        return listener, True

    def _start(self, command: str) -> None:
        self.was_sent = True
        reply = self.sendcmd(command)
        if reply.startswith(("226", "250")) and not command.startswith(("STOR", "APPE")):
            self._verdict = reply  # With little or nothing to send, some skip the first reply.
            return
        if reply.startswith("2"):  # Some servers first confirm the command itself.
            reply = self.getresp()
        if not reply.startswith("1"):
            raise ftplib.error_reply(reply)

    def _protected(self, data: socket.socket, tells_cut: bool) -> socket.socket:
        if not (self._tls and isinstance(self.sock, ssl.SSLSocket)):
            return data
        # Servers demand the same session, as proof that the same client has come.
        return self._tls.wrap_socket(
            data,
            server_hostname=self.host,
            session=self.sock.session,
            suppress_ragged_eofs=not tells_cut,
        )

    def _ask_for_tls(self) -> None:
        try:
            self.voidcmd("AUTH TLS")
        except ftplib.error_perm:
            self.voidcmd("AUTH SSL")  # Its older name.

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

    def _set_reset(self, resets: bool) -> None:
        """The system then resets it also if this process is killed."""
        self._resets_data = resets
        if data := self.data:
            with suppress(OSError):
                linger = struct.pack("HH" if sys.platform == "win32" else "ii", resets, 0)
                data.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    def _close_data(self) -> None:
        data, self.data = self.data, None
        resets, self._resets_data = self._resets_data, False
        if data:
            if not resets:
                _shut_down(data)  # A forked child may hold the socket too, which keeps it open.
            data.close()


def _shut_down(sock: socket.socket) -> None:
    with suppress(OSError):
        # That of a TLS socket would let a call still under way go on unencrypted.
        socket.socket.shutdown(sock, socket.SHUT_RDWR)
