"""SFTP version 3 on one channel (draft-ietf-secsh-filexfer-02).

paramiko's own client waits for each answer in turn, and fails a whole listing for one name that
is not UTF-8. Here requests are queued by `send`, and release together when a reply is awaited.
"""

import re
import stat
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from enum import IntEnum
from struct import Struct, pack, unpack_from
from typing import NamedTuple

from paramiko import Channel

from nbfileops.base.forks import cached_property
from nbfileops.stores.entries import EPOCH, Entry, Kind
from nbfileops.stores.pooled.sftp.limits import OpenFiles
from nbfileops.stores.servers import make_entry

BLOCK = 1 << 15  # What every server must take in one request.
LARGEST_BLOCK = 1 << 18
LARGEST_PACKET = 1 << 24
LIMITS = b"limits@openssh.com"
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
LISTINGS_AHEAD = 64
_LETTERS = {b"d": stat.S_IFDIR, b"l": stat.S_IFLNK}
_HEAD = Struct(">IBI")
_WORD = Struct(">I")
SIZE, OWNER, MODE, TIMES, EXTENDED = 1, 2, 4, 8, 1 << 31  # Which attributes are present.
READ, WRITE, CREATE, TRUNCATE, EXCLUSIVE = 1, 2, 8, 16, 32  # How a file is opened.


class Packet(IntEnum):
    INIT = 1
    VERSION = 2
    OPEN = 3
    CLOSE = 4
    READ = 5
    WRITE = 6
    LSTAT = 7
    FSTAT = 8
    SETSTAT = 9
    FSETSTAT = 10
    OPENDIR = 11
    READDIR = 12
    REMOVE = 13
    MKDIR = 14
    RMDIR = 15
    REALPATH = 16
    STAT = 17
    RENAME = 18
    STATUS = 101
    EXTENDED = 200


class Code(IntEnum):
    """Those above 8 belong to later versions, and some servers send them regardless."""

    OK = 0
    EOF = 1
    NO_SUCH_FILE = 2
    PERMISSION_DENIED = 3
    FAILURE = 4
    BAD_MESSAGE = 5
    UNSUPPORTED = 8
    NO_SUCH_PATH = 10
    WRITE_PROTECT = 12
    NO_SPACE = 14
    QUOTA_EXCEEDED = 15
    NOT_A_DIRECTORY = 19
    INVALID_FILENAME = 20


_OPENS = Packet.OPEN, Packet.OPENDIR
# Many servers give FAILURE for every cause, and name the cause only in words.
_CAUSES = {
    Code.NO_SUCH_FILE: r"no such (file|key)|(file|path|key|bucket) (not found|does not exist)",
    Code.NOT_A_DIRECTORY: r"^not a directory",
    Code.PERMISSION_DENIED: r"^(access|permission) denied|^forbidden",
    Code.INVALID_FILENAME: r"name too long|name contains (unsupported|invalid) characters",
    Code.UNSUPPORTED: r"^not implemented|^operation (unsupported|not supported)",
}
_SAYS_LIMIT = re.compile(r"transfer (is )?in progress|too many open", re.I)


class StatusError(Exception):
    is_limit = False  # As many files were open as the server allows.

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code, self.text = code, text
        if code == Code.FAILURE:
            named = (cause for cause, words in _CAUSES.items() if re.search(words, text, re.I))
            self.code = next(named, code)

    @property
    def is_missing(self) -> bool:
        return self.code in (Code.NO_SUCH_FILE, Code.NO_SUCH_PATH, Code.NOT_A_DIRECTORY)


class Owner(NamedTuple):
    user: int
    group: int


class Attributes(NamedTuple):
    size: int = 0
    mode: int = stat.S_IFREG
    seconds: int | None = None
    has_type: bool = True  # Else the type in `mode` is a guess.
    owner: Owner | None = None

    def to_entry(self, path: str) -> Entry | None:
        """Pipes, sockets and devices are not files."""
        kind = _KINDS.get(self.mode & 0o170000)
        modified = None if self.seconds is None else EPOCH + timedelta(0, self.seconds)
        return make_entry(path, kind, self.size, modified) if kind else None


