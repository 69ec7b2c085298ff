"""http:// and https://, where a folder is an index page and a size may be unknown."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import aiohttp
from yarl import URL

from nbfileops.base.errors import FileOpsError
from nbfileops.stores import signed_urls
from nbfileops.stores.contract import ListQuery, Page
from nbfileops.stores.entries import Entry, to_batch
from nbfileops.stores.pooled.generic.details import to_entry
from nbfileops.stores.pooled.generic.session import FsspecSession
from nbfileops.stores.pooled.session import CHUNK

_HARMLESS = {"accept", "user-agent"}


class WebSession(FsspecSession):
    paths_have_hosts = True
    _asked: URL  # What the call under way is about.

    def name_of(self, path: str) -> str:
        return signed_urls.reveal(super().name_of(path))

    def locate(self, path: str) -> tuple[Any, str]:
        self._asked = URL(self.name_of(path))
        return super().locate(path)

    def make_system(self, options: Mapping[str, Any]) -> Any:
        client = dict(options.get("client_kwargs") or {})
        private = _private_headers(options) | _private_headers(client)

        async def keep_private(request: aiohttp.ClientRequest, send: Any) -> Any:
            """Left alone, aiohttp takes most headers wherever a redirect leads."""
            own = self._asked.origin()
            if request.url.origin() not in (own, own.with_scheme("https")):
                for name in private:
                    request.headers.popall(name, None)
            return await send(request)

        if private:
            client["middlewares"] = (*client.get("middlewares", ()), keep_private)
        # Its own limit is five minutes for a whole download, however well that goes.
        timeout = self.store.timeout
        client.setdefault("timeout", aiohttp.ClientTimeout(connect=timeout, sock_read=timeout))
        return super().make_system({**options, "client_kwargs": client})

    def scan(self, query: ListQuery) -> Page:
        folder = query.folder
        if not self.stat(folder):
            self.check_folder(folder)
        index = self._index(folder)
        # Without a stated length, a cut page looks like one that leaves out its last tag.
        if not index.is_closed and index.names != self._index(folder).names:
            raise ConnectionError("the index page ended early")
        entries, failures = {}, []
        for name in sorted(index.names):
            if not name.startswith(query.prefix):
                continue
            path = folder + name
            if name.endswith("/"):
                entries[path] = Entry(path, type="folder")
            elif name.endswith(query.suffixes or ""):
                try:
                    if entry := self.store.attempt(path, partial(self.stat, path, True)):
                        entries[entry.path] = entry
                except FileOpsError as failure:
                    if failure.retryable:
                        raise
                    failures.append((path, failure))
        return Page(to_batch(list(entries.values())), None, failures)

    def describe(self, path: str, follow_links: bool) -> Entry | None:
        if not path or (details := self.details(path)) is None:
            return None
        is_page = details.get("mimetype") in (None, "text/html")
        found = urlsplit(details.get("url", path))  # After redirects.
        ends_as_folder = found.path.endswith("/") and "?" not in path
        if is_page and (path.endswith("/") or ends_as_folder):
            return Entry(f"{path.removesuffix('/')}/", type="folder")
        # What is made on request is often said to have size 0.
        if not details["size"] and not path.endswith("/"):
            details["size"] = self._skip(self.open_to_read(path, 0), None)
        return to_entry(path, details)

    def open_to_read(self, path: str, offset: int) -> Any:
        """From the start it is one request, which also works where ranges do not."""
        system, url = self.locate(path)
        if offset:
            with self.timed():
                file = system.open(url, "rb", cache_type="none")
                try:
                    file.seek(offset)
                    file.read(1)
                    file.seek(offset)
                except ValueError:  # The server has no ranges.
                    file.close()
                else:
                    return file
        with self.timed():
            file = system.open(url, "rb", block_size=0, size=1)  # A size spares it a look.
        self._skip(file, offset)
        return file

    def _index(self, folder: str) -> "_Index":
        system, url = self.locate(folder)
        with self.timed():
            return _Index(url, system.cat_file(url).decode(errors="replace"))

    def _skip(self, file: Any, count: int | None) -> int:
        """Read past that many bytes, or all."""
        done = 0
        while count is None or done < count:
            with self.timed():
                data = file.read(CHUNK if count is None else min(CHUNK, count - done))
            if not data:
                file.close()
                break
            done += len(data)
        return done


class _Index(HTMLParser):
    """The names in a folder that its page links to. fsspec's own pattern misses some."""

    def __init__(self, folder: str, page: str) -> None:
        super().__init__()
        self._folder = folder
        self.names: set[str] = set()
        self.is_closed = "</html>" in page.lower()
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag != "a" or not (link := dict(attrs).get("href")):
            return
        with suppress(ValueError):  # It is no URL.
            here, there = urlsplit(self._folder), urlsplit(urljoin(self._folder, link.strip()))
            above, _, name = urljoin("/", there.path).removesuffix("/").rpartition("/")
            # Links that sort the page, or lead further away, are none of its files.
            is_inside = there.netloc == here.netloc and unquote(f"{above}/") == unquote(here.path)
            if name and is_inside and not there.query:
                self.names.add(name + "/" * there.path.endswith("/"))


def _private_headers(options: Mapping[str, Any]) -> set[str]:
    """The names of the headers that these options add to a request."""
    names = {name.lower() for name in dict(options.get("headers") or {})} - _HARMLESS
    made = {"auth": "authorization", "cookies": "cookie"}
    return names | {header for option, header in made.items() if options.get(option)}
