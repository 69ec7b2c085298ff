"""SFTP. paramiko carries the channels; the requests on them are pipelined here."""

import asyncio

from paramiko import SSHException

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import folder_of
from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.contract import Abilities
from nbfileops.stores.pooled.sftp.connections import CHANNELS, CONNECTIONS, SshConnections
from nbfileops.stores.pooled.sftp.protocol import Code, StatusError
from nbfileops.stores.pooled.sftp.session import Quirks, SftpSession
from nbfileops.stores.pooled.store import PooledStore
from nbfileops.stores.servers import canonical_host, unreachable


class SftpStore(PooledStore[SftpSession]):
    abilities = Abilities(
        rename=True,
        create_if_absent=True,
        keeps_time=True,
        permissions=True,
        links=True,
        read_may_remove=True,
        concurrency=CONNECTIONS * CHANNELS,
    )

    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        self._connections = SshConnections(address, account, timeout)
        self._quirks = Quirks()
        super().__init__(address, account, timeout)

    def limit(self) -> int:
        return self._connections.limit * CHANNELS

    def connect(self) -> SftpSession:
        return SftpSession(self, self._quirks, *self._connections.open())

    async def close(self) -> None:
        await super().close()
        self._connections.close()

    async def make_folder_with(self, path: str, mode: int) -> None:
        await self.call(path, lambda session: session.make_folder_with(path, mode))

    async def identity(self, path: str) -> str:
        folder, name = folder_of(path), path.rpartition("/")[2]
        ssh, real = await self.call(path, lambda each: (each.ssh, each.real_folder(folder)))
        host = ssh.host
        server = (
            host.name if host.is_proxied else await asyncio.to_thread(canonical_host, host.name)
        )
        spelled = f"sftp://{server}:{host.port}{real}{name}"
        return spelled.casefold() if ssh.is_windows else spelled

    def translate(self, path: str, failure: Exception) -> FileOpsError:
        if isinstance(failure, OSError | EOFError | SSHException):
            return unreachable(self.address.root, failure, self.timeout)
        url = self.url(path)
        if not isinstance(failure, StatusError):
            message = f"{url}: the server's answer made no sense ({failure}). Try again."
            return error("store_error", message, retryable=True)
        if failure.is_limit:
            message = (
                f"{url}: the server has too many files open, saying {failure.text!r}. Try again."
            )
            return error("store_error", message, retryable=True)
        match failure.code:
            case Code.NO_SUCH_FILE | Code.NO_SUCH_PATH | Code.NOT_A_DIRECTORY:
                return self.not_found(path)
            case Code.PERMISSION_DENIED | Code.WRITE_PROTECT:
                return error("access_denied", f"{url}: permission denied. Check its permissions.")
            case Code.BAD_MESSAGE | Code.INVALID_FILENAME:
                return error("unsafe_name", f"The server refuses the name {url}. Choose another.")
            case Code.UNSUPPORTED:
                return error("unsupported", f"{url}: the server does not support this request.")
            case Code.NO_SPACE | Code.QUOTA_EXCEEDED:
                return self.no_space(path)
        return error("store_error", f"{url}: the server refused, saying only {failure.text!r}.")