def word(number: int) -> bytes:
    return _WORD.pack(number)


def string(data: bytes) -> bytes:
    return _WORD.pack(len(data)) + data


class Reply:
    """A packet's fields, taken in order."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data, self._at = data, at

    def __bool__(self) -> bool:
        return self._at < len(self._data)

    def word(self) -> int:
        self._at += 4
        return int(_WORD.unpack_from(self._data, self._at - 4)[0])

    def long(self) -> int:
        self._at += 8
        return int(unpack_from(">Q", self._data, self._at - 8)[0])

    def string(self) -> bytes:
        length = self.word()
        self._at += length
        if self._at > len(self._data):
            raise ValueError("a field is cut short")
        return self._data[self._at - length : self._at]

    def attributes(self, usual_type: int = stat.S_IFREG) -> Attributes:
        present = self.word()
        size = self.long() if present & SIZE else 0
        owner = Owner(self.word(), self.word()) if present & OWNER else None
        mode = self.word() if present & MODE else 0
        modified = self.long() & 0xFFFFFFFF if present & TIMES else None  # After the access time.
        for _ in range(2 * self.word() if present & EXTENDED else 0):
            self.string()
        has_type = bool(stat.S_IFMT(mode))
        return Attributes(size, mode if has_type else mode | usual_type, modified, has_type, owner)


class SftpClient:
    def __init__(
        self,
        channel: Channel,
        on_timeout: Callable[[], None],
        open_files: OpenFiles,
        sending: AbstractContextManager[object],
    ) -> None:
        """`sending` is held while requests are sent, so that no other channel's come between."""
        self.channel, self._on_timeout, self._sending = channel, on_timeout, sending
        self._open_files, self._id = open_files, channel.get_id()
        self.on_limit: Callable[[bool], None] = lambda was_opening: None
        self._opening = 0, b"", 0.0  # The last request to open something: its name and time.
        self._outgoing: list[bytes] = [pack(">IBI", 5, Packet.INIT, 3)]
        self._incoming = bytearray()
        self._last = 0
        self._arrived: dict[int, bytes] = {}
        self._unwanted: set[int] = set()
        try:
            self.flush()
        except (OSError, EOFError):
            if not channel.recv_ready():  # Else what it sent before hanging up tells the cause.
                raise
        greeting = self._packet()
        if greeting[0] != Packet.VERSION:
            raise ValueError("it does not speak SFTP")
        offers = Reply(greeting, 5)
        self.extensions: set[bytes] = set()
        while offers:
            self.extensions.add(offers.string())
            offers.string()

    def send(self, kind: Packet, *fields: bytes) -> int:
        self._last = (self._last + 1) & 0xFFFFFFFF
        if kind in _OPENS:
            self._opening = self._last, fields[0], time.monotonic()
            self._open_files.note_opening(self._id)
        elif kind == Packet.CLOSE:
            self._open_files.note_closed(self._id)
        self._outgoing += (_HEAD.pack(5 + sum(map(len, fields)), kind, self._last), *fields)
        return self._last

    def flush(self) -> None:
        data, self._outgoing = b"".join(self._outgoing), []
        if not data:
            return
        sent = 0
        with self._sending:
            while sent < len(data):
                # `sendall` would copy all that is left for each packet.
                count = self.channel.send(data[sent : sent + self.channel.out_max_packet_size])
                if not count:
                    raise EOFError
                sent += count

    def reply(self, request: int) -> Reply:
        """Wait for it. Any status but success is a `StatusError`."""
        self.flush()
        while request not in self._arrived:
            packet = self._packet()
            (answered,) = _WORD.unpack_from(packet, 1)
            if answered in self._unwanted:
                self._unwanted.remove(answered)
            else:
                self._arrived[answered] = packet
        packet = self._arrived.pop(request)
        reply = Reply(packet, 5)
        if packet[0] == Packet.STATUS and (code := reply.word()) != Code.OK:
            text = reply.string().decode(errors="replace")[:200] if reply else ""
            raise self._refusal(request, StatusError(code, text))
        if request == self._opening[0]:
            self._open_files.note_opened(self._id)
        return reply

    def ask(self, kind: Packet, *fields: bytes) -> Reply:
        return self.reply(self.send(kind, *fields))

    def ignore(self, *requests: int) -> None:
        """Nobody will wait for these."""
        for request in requests:
            if self._arrived.pop(request, None) is None:
                self._unwanted.add(request)

    def children(self, folder: bytes) -> Generator[tuple[bytes, Attributes]]:
        handle = string(self.ask(Packet.OPENDIR, folder).string())
        # An answer holds about a hundred names, so a large folder needs many under way.
        asked: deque[int] = deque()
        ahead = 2
        try:
            while True:
                asked.extend(self.send(Packet.READDIR, handle) for _ in range(ahead - len(asked)))
                reply = self.reply(asked.popleft())
                count = reply.word()
                ahead = min(ahead + 2, LISTINGS_AHEAD) if count >= 50 else ahead
                for _ in range(count):
                    name, line = reply.string(), reply.string()
                    yield name, reply.attributes(_LETTERS.get(line[:1], stat.S_IFREG))
        except (StatusError, GeneratorExit) as end:
            self.ignore(*asked, self.send(Packet.CLOSE, handle))
            self.flush()
            if isinstance(end, StatusError) and end.code != Code.EOF:
                raise

    def look_up(self, path: str, kind: Packet, name_or_handle: bytes) -> Entry | None:
        return self.entry(path, self.send(kind, name_or_handle))

    def entry(self, path: str, request: int) -> Entry | None:
        found = self.attributes(request)
        return found.to_entry(path) if found else None

    def attributes(self, request: int) -> Attributes | None:
        """From the reply to a stat."""
        try:
            return self.reply(request).attributes()
        except StatusError as failure:
            # OpenSSH calls a name that is too long a bad message.
            if failure.is_missing or failure.code in (Code.BAD_MESSAGE, Code.INVALID_FILENAME):
                return None
            raise

    @cached_property
    def large_block(self) -> int:
        """The most bytes that one request may read or write."""
        if LIMITS in self.extensions:
            with suppress(StatusError):
                limits = self.ask(Packet.EXTENDED, string(LIMITS))
                limits.long()
                return min(limits.long() or BLOCK, limits.long() or BLOCK, LARGEST_BLOCK)
        return BLOCK

    def _refusal(self, request: int, failure: StatusError) -> StatusError:
        opening, name, since = self._opening
        says_so = bool(_SAYS_LIMIT.search(failure.text))
        if request == opening:
            self._open_files.note_refused(self._id)
        else:
            name, since = b"", time.monotonic()
        if failure.code in (Code.FAILURE, Code.PERMISSION_DENIED) and (name or says_so):
            failure.is_limit = self._open_files.is_limit(self._id, name, since) or says_so
        if failure.is_limit:
            self.on_limit(request == opening)
        return failure

    def _packet(self) -> bytes:
        self._fill(4)
        end = 4 + _WORD.unpack_from(self._incoming)[0]
        if not 9 <= end <= LARGEST_PACKET:
            raise ValueError("it sent text in place of SFTP, as a login script that prints does")
        self._fill(end)
        packet = bytes(memoryview(self._incoming)[4:end])
        del self._incoming[:end]
        return packet

    def _fill(self, size: int) -> None:
        while len(self._incoming) < size:
            try:
                data = self.channel.recv(1 << 20)
            except TimeoutError:
                self._on_timeout()
                raise
            if not data:
                raise EOFError
            self._incoming += data
