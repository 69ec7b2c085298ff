from ftplib import FTP

import pytest

import nbfileops
from tests.rigs.base import free_port


@pytest.fixture
def served(place):
    """Starts a second server for the files of `place`, and gives their URL and an account there.

    It takes further lines of the server's configuration, and settings for the account.
    """
    rig, servers = place.rig, []

    def serve(*lines, **settings):
        port = free_port()
        servers.append(rig.serve(port, *lines))
        url = place.url.replace(f":{rig.port}/", f":{port}/")
        nbfileops.add_account("vendor", url, **rig.settings | settings)
        return url

    yield serve
    for server in servers:
        server.stop()


@pytest.fixture
def sent(monkeypatch):
    """Each command from now on."""
    lines, put = [], FTP.putcmd
    monkeypatch.setattr(FTP, "putcmd", lambda ftp, line: put(ftp, lines.append(line) or line))
    return lines
