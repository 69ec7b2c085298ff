"""Runs a blocking library's calls on pooled connections, each with a thread of its own."""

import asyncio
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.prompts import ASKER

IDLE = 90.0  # Seconds after which an unused connection is closed: others may need the slot.
OPENING = 8  # Logins under way at once; OpenSSH starts to turn them away at ten.
REFUSAL_HOLDS = 10.0  # Seconds for which one command does not repeat a refused login.
STALL = 0.2  # Seconds for which a call waits on streams that stand still.
FIRST_PAUSE = 0.5  # Seconds before one more login is tried after a refusal. It doubles each time.
LONGEST_PAUSE = 60.0
LINGER = 0.1  # Seconds for which a server may still count a connection that was closed.


class Connection(ABC):
    # Set it just before sending a change that must not be made twice. The pool clears it.
    changing = False
    spent = False  # Set it where a call succeeds but leaves the connection unfit for another.

    @abstractmethod
    def close(self) -> None:
        """Hang up. Called from another thread, and should wake a call that is blocked."""


C = TypeVar("C", bound=Connection)
T = TypeVar("T")


class Line(Generic[C]):
    """A connection and its thread, which is a daemon so that no server can hold up an exit."""

    connection: C

    def __init__(self) -> None:
        self.idle_since: float | None = None  # By the wall clock, which counts a laptop's sleep.
        self.expiry: asyncio.TimerHandle | None = None
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._calls = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="nbfileops-connection", daemon=True).start()

    def submit(self, function: Callable[[], T]) -> asyncio.Future[T]:
        outcome: Future[T] = Future()
        self._calls.put((function, outcome))
        return asyncio.wrap_future(outcome)

    def end(self) -> Future[None]:
        closed: Future[None] = Future()

        def close() -> None:
            with suppress(Exception):
                self.connection.close()
            closed.set_result(None)

        closed.set_running_or_notify_cancel()
        self._calls.put(None)
        with suppress(RuntimeError):  # No thread starts during the interpreter's exit.
            threading.Thread(target=close, name="nbfileops-hang-up", daemon=True).start()
            return closed
        close()
        return closed

    def _serve(self) -> None:
        while call := self._calls.get():
            function, outcome = call
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except Exception as fault:
                    outcome.set_exception(fault)
            del call, function, outcome  # They may hold megabytes.


@dataclass
class _Waiter:
    line: asyncio.Future[Any]
    urgent: bool
    context: Context = field(default_factory=copy_context)


class _Parked(NamedTuple):
    gladly: bool
    since: float
    give_up: Callable[[], None]


