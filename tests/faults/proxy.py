"""A TCP proxy on loopback that cuts, resets, stalls or trickles a connection at a chosen byte."""

import asyncio
import socket
import struct
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

UP, DOWN = "to the server", "to the client"
SEGMENT = 1 << 16
TRICKLED = 24  # Bytes that a trickle delivers one at a time.


@dataclass
class SocketFault:
    kind: str  # cut, reset, stall or trickle
    link: str  # "main", or "data" for FTP's data connections and a DataNode's.
    direction: str
    skip: int  # Segments that pass first, over all connections of this link and direction.
    share: float  # Of the segment that is struck, the share that still passes.
    at_line_end: bool  # Step back to the end of a line, where a cut listing looks whole.

    def offset(self, segment):
        offset = int(len(segment) * self.share)
        return segment.rfind(b"\n", 0, offset) + 1 if self.at_line_end else offset


class Proxy:
    """Between `arm` and `disarm` it counts `segments`, and notes the faults that `struck`."""

    def __init__(self):
        self.rewrite = None  # For replies on the main link that name another port.
        self.segments, self.struck = Counter(), []
        self._faults = None
        self._listeners, self._tasks, self._stalled = [], set(), []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def forward(self, server, link="main", port=0):
        """Listen on 127.0.0.1 for the server at (host, port), and give the port."""
        listener = socket.create_server(("127.0.0.1", port), backlog=128)
        listener.setblocking(False)
        self._listeners.append(listener)
        self._loop.call_soon_threadsafe(self._start, self._accept(listener, server, link))
        return listener.getsockname()[1]

    def arm(self, faults):
        self.segments, self.struck = Counter(), []
        self._faults = faults

    def disarm(self):
        self._faults = None

    def end_stalls(self):
        while self._stalled:
            self._loop.call_soon_threadsafe(self._stalled.pop().cancel)

    def close(self):
        async def end_tasks():
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end_tasks(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        for listener in self._listeners:
            listener.close()

    def _start(self, coroutine):
        task = self._loop.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(self, listener, server, link):
        while True:
            client, _ = await self._loop.sock_accept(listener)
            self._start(self._serve(client, server, link))

    async def _serve(self, client, address, link):
        with client, socket.socket() as server:
            connection = _Connection(client, server, link, asyncio.current_task())
            try:
                await self._loop.sock_connect(server, address)
                async with asyncio.TaskGroup() as pumps:
                    pumps.create_task(self._pump(connection, client, server, UP))
                    pumps.create_task(self._pump(connection, server, client, DOWN))
            except* OSError:
                connection.reset_on_close()

    async def _pump(self, connection, source, target, direction):
        while segment := await self._loop.sock_recv(source, SEGMENT):
            if connection.ended_by:
                continue  # Swallowed, so that the sender believes that it has arrived.
            if self.rewrite and (connection.link, direction) == ("main", DOWN):
                segment = self.rewrite(segment)
            if fault := self._due(connection.link, direction):
                await self._strike(fault, connection, target, segment)
            else:
                await self._send(target, segment)
        if not connection.ended_by:
            _end_writing(target)

    def _due(self, link, direction):
        if (faults := self._faults) is None:
            return None
        here = link, direction, self.segments[link, direction]
        self.segments[link, direction] += 1
        return next((f for f in faults if (f.link, f.direction, f.skip) == here), None)

    async def _strike(self, fault, connection, target, segment):
        self.struck.append(fault)
        offset = fault.offset(segment)
        if fault.kind == "trickle":
            await self._send(target, segment[:offset])
            for byte in segment[offset : offset + TRICKLED]:
                await asyncio.sleep(0.002)
                await self._send(target, bytes([byte]))
            await self._send(target, segment[offset + TRICKLED :])
            return
        connection.ended_by = fault
        await self._send(target, segment[:offset])
        if fault.kind == "reset":
            raise ConnectionResetError
        if fault.kind == "stall":
            self._stalled.append(connection.task)
        else:
            _end_writing(connection.client)
            _end_writing(connection.server)

    async def _send(self, target, data):
        # What the target said before it closed must still be read, by the other pump.
        with suppress(OSError):
            await self._loop.sock_sendall(target, data)


class _Connection:
    def __init__(self, client, server, link, task):
        self.client, self.server, self.link, self.task = client, server, link, task
        self.ended_by = None
        for end in (client, server):
            end.setblocking(False)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def reset_on_close(self):
        for end in (self.client, self.server):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _end_writing(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_WR)
