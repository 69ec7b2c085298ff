"""Shares a few SSH connections among many SFTP channels."""

import threading
import time
from contextlib import suppress

from paramiko import Channel, ChannelException, SSHException

from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.errors import error
from nbfileops.stores.pool import FIRST_PAUSE
from nbfileops.stores.pooled import user_name
from nbfileops.stores.sftp.config import Host, find_host
from nbfileops.stores.sftp.host_keys import KnownHosts
from nbfileops.stores.sftp.login import Login
from nbfileops.stores.sftp.transport import Transport
from nbfileops.stores.sftp.wire import Wire

CONNECTIONS = 4
CHANNELS = 8  # On each; OpenSSH allows ten.
WINDOW = 1 << 24  # More than a reader asks for ahead, so that this is never what it waits for.
PACKET = 1 << 17


class Link:
    """One connection. It ends with its last channel."""

    def __init__(self, transport: Transport, seats: threading.Condition) -> None:
        self._transport, self._seats = transport, seats
        self.host = transport.host
        self.room, self.used = CHANNELS, 0
        self.doubtful = False  # It has kept a channel waiting too long, so it gets no more.
        self.is_windows = "windows" in transport.remote_version.lower()
        self.is_openssh = "-OpenSSH_" in transport.remote_version and not self.is_windows

    @property
    def is_usable(self) -> bool:
        return self._transport.is_active() and not self.doubtful

    def open(self) -> Wire:
        timeout = self._transport.timeout
        # paramiko has no limit of its own for starting a subsystem.
        deadline = time.monotonic() + timeout
        watchdog = threading.Timer(timeout, self._transport.close)
        watchdog.daemon = True
        watchdog.start()
        channel = None
        try:
            channel = self._transport.open_session(WINDOW, PACKET, 2 * timeout)
            channel.settimeout(timeout)
            channel.invoke_subsystem("sftp")
            return Wire(channel, self.doubt)
        except BaseException:
            was_active = self._transport.is_active()
            timed_out = time.monotonic() >= deadline
            self.leave(channel)
            if timed_out:
                raise TimeoutError from None
            if not was_active:
                raise EOFError from None
            raise
        finally:
            watchdog.cancel()

    def doubt(self) -> None:
        self.doubtful = True

    def leave(self, channel: Channel | None) -> None:
        if channel:
            with suppress(OSError, EOFError, SSHException):
                channel.close()
        with self._seats:
            self.used -= 1
            is_last = not self.used
            self.doubtful |= is_last
            self._seats.notify_all()
        if is_last:
            self._transport.close()


class Links:
    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        self._address, self._account, self._timeout = address, account, timeout
        self.limit: int = account.get("max_connections", CONNECTIONS)
        self._allowed = self.limit
        self._refused_at = 0.0
        self._links: list[Link] = []
        self._seats = threading.Condition()
        self._connecting = threading.Lock()  # One login at a time: one question, one refusal.
        self._known_hosts = KnownHosts()
        self._logins: dict[tuple[str, str], Login] = {}

    def open(self) -> tuple[Link, Wire]:
        """A new channel, on a connection that has room for it."""
        # A refusal holds for the channels that were asked for together. The pool paces later ones.
        if time.monotonic() >= self._refused_at + FIRST_PAUSE:
            with self._seats:
                self._allowed = self.limit
                for each in self._links:
                    each.room = CHANNELS
        while True:
            link, is_new = self._seat()
            try:
                return link, link.open()
            except (OSError, EOFError) as fault:
                if is_new or isinstance(fault, TimeoutError):
                    raise
                link.doubt()
            except (SSHException, ValueError) as fault:
                if is_new:
                    cause = fault if isinstance(fault, ValueError) else "it has SFTP switched off"
                    if isinstance(fault, ChannelException):
                        cause = "it allows no session"
                    raise error(
                        "connection_failed",
                        f"{link.host} took the login, but {cause}. Tell the server's owner.",
                    ) from None
                link.room = min(link.room - 1, link.used)
                self._refused_at = time.monotonic()

    def _seat(self) -> tuple[Link, bool]:
        if link := self._free_seat():
            return link, False
        with self._connecting:
            if link := self._free_seat():
                return link, False
            with self._seats:
                # A channel that the pool has let go may still be closing.
                if len(self._links) >= self._allowed and self._seats.wait(0.2):
                    link = self._free_seat()
                if link:
                    return link, False
                if len(self._links) >= self._allowed:
                    raise ConnectionError("it allows no more sessions")
            try:
                link = Link(self._connect(self._host(), is_jump=False), self._seats)
            except Exception:
                self._allowed = len(self._links) or self.limit
                self._refused_at = time.monotonic()
                raise
            with self._seats:
                link.used = 1
                self._links.append(link)
            return link, True

    def _free_seat(self) -> Link | None:
        with self._seats:
            self._links = [link for link in self._links if link.is_usable]
            if not self._links:
                self._allowed = self.limit
            for link in self._links:
                if link.used < link.room:
                    link.used += 1
                    return link
        return None

    def _host(self) -> Host:
        address = self._address
        return find_host(
            address.host, address.port, user_name(address, self._account), self._account
        )

    def _connect(self, host: Host, is_jump: bool) -> Transport:
        jump = self._connect(host.jump, True) if host.jump else None
        transport = None
        try:
            transport = Transport(host, jump, self._timeout)
            transport.handshake(self._known_hosts)
            self._login(host, is_jump)(transport)
        except BaseException:
            if opened := transport or jump:
                opened.close()
            raise
        return transport

    def _login(self, host: Host, is_jump: bool) -> Login:
        """A jump host never sees the account's password."""
        get = self._account.get
        password = self._address.password or get("password", "")
        given = () if is_jump else (password, get("key_file", ""), get("passphrase", ""))
        return self._logins.setdefault((host.user, str(host)), Login(*given))
