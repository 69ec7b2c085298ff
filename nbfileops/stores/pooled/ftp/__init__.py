"""FTP, and FTP over TLS."""

import asyncio
import ftplib
import re
import ssl
from dataclasses import replace

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import folder_of
from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.contract import Abilities, Upload, WriteOptions
from nbfileops.stores.pooled.ftp import replies, tls
from nbfileops.stores.pooled.ftp.login import Login
from nbfileops.stores.pooled.ftp.session import FtpSession
from nbfileops.stores.pooled.store import PooledStore
from nbfileops.stores.pooled.streams import WriteStream
from nbfileops.stores.servers import canonical_host, unreachable
from nbfileops.stores.staging import staged_path
from nbfileops.stores.zones import Offset


class FtpStore(PooledStore[FtpSession]):
    abilities = Abilities(
        rename=True, keeps_time=True, links=True, forbidden="\0\r\n", read_may_remove=True
    )

    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        super().__init__(address, account, timeout)
        self._login = Login(address, account, timeout)
        self._has_mlsd = False

    def connect(self) -> FtpSession:
        control = self._login.connect()
        self._has_mlsd = control.has_mlsd
        if not control.sets_times:
            self.abilities = replace(self.abilities, keeps_time=False)
        return FtpSession(self, control)

    async def identity(self, path: str) -> str:
        folder, name = folder_of(path), path.rpartition("/")[2]
        is_windows, real = await self.call(
            path, lambda each: (each.control.is_windows, each.real_folder(folder))
        )
        host = await asyncio.to_thread(canonical_host, self.address.host)
        # One server mostly answers with and without TLS, and on both usual ports.
        port = "" if self.address.port in (None, 21, 990) else f":{self.address.port}"
        spelled = f"ftp://{host}{port}/{real}{name}"
        return spelled.casefold() if is_windows else spelled

    @property
    def offset(self) -> Offset | None:
        """What was seen of its times, unless the account names their zone."""
        return None if self.account.get("timezone") else self._login.quirks.offset

    def clock_probe(self, folder: str) -> Upload | None:
        """An upload that shows the `offset` when it is finished, and must then be aborted.

        A server with MLSD follows the standard that asks for UTC. One that needs direct uploads
        may collect any file.
        """
        is_known = self.account.get("timezone") or self._login.quirks.clock_is_checked
        if is_known or self._has_mlsd or self.abilities.direct_writes:
            return None
        options = WriteOptions(size=0)
        return WriteStream(self, self.pool, staged_path(folder), options, self.publish, None)

    def translate(self, path: str, failure: Exception) -> FileOpsError:
        root, url = self.address.root, self.url(path)
        if isinstance(failure, ssl.SSLError) and (explained := tls.translate(root, failure)):
            return explained
        if isinstance(failure, OSError | EOFError):
            return unreachable(root, failure, self.timeout)
        reply = replies.reply_text(failure, self.encoding)
        if not isinstance(failure, replies.REFUSALS):
            message = f"{root} answered {reply!r}, which makes no sense here. Check the port."
            return error("connection_failed", message, retryable=True)
        words = reply.replace(f"/{path.rstrip('/')}", "") if path else reply  # A name is no cause.
        if reply.startswith(("452", "552")) or re.search("no space|quota|disk full", words, re.I):
            return error("no_space", f"There is no room for {url} ({reply}). Free some space.")
        if replies.is_over_limit(words):
            message = f"{root} is busy ({reply}). Try again later."
            return error("connection_failed", message, retryable=True)
        if reply.startswith(("425", "426")) or replies.ends_session(words):
            return unreachable(root, ConnectionError(reply), self.timeout)
        if replies.says_in_use(words):
            message = f"{url} is open in another program ({reply}). Try again later."
            return error("file_in_use", message, retryable=True)
        if re.search("permission denied|access (is )?denied|not permitted", words, re.I):
            return error("access_denied", f"{url}: {reply}. Check its permissions.")
        if isinstance(failure, ftplib.error_temp):
            return error("store_error", f"{url}: {reply}. Try again.", retryable=True)
        if re.search("name too long|syntax is incorrect", words, re.I):
            return error("unsafe_name", f"The server refuses the name {url}. Choose another.")
        if reply.startswith(("53", "55")):
            return error("access_denied", f"{url}: {reply}. Check its permissions.")
        return error("store_error", f"{url}: the server refused, saying {reply}.")
