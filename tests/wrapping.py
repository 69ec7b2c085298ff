"""Puts a hook around every call of the real stores, to count the calls or to make them fail."""

from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import replace

from nbfileops.base.errors import error
from nbfileops.stores.locations import Resolver

CALLS = (
    *("list_page", "stat", "rename", "copy_from"),
    *("remove", "remove_many", "make_folder", "remove_folder"),
)
_inside = ContextVar("inside", default=False)  # A store's calls to itself are not the core's.


def store_of(place):
    return Resolver().resolve(place.url).store


def _path_of(name, arguments):
    if name == "list_page":
        return arguments[0].folder
    if name == "remove_many":
        return arguments[0][0].path
    return arguments[2] if name == "copy_from" else arguments[0]


@contextmanager
def wrapped(hook, *places):
    """`await hook(name, path, call, data)` stands in for `await call(data)`.

    Besides `CALLS`, the names are open, chunk, write, finish, commit and abort. Only a write has
    `data`; the call of a chunk gives it, or None at the end.
    """

    async def through(name, path, function, *arguments, **keywords):
        async def call(data=None):
            token = _inside.set(True)
            try:
                return await function(*(arguments if data is None else [data]), **keywords)
            finally:
                _inside.reset(token)

        if _inside.get():
            return await function(*arguments, **keywords)
        return await hook(name, path, call, arguments[0] if name == "write" else None)

    def wrap(name, function, path=None):
        return lambda *arguments, **keywords: through(
            name, path or _path_of(name, arguments), function, *arguments, **keywords
        )

    def wrap_store(store):
        read, write = store.read, store.write

        async def nothing():
            pass

        @asynccontextmanager
        async def wrapped_read(path, **keywords):
            async def chunks():
                while data := await through("chunk", path, anext, download.chunks, None):
                    yield data

            await through("open", path, nothing)
            async with read(path, **keywords) as download:
                yield replace(download, chunks=chunks())

        async def wrapped_write(path, options):
            upload = await write(path, options)
            for name in ("write", "finish", "commit", "abort"):
                setattr(upload, name, wrap(name, getattr(upload, name), path))
            return upload

        store.read, store.write = wrapped_read, wrapped_write
        for name in CALLS:
            setattr(store, name, wrap(name, getattr(store, name)))

    stores = set(map(store_of, places))
    for store in stores:
        wrap_store(store)
    try:
        yield
    finally:
        for store in stores:
            for name in (*CALLS, "read", "write"):
                delattr(store, name)


@contextmanager
def counting(*places):
    calls = Counter()

    async def count(name, path, call, data):
        calls[name] += name not in ("chunk", "write", "finish")
        return await call(data)

    with wrapped(count, *places):
        yield calls


def once(wanted, action, *, after=False, ending=""):
    """A hook that runs `action` before or after the first such call for a path with that ending."""
    done = False

    async def hook(name, path, call, data):
        nonlocal done
        if done or name != wanted or not path.endswith(ending):
            return await call(data)
        done = True
        result = await call(data) if after else None
        if (awaitable := action()) is not None and hasattr(awaitable, "__await__"):
            await awaitable
        return result if after else await call(data)

    return hook


def raising(code, retryable=False):
    def action():
        raise error(code, "On purpose.", retryable=retryable)

    return action
