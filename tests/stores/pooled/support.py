"""Short ways to drive a store that logs in to a server."""

import socket
import threading
import time
import traceback
from contextlib import suppress

import pytest

from nbfileops.base.errors import FileOpsError
from nbfileops.core import engine
from nbfileops.stores.accounts import add_account, known_accounts, remove_account
from nbfileops.stores.addresses import parse
from nbfileops.stores.contract import ListQuery, WriteOptions
from nbfileops.stores.entries import to_entries
from nbfileops.stores.registry import store_class

run = engine.run


class Client:
    """A store of its own, so that no connection or answer is left from another test."""

    def __init__(self, url, timeout=20, **settings):
        address, self.folder = parse(url)
        add_account("only-this-client", address.root, **settings)
        account = known_accounts()["only-this-client"]
        remove_account("only-this-client")
        self.store = store_class(address.protocol)(address, account, timeout)

    async def listing(self, folder=""):
        page = await self.store.list_page(ListQuery(self.folder + folder))
        return {entry.path.removeprefix(self.folder): entry for entry in to_entries(page.entries)}

    async def get(self, name, **options):
        async with self.store.read(self.folder + name, **options) as download:
            return b"".join([chunk async for chunk in download.chunks])

    async def put(self, name, data, **options):
        upload = await self.store.write(self.folder + name, WriteOptions(**options))
        try:
            await upload.write(data)
            assert (await upload.finish()).size == len(data)
            await upload.commit()
        except BaseException:
            await upload.abort()
            raise

    async def copy(self, source, target):
        async with self.store.read(self.folder + source) as download:
            upload = await self.store.write(self.folder + target, WriteOptions())
            async for chunk in download.chunks:
                await upload.write(chunk)
            await upload.finish()
            await upload.commit()

    def names(self, folder="", asker=None):
        return sorted(run(self.listing(folder), asker=asker))


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def failure(coroutine, asker=None):
    with pytest.raises(FileOpsError) as caught:
        run(coroutine, asker=asker)
    return caught.value


def told(fault):
    """All that an error shows, with what is chained to it."""
    chained = told(fault.__context__) if fault.__context__ else ""
    return "".join(traceback.format_exception(fault)) + repr(fault) + chained


class Answers:
    def __init__(self, *answers):
        self.answers, self.questions = list(answers), []

    def __call__(self, question):
        self.questions.append(question)
        return self.answers.pop(0)


class Relay:
    """Passes connections on to a port on this machine, until they are cut or frozen."""

    def __init__(self, to):
        self.to, self.count, self.frozen, self._ends = to, 0, False, []
        self.resets = 0  # So many of the next connections are turned away.
        self.lag = self.replies = 0  # With a lag, what the server sends is passed on in bursts.
        self.hung_up = threading.Semaphore(0)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._ends:
            with suppress(OSError), self._ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ends.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self.resets:
                    self.resets -= 1
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self.to))
                self.count += 1
                self._ends += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(
                        target=self._carry, args=[*ends, ends[0] is far], daemon=True
                    ).start()

    def _carry(self, source, target, is_reply):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if self.lag and is_reply:
                    time.sleep(self.lag)
                    with suppress(BlockingIOError):
                        data += source.recv(1 << 20, socket.MSG_DONTWAIT)
                    self.replies += 1
                if not self.frozen:
                    target.sendall(data)
        if not is_reply:
            self.hung_up.release()
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
