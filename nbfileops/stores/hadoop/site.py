"""The user's Hadoop configuration, as far as it tells where a cluster is."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from nbfileops.base.errors import error
from nbfileops.stores.servers import canonical_host

_OCTAL = re.compile(r"[0-7]{1,4}")


class Site:
    """core-site.xml and hdfs-site.xml, from where Hadoop's own tools take them. It blocks."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        home = os.environ.get("HADOOP_HOME")
        if folder := os.environ.get("HADOOP_CONF_DIR") or (home and f"{home}/etc/hadoop"):
            self._read(Path(folder, "core-site.xml"))
            self._read(Path(folder, "hdfs-site.xml"))

    @property
    def umask(self) -> int:
        given = self.values.get("fs.permissions.umask-mode", "")
        return int(given, 8) if _OCTAL.fullmatch(given) else 0o022

    def default_cluster(self) -> str:
        """What `hdfs:///` stands for: a name service, a host or host:port."""
        given = self.values.get("fs.defaultFS") or self.values.get("fs.default.name", "")
        found = re.fullmatch(r"hdfs://([^/]+)/?", given)
        if not found:
            raise error(
                "bad_location",
                "hdfs:/// names no cluster, and the Hadoop configuration has no hdfs:// one in "
                "fs.defaultFS. Write hdfs://host:port/path, or set HADOOP_CONF_DIR.",
            )
        return found[1]

    def namenodes(self, service: str, interface: str) -> dict[str, str]:
        """A name service's host:port by NameNode id, for "rpc", "http" or "https"; or nothing."""
        for name in self._services():
            if name.lower() == service.lower():  # A URL's host has lost its case.
                key = f"dfs.namenode.{interface}-address.{name}"
                ids = self.values.get(f"dfs.ha.namenodes.{name}", "").replace(",", " ").split()
                keys = {each: f"{key}.{each}" for each in ids} or {"only": key}
                return {each: self.values[key] for each, key in keys.items() if key in self.values}
        return {}

    def cluster_name(self, host: str) -> str:
        """The same text for a name service and for each of its NameNodes, by name or address.

        Ports are left out, since each interface has its own.
        """
        if self.namenodes(host, "rpc") or self.namenodes(host, "http"):
            return host.lower()
        address = canonical_host(host)
        for name in self._services():
            servers = self.namenodes(name, "rpc") | self.namenodes(name, "http")
            if address in (canonical_host(host_of(server)) for server in servers.values()):
                return name.lower()
        return address

    def _services(self) -> list[str]:
        declared = self.values.get("dfs.nameservices", "").replace(",", " ").split()
        prefix = "dfs.ha.namenodes."
        return declared + [
            key.removeprefix(prefix) for key in self.values if key.startswith(prefix)
        ]

    def _read(self, file: Path) -> None:
        try:
            settings = ElementTree.parse(file).iter("property")
        except FileNotFoundError:
            return
        except (OSError, ElementTree.ParseError) as failure:
            raise error(
                "bad_account", f"Cannot read the Hadoop configuration {file}: {failure}."
            ) from None
        for each in settings:
            self.values[each.findtext("name", "").strip()] = each.findtext("value", "").strip()


def host_of(server: str) -> str:
    return re.sub(r":\d+$", "", server).strip("[]")


def server_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
