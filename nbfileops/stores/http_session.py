"""aiohttp sessions for the stores that speak HTTP."""

from typing import Any

import aiohttp
from aiohttp.connector import Connection

from nbfileops.stores.descriptors import budget

IDLE = 15.0  # Seconds for which an unused connection is trusted.


class Connector(aiohttp.TCPConnector):
    """Its unused connections count towards the process's budget of descriptors."""

    async def connect(self, *arguments: Any, **keywords: Any) -> Connection:
        shares = budget()
        while True:
            connection = await super().connect(*arguments, **keywords)
            transport = connection.transport
            if transport is None:  # It broke already, which sending will tell.
                return connection
            if shares.reuse(transport) <= IDLE:
                break
            connection.close()  # aiohttp's own clock stands still while a laptop sleeps.
        connection.add_callback(lambda: shares.keep(transport))
        return connection
