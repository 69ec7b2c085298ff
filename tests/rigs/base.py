"""A rig is one server on loopback, with a second client that tells what is really stored."""

import os
import secrets
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import pytest

import nbfileops

# Read on import, before the tests replace the home folder.
SERVERS = Path(
    os.environ.setdefault("NBFILEOPS_SERVERS", str(Path.home() / ".cache/nbfileops-servers"))
)


def unavailable(what):
    """Skip, or fail where everything is meant to be installed."""
    reason = f"{what} is not installed; `make servers` installs it"
    if os.environ.get("NBFILEOPS_NO_SKIP"):
        pytest.fail(reason)
    pytest.skip(reason)


def _own_ports():
    """Below the range of outgoing connections, and apart from the other test processes' ports."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    own = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(12_000 + own, 32_000, workers)
    return cycle(secrets.SystemRandom().sample(ports, len(ports)))


_PORTS = _own_ports()


def free_port():
    """No other rig gets it, although a server may take seconds to bind it."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", next(_PORTS)))
            return probe.getsockname()[1]


def new_folder():
    return f"t{uuid.uuid4().hex[:10]}/"


class Process:
    """A server process that can be stopped and started again on the same port."""

    def __init__(self, command, port, log, host="127.0.0.1", **popen):
        self.command, self.port, self.log, self.popen = list(map(str, command)), port, log, popen
        self.host, self.process = host, None

    def start(self, patience=90):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.popen,
            )
        deadline = time.monotonic() + patience
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((self.host, self.port), timeout=1):
                return self
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(
            f"{self.command[0]} did not start:\n{Path(self.log).read_text()[-2000:]}"
        )

    def stop(self):
        """End the process and the children that serve its connections."""
        import psutil

        if self.process and self.process.poll() is None:
            children = psutil.Process(self.process.pid).children(recursive=True)
            self.process.kill()
            for child in children:
                try:
                    child.kill()
                except psutil.NoSuchProcess:
                    continue
            self.process.wait()


class Rig:
    """Subclasses set `url` and `settings` in `start`, and provide the second client.

    Paths are relative to `url`.
    """

    name = ""
    host = "127.0.0.1"  # Where the servers that it spawns listen.
    url = ""  # A folder that exists, ending in "/", under which no other rig's lies.
    settings = None  # For `add_account`; None where no account is needed.
    refuses = ""  # Characters that the server itself does not allow in a name.
    authority = None  # With one, a cloud's server speaks TLS.
    environment = ()  # Names and values of the variables that a test needs to reach it.

    def __init__(self, folder):
        self.folder = folder  # Empty, and the rig's own.
        self.processes = []

    def start(self):
        raise NotImplementedError

    def stop(self):
        for process in reversed(self.processes):
            process.stop()

    def origin(self, port):
        return f"{'https' if self.authority else 'http'}://127.0.0.1:{port}"

    def spawn(self, command, port, **popen):
        process = Process(command, port, self.folder / f"server-{port}.log", self.host, **popen)
        self.processes.append(process)
        return process.start()

    def put(self, path, data):
        """Write a file, making its folders."""
        raise NotImplementedError

    def mkdir(self, path):
        """Make a folder, or its marker. The path ends in "/"."""
        raise NotImplementedError

    def remove(self, path):
        raise NotImplementedError

    def tree(self, folder):
        """Everything below a folder, by relative path: a file's bytes, None for a folder/ ."""
        raise NotImplementedError

    def place(self):
        """A new, empty folder."""
        if self.settings is not None:
            nbfileops.add_account(self.name, self.url, **self.settings)
        place = Place(self, new_folder())
        self.mkdir(place.folder)
        return place


class DiskRig(Rig):
    """A rig whose server keeps its files in `disk`, the folder that `url` names."""

    def __init__(self, folder):
        super().__init__(folder)
        self.disk = folder / "files"
        self.disk.mkdir()

    def put(self, path, data):
        self.mkdir(path.rpartition("/")[0])
        (self.disk / path).write_bytes(data)

    def mkdir(self, path):
        (self.disk / path).mkdir(parents=True, exist_ok=True)

    def remove(self, path):
        (shutil.rmtree if path.endswith("/") else os.unlink)(self.disk / path)

    def tree(self, folder):
        top = self.disk / folder
        while True:
            with suppress(FileNotFoundError):  # A clean-up that still runs took a file away.
                return {
                    f"{file.relative_to(top)}{'/' if file.is_dir() else ''}": (
                        file.read_bytes() if file.is_file() else None
                    )
                    for file in top.rglob("*")
                }


class Place:
    """A folder that one test has to itself."""

    def __init__(self, rig, folder):
        self.rig, self.folder, self.url = rig, folder, rig.url + folder

    def put(self, path, data=None):
        """Without data, the file holds its own path."""
        self.rig.put(self.folder + path, path.encode() if data is None else data)
        return self.url + path

    def fill(self, *paths):
        for path in paths:
            (self.mkdir if path.endswith("/") else self.put)(path)

    def mkdir(self, path):
        self.rig.mkdir(f"{self.folder}{path.removesuffix('/')}/")

    def remove(self, path):
        self.rig.remove(self.folder + path)

    def files(self):
        """Every file's bytes by relative path, staged ones included."""
        return {path: data for path, data in self.rig.tree(self.folder).items() if data is not None}

    def folders(self):
        """Every folder, whether real, marked or implied."""
        paths = self.rig.tree(self.folder)
        return {path[: at + 1] for path in paths for at, char in enumerate(path) if char == "/"}

    def allows(self, name):
        return not set(name) & set(self.rig.refuses)
