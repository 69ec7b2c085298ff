"""What one command allows, and offers to, the archives that it opens."""

import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import IO

import humanfriendly

from nbfileops.base.errors import error
from nbfileops.stores.spool import Scratch, Spool

USUAL_RATIO = 100  # Real data seldom packs better.


@dataclass
class ArchiveContext:
    max_members: int = 20_000_000
    max_bytes: int = 4 << 30
    encoding: str = ""  # Of names that are not UTF-8; by default, what the format makes likely.
    reads_members: bool = True  # If not, nothing is kept of what had to be fetched for a listing.
    # Takes an OpenPGP message's URL and bytes.
    decrypt: Callable[[str, AsyncIterator[bytes]], AsyncGenerator[bytes]] | None = None
    encrypts: bool = False  # The members will be encrypted, so none may rest on the disk as it is.
    # Takes the URL and bytes of an archive that its server removed on sending it.
    rescue: Callable[[str, IO[bytes]], Awaitable[None]] | None = None
    # If set, an archive that is not whole counts as empty, and this is told why: for polls.
    on_incomplete: Callable[[str], None] | None = None
    _scratch: Callable[[], Scratch | None] = lambda: None  # It lasts as long as its spools do.

    def limits(self) -> tuple[int, int, str]:
        """What another process needs to make its own."""
        return self.max_members, self.max_bytes, self.encoding

    def spool(self, url: str) -> Spool:
        scratch = self._scratch() or Scratch()
        self._scratch = weakref.ref(scratch)
        return Spool(url, scratch, sealed=self.encrypts or self.decrypt is not None)

    async def limited(
        self, url: str, packed: int, chunks: AsyncIterator[bytes]
    ) -> AsyncGenerator[bytes]:
        """What an OpenPGP message unpacks to, which has the limit of an archive."""
        size = 0
        async for chunk in chunks:
            size += len(chunk)
            self.check_size(url, packed, size)
            yield chunk

    def check_count(self, url: str, members: int) -> None:
        if members > self.max_members:
            raise error(
                "too_large",
                f"{url} holds more than {self.max_members:,} members. Raise FileOps.max_rows.",
            )

    def check_size(self, url: str, packed: int, unpacked: int) -> None:
        """Stops a small file that would fill a disk, but not an archive that is simply large."""
        if unpacked > max(self.max_bytes, USUAL_RATIO * packed):
            limit = humanfriendly.format_size(self.max_bytes, binary=True)
            raise error(
                "too_large",
                f"{url} unpacks to more than {limit}, and to over {USUAL_RATIO} times its own "
                "size. If you trust it, raise FileOps.max_read_bytes.",
            )
