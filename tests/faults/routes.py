"""Puts each rig's server behind the proxy, with the further connections that its protocol opens."""

import re
import sys
from copy import copy
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import nbfileops
from tests.faults.proxy import Proxy
from tests.rigs.base import DiskRig, Place, free_port
from tests.rigs.ftp import PASSWORD
from tests.rigs.gcs import key_file

# FTPS names its data ports under TLS, where no proxy can rewrite them. So the server listens on a
# second loopback address, and the proxy on the same ports of the first.
FTP_HOST = "127.0.0.2"
PASSIVE_PORTS = 100


class WebRig(DiskRig):
    """Python's own file server, for http://. It can only be read."""

    name = "http"

    def start(self):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/"
        options = ["-b", "127.0.0.1", "-d", self.disk, "-p", "HTTP/1.1"]
        self.spawn([sys.executable, "-P", "-m", "http.server", *options, port], port)


class Route:
    """The way to a rig through a proxy. The rig's second client still goes directly."""

    def __init__(self, rig):
        self.rig, self.proxy = rig, Proxy()
        self.settings = dict(rig.settings or {})
        self._server = None
        direct = urlsplit(self.settings.get("endpoint_url", rig.url))
        if direct.scheme in ("ftp", "ftps"):
            port = self._forward_ftp(direct.scheme == "ftps")
        else:
            port = self.proxy.forward(("127.0.0.1", direct.port))
        old, new = f"127.0.0.1:{direct.port}", f"127.0.0.1:{port}"
        self.url = rig.url.replace(old, new)
        if "endpoint_url" in self.settings:
            self.settings["endpoint_url"] = direct.geturl().replace(old, new)
        if rig.name == "gcs":
            (folder := rig.folder / f"route-{port}").mkdir()
            self.settings["service_account_file"] = key_file(folder, f"http://{new}")
        if rig.name in ("gcs", "webhdfs"):
            self._forward_redirects()
        if rig.name == "hdfs":
            self._forward_datanode()

    def place(self):
        place = Place(self.rig, self.rig.place().folder)
        place.url = self.url + place.folder
        if self.rig.settings is not None:
            nbfileops.add_account(self.rig.name, self.url, **self.settings)
        return place

    def close(self):
        self.proxy.close()
        if self._server:
            self._server.stop()
            print(self._server.log.read_text(errors="replace")[-5_000:])  # Shown after a failure.

    def _forward_redirects(self):
        @cache
        def proxied(port):  # Five digits, as the rigs' ports have, so no length changes.
            return self.proxy.forward(("127.0.0.1", int(port)), "data")

        redirect = re.compile(rb"(?<=http://127\.0\.0\.1:)\d{5}(?=/webhdfs/|/upload/)")
        self.proxy.rewrite = lambda reply: redirect.sub(lambda at: b"%d" % proxied(at[0]), reply)

    def _forward_datanode(self):
        """In the NameNode's protobuf, the DataNode's port follows its UUID."""
        real = self.rig.cluster.datanode.port
        while len(_varint(port := free_port())) != len(_varint(real)):
            pass
        self.proxy.forward(("127.0.0.1", real), "data", port)
        field = re.compile(rb"(?<=\x1a\x24[0-9a-f-]{36}\x20)" + re.escape(_varint(real)))
        self.proxy.rewrite = lambda reply: field.sub(lambda _: _varint(port), reply)

    def _forward_ftp(self, tls):
        rig, port = copy(self.rig), free_port()
        rig.host = FTP_HOST
        first, last = self._forward_passive_ports()
        if rig.name.startswith("vsftpd"):
            lines = [f"pasv_min_port={first}", f"pasv_max_port={last}"]
            self._server = rig.serve(port, f"listen_address={FTP_HOST}", *lines)
        else:
            script = Path(__file__).with_name("pyftpdlib_server.py")
            command = [sys.executable, "-P", script, "-w", "-d", rig.disk]
            command += ["-i", FTP_HOST, "-p", port, "-r", f"{first}-{last}"]
            command += ["-u", "tester", "-P", PASSWORD]
            if tls:
                command += ["--tls", "--tls-control-required", "--tls-data-required"]
                command += ["--keyfile", rig.folder / "key.pem"]
                command += ["--certfile", rig.folder / "certificate.pem"]
            self._server = rig.spawn(command, port)
        return self.proxy.forward((FTP_HOST, port))

    def _forward_passive_ports(self):
        """Gives the first and last of a free run, below the ports that `free_port` gives."""
        first = port = 2_000 + free_port() % 8_000
        while port < first + PASSIVE_PORTS:
            try:
                self.proxy.forward((FTP_HOST, port), "data", port)
            except OSError:
                first = port + 1
            port += 1
        return first, port - 1


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