class Pool(Generic[C]):
    """Connections to one server.

    `connect` blocks, may prompt, and raises `FileOpsError`. Until it has worked it runs once for
    all who wait. If it fails while other connections are open, the pool makes do with
    those, and tries for more after ever longer pauses.
    """

    def __init__(self, connect: Callable[[], C], limit: int) -> None:
        self._connect, self._limit = connect, limit
        self.cap = limit
        self._lines: set[Line[C]] = set()
        self._idle: list[Line[C]] = []
        self._opening: set[asyncio.Task[None]] = set()
        self._waiters: deque[_Waiter] = deque()
        self._parked: dict[Line[C], _Parked] = {}
        self._refusal: tuple[FileOpsError, object, float] | None = None
        self._hung_up = -LINGER
        self._capped_at = self._pause = 0.0
        self._was_denied = False  # Whether the cap is due to a wrong login, and no passing fault.

    async def run(self, action: Callable[[C], T]) -> T:
        """Run `action` on some connection. It raises only `FileOpsError`."""
        line, result = await self.begin(action)
        self.release(line)
        return result

    async def begin(self, action: Callable[[C], T], *, urgent: bool = True) -> tuple[Line[C], T]:
        """As `run`, but keep the connection for `call`, until `release` or `discard`.

        A connection that died in the pool is replaced, unless a change was already sent on it.
        What is not `urgent` starts new work, and waits behind what finishes old work.
        """
        replaced = False
        while True:
            line = await self._acquire(urgent)
            line.connection.changing = False
            try:
                return line, await self.call(line, action)
            except FileOpsError as fault:
                was_idle = line.idle_since is not None
                dead = fault.code == "connection_failed" and not line.connection.changing
                if not (dead and (was_idle or not replaced)):
                    raise
                replaced = True

    async def call(self, line: Line[C], action: Callable[[C], T]) -> T:
        """Run `action` on a connection that is held. After any exception it is held no more."""
        self._parked.pop(line, None)
        if line not in self._lines:
            raise _closed()
        try:
            return await line.submit(lambda: action(line.connection))
        except FileOpsError as fault:
            if not ends_connection(fault):
                self.release(line)
                raise
            # What ended one connection has mostly ended those beside it.
            for doubtful in [*self._idle, line]:
                self.discard(doubtful)
            raise
        except BaseException:
            self.discard(line)
            raise

    async def visit(self, line: Line[C], action: Callable[[C], T]) -> T:
        """Run `action` on a connection that is not held, in between the calls of its holder."""
        if line not in self._lines:
            raise _closed()
        try:
            # It may be all that closes a file, so a cancellation does not take it back.
            return await asyncio.shield(line.submit(lambda: action(line.connection)))
        except FileOpsError as fault:
            if ends_connection(fault):
                self.discard(line)
            raise

    def park(self, line: Line[C], give_up: Callable[[], None], *, gladly: bool) -> None:
        """Say that a stream holds this connection between two calls.

        A copy within one server needs two at once, so streams could wait for each other for
        ever. `give_up` is called then, and must see to it that the connection comes back. Those
        that can do so `gladly` are asked first.
        """
        self._parked[line] = _Parked(gladly, time.monotonic(), give_up)

    def release(self, line: Line[C]) -> None:
        self._parked.pop(line, None)
        if line.connection.spent:
            self.discard(line)
        elif line in self._lines:
            line.idle_since = time.time()
            self._idle.append(line)
            self._dispatch()

    def discard(self, line: Line[C]) -> None:
        if line in self._lines:
            self._forget(line)
            line.end()
            asyncio.get_running_loop().call_soon(self._dispatch)

    async def close(self) -> None:
        lines = list(self._lines)
        for line in lines:
            self._forget(line)
        self._refusal = None
        if lines:
            await asyncio.wait([asyncio.wrap_future(line.end()) for line in lines], timeout=1)
        self._dispatch()

    def _forget(self, line: Line[C]) -> None:
        self._lines.remove(line)
        self._hung_up = time.monotonic()
        self._parked.pop(line, None)
        if line in self._idle:
            self._idle.remove(line)
        if line.expiry:
            line.expiry.cancel()
        if not self._lines:
            self.cap, self._pause = self._limit, 0.0

    async def _acquire(self, urgent: bool) -> Line[C]:
        if self._refusal and not self._lines:
            refusal, asker, until = self._refusal
            if asker is ASKER.get() and time.monotonic() < until:
                raise _copy(refusal)
        if len(self._idle) == len(self._lines) and not self._was_denied:
            self._pause = min(self._pause, FIRST_PAUSE)  # New work need not serve the old pause.
        turn: asyncio.Future[Line[C]] = asyncio.get_running_loop().create_future()
        waiter = _Waiter(turn, urgent)
        ahead = sum(each.urgent or not urgent for each in self._waiters)
        self._waiters.insert(ahead, waiter)
        self._dispatch()
        patience = STALL if urgent else 10 * STALL
        try:
            while not turn.done():
                await asyncio.wait([turn], timeout=patience)
                if self._waiters and self._waiters[0] is waiter:
                    self._break_stall(patience)
                    self._dispatch()
        except BaseException:
            if not turn.done():
                self._waiters.remove(waiter)
            elif not turn.exception():
                self.release(turn.result())
            raise
        return turn.result()

    def _break_stall(self, patience: float) -> None:
        if self._opening or not self._parked or len(self._parked) < len(self._lines):
            return
        if time.monotonic() - max(each.since for each in self._parked.values()) >= patience / 2:
            chosen = max(self._parked, key=lambda line: self._parked[line][:2])
            self._parked.pop(chosen).give_up()

    def _dispatch(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiters and self._idle:
            line = self._idle.pop()
            if line.expiry:
                line.expiry.cancel()
                line.expiry = None
            if line.idle_since and time.time() - line.idle_since > IDLE:
                self.discard(line)
            else:
                self._waiters.popleft().line.set_result(line)
        for line in self._idle:
            line.expiry = line.expiry or loop.call_later(IDLE, self.discard, line)
        is_full = self._waiters and not self._opening and len(self._lines) >= self.cap
        if is_full and time.monotonic() >= self._capped_at + self._pause:
            self.cap = min(self.cap + 1, self._limit)
        room = min(self.cap - len(self._lines), OPENING) if self._lines else 1
        for _ in range(min(room, len(self._waiters)) - len(self._opening)):
            self._opening.add(loop.create_task(self._open(self._waiters[0].context.copy())))

    async def _open(self, context: Context) -> None:
        await asyncio.sleep(self._hung_up + LINGER - time.monotonic())
        line: Line[C] = Line()
        try:
            line.connection = await line.submit(lambda: context.run(self._connect))
        except Exception as fault:
            line.end()
            self._refuse(fault, context.get(ASKER))
        else:
            self._lines.add(line)
            self._idle.append(line)
            self.cap = max(self.cap, len(self._lines))
            if self._pause and time.monotonic() >= self._capped_at + self._pause:
                self.cap = min(2 * len(self._lines), self._limit)
        finally:
            self._opening.discard(asyncio.current_task())
        self._dispatch()

    def _refuse(self, fault: Exception, asker: object) -> None:
        if self._lines:
            self._lower_cap(fault)
            return
        if isinstance(fault, FileOpsError) and not fault.passing:
            self._refusal = _copy(fault), asker, time.monotonic() + REFUSAL_HOLDS
        # Another command may have somebody to ask, so it gets a try of its own.
        for waiter in [each for each in self._waiters if each.context.get(ASKER) is asker]:
            self._waiters.remove(waiter)
            waiter.line.set_exception(_copy(fault) if isinstance(fault, FileOpsError) else fault)

    def _lower_cap(self, fault: Exception) -> None:
        self.cap, now = len(self._lines), time.monotonic()
        # Repeating a wrong password soon could lock the account.
        self._was_denied = isinstance(fault, FileOpsError) and not fault.passing
        if self._was_denied:
            self._pause = LONGEST_PAUSE
        elif now >= self._capped_at + self._pause:  # Logins that began together count once.
            self._pause = min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
        self._capped_at = now


def ends_connection(fault: FileOpsError) -> bool:
    return fault.passing and fault.code != "file_in_use"


def _closed() -> FileOpsError:
    return error("connection_failed", "The connection was closed. Try again.", passing=True)


def _copy(fault: FileOpsError) -> FileOpsError:
    """One for each caller, and without the chain, whose frames hold the password."""
    return error(fault.code, fault.message, passing=fault.passing)
