"""One NameNode and one DataNode, which the HDFS and the WebHDFS rig of a test process share."""

import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from tests.rigs.base import SERVERS, Process, Rig, free_port, unavailable

USER = "analyst"  # Not the superuser, so that permissions count.
BLOCK = 1 << 20
PAGE = 100  # Entries that the NameNode lists in one reply.


def write_site(file, settings):
    properties = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>\n"
        for name, value in settings.items()
    )
    file.write_text(f"<configuration>\n{properties}</configuration>\n")


class Cluster:
    java_options = ()
    more_core = more_hdfs = None  # Further settings for each of the two files.

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="nbfileops-hadoop-"))
        self.port, self.http_port, data_port = free_port(), free_port(), free_port()
        self.rigs = set()
        self.closers = ThreadPoolExecutor(64)
        self._configure(data_port)
        self.namenode = self._process("namenode.NameNode", self.port)
        self.datanode = self._process("datanode.DataNode", data_port)

    def start(self):
        from hdfs_native import Client

        self.start_servers()
        self.client = Client(f"hdfs://127.0.0.1:{self.port}")
        self.wait_until_writable()

    def start_servers(self):
        subprocess.run(
            [*self.namenode.command, "-format", "-force"], check=True, capture_output=True
        )
        self.namenode.start()
        self.datanode.start()

    def stop(self):
        self.closers.shutdown()
        self.datanode.stop()
        self.namenode.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def wait_until_writable(self):
        from hdfs_native import WriteOptions

        deadline = time.monotonic() + 90
        while True:
            try:
                with self.client.create("/probe", WriteOptions(overwrite=True)) as probe:
                    probe.write(b"x")
                return
            except (RuntimeError, OSError) as failure:
                if time.monotonic() > deadline:
                    failure.add_note(self.datanode.log.read_text()[-3_000:])
                    raise
                time.sleep(0.1)

    def admin(self, *arguments):
        """Run `hdfs dfsadmin`."""
        command = [*self._java(), "org.apache.hadoop.hdfs.tools.DFSAdmin", *arguments]
        subprocess.run(command, check=True, capture_output=True)

    def _java(self):
        return [
            *("java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
            *("-XX:-UsePerfData", f"-Djava.io.tmpdir={self.folder}", "-Dfile.encoding=UTF-8"),
            *self.java_options,
            *("-cp", f"{self.folder}/conf:{SERVERS}/hadoop/lib/*"),
        ]

    def _process(self, server, port):
        command = [*self._java(), f"org.apache.hadoop.hdfs.server.{server}"]
        return Process(command, port, self.folder / f"{server}.log")

    def _configure(self, data_port):
        conf = self.folder / "conf"
        (conf / "webapps/static").mkdir(parents=True)
        for app in ("hdfs", "datanode"):
            (conf / f"webapps/{app}/WEB-INF").mkdir(parents=True)
            (conf / f"webapps/{app}/WEB-INF/web.xml").write_text("<web-app></web-app>")
        (conf / "log4j.properties").write_text(
            "log4j.rootLogger=WARN,out\n"
            "log4j.appender.out=org.apache.log4j.ConsoleAppender\n"
            "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
        )
        write_site(
            conf / "core-site.xml",
            {
                "fs.defaultFS": f"hdfs://127.0.0.1:{self.port}",
                "hadoop.tmp.dir": self.folder / "data",
                "hadoop.user.group.static.mapping.overrides": f"{USER}=;other=",
                "ipc.client.connect.retry.interval": 100,
                **(self.more_core or {}),
            },
        )
        write_site(
            conf / "hdfs-site.xml",
            {
                "dfs.replication": 1,
                "dfs.blocksize": BLOCK,
                "dfs.ls.limit": PAGE,
                "dfs.heartbeat.interval": 1,
                "dfs.namenode.http-address": f"127.0.0.1:{self.http_port}",
                "dfs.namenode.safemode.extension": 0,
                "dfs.namenode.replication.considerLoad": "false",
                "dfs.namenode.delegation.token.always-use": "true",
                "dfs.namenode.edits.noeditlogchannelflush": "true",
                "dfs.namenode.datanode.registration.ip-hostname-check": "false",
                "dfs.datanode.address": f"127.0.0.1:{data_port}",
                "dfs.datanode.http.address": f"127.0.0.1:{free_port()}",
                "dfs.datanode.ipc.address": f"127.0.0.1:{free_port()}",
                "dfs.datanode.hostname": "127.0.0.1",
                **(self.more_hdfs or {}),
            },
        )


class HadoopRig(Rig):
    """Its second client is the superuser, and gives what it makes to `USER`."""

    refuses = ":"
    cluster = None

    def start(self):
        if not (SERVERS / "hadoop/installed").exists() or not shutil.which("java"):
            unavailable("Hadoop")
        fresh = HadoopRig.cluster is None
        if fresh:
            HadoopRig.cluster = Cluster()
        self.cluster.rigs.add(self)
        if fresh:
            self.cluster.start()
        self.processes = [self.cluster.namenode, self.cluster.datanode]
        self.client = self.cluster.client
        self.top = f"/{self.name}/"
        self.url = self.root() + self.top
        self.settings = {"username": USER}
        self.mkdir("")

    def stop(self):
        if self.cluster:
            self.cluster.rigs.discard(self)
            if not self.cluster.rigs:
                self.cluster.stop()
                HadoopRig.cluster = None

    def put(self, path, data):
        from hdfs_native import WriteOptions

        self.mkdir(path[: path.rfind("/") + 1])
        name = self.top + path
        file = self.client.inner.create(name, WriteOptions(overwrite=True))
        self.client.set_owner(name, USER)
        file.write(data)
        # A close that reaches the NameNode before the DataNode's report sleeps half a second.
        # Once it has told the length, taking the lease ends the file just as well.
        closing = self.cluster.closers.submit(file.close)
        while not wait([closing], timeout=0.01).done:
            with suppress(FileExistsError):  # The report is still on its way.
                told = data and self.client.get_file_info(name).length == len(data)
                if told and self.client.recover_lease(name):
                    return
        closing.result()

    def mkdir(self, path):
        folder = (self.top + path).removesuffix("/")
        try:
            self.client.get_file_info(folder)
        except FileNotFoundError:
            if path:
                self.mkdir(path[: path.removesuffix("/").rfind("/") + 1])
            self.client.mkdirs(folder)
            self.client.set_owner(folder, USER)

    def remove(self, path):
        assert self.client.delete((self.top + path).removesuffix("/"), recursive=True)

    def tree(self, folder):
        top = self.top + folder
        return {
            found.path.removeprefix(top) + "/" * found.isdir: (
                None if found.isdir else self.client.read(found.path).read()
            )
            for found in self.client.list_status(top.removesuffix("/"), recursive=True)
        }


class HdfsRig(HadoopRig):
    def root(self):
        return f"hdfs://127.0.0.1:{self.cluster.port}"


class WebHdfsRig(HadoopRig):
    def root(self):
        return f"webhdfs://127.0.0.1:{self.cluster.http_port}"
