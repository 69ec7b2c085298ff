"""Schedules whose faults strike at the socket."""

import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from random import Random

import nbfileops
from nbfileops.core import engine
from tests.faults.activities import ACTIVITIES, READ_ONLY, shelf_files
from tests.faults.proxy import SocketFault
from tests.faults.routes import Route, WebRig

KINDS = {"cut": 9, "reset": 6, "stall": 3, "trickle": 2}
CROWDS = {"minio": 1_020, "gcs": 1_020, "samba": 1_020, "hdfs": 110, "webhdfs": 110}
STALL_TIMEOUT = 0.4  # Only where a stall is planned. Load may then add timeouts of its own.


class Scene:
    """One activity's surroundings."""

    def __init__(self, schedules, chance, faults=(), *, cold=False, large=0):
        self.route, self.local, self.shelf = schedules.route, schedules.local, schedules.shelf
        self.schedules = schedules
        self.chance, self.faults, self.cold, self.large = chance, faults, cold, large
        self.choices, self.struck = [], []
        self.stalls = any(fault.kind == "stall" for fault in faults)

    def choose(self, *values):
        self.choices.append(self.chance.choice(values))
        return self.choices[-1]

    @property
    def may_fail(self):
        """The default retries must hide any trickle, and one cut or reset."""
        return self.stalls or sum(fault.kind != "trickle" for fault in self.struck) > 1

    @contextmanager
    def armed(self):
        proxy = self.route.proxy
        proxy.arm(self.faults)
        self.struck = proxy.struck
        try:
            yield
        finally:
            proxy.disarm()
            proxy.end_stalls()
            self._set_timeout(stalls=False)

    def play(self, activity):
        if self.cold:
            engine.shut_down()  # So the faults can strike a login.
        self._set_timeout(self.stalls)
        ACTIVITIES[activity](self)

    def _set_timeout(self, stalls):
        # pyftpdlib never answers a command whose data connection was cut in the TLS handshake.
        usual = 4 if self.route.rig.name == "pyftpdlib-tls" else 30
        nbfileops.FileOps.instance().network_timeout = STALL_TIMEOUT if stalls else usual


class SocketSchedules:
    def __init__(self, rigs, name):
        self._web = None
        if name == "http":
            self._web = WebRig(Path(tempfile.mkdtemp(prefix="nbfileops-http-")))
            self._web.start()
        self.route, self.local = Route(self._web or rigs(name)), rigs("local")
        self.shelf = self.route.place()
        for path, data in shelf_files().items():
            self.shelf.put(path, data)
        self._activities = list(READ_ONLY if self._web else ACTIVITIES)
        self._segments = {}
        Scene(self, Random(0)).play("listing")  # The rehearsals find a connection open.

    @cached_property
    def crowded(self):
        """The URL and files of a folder that takes several replies to list."""
        place = self.route.place()
        files = {f"{n:04}.csv": b"x" * (n % 9) for n in range(CROWDS.get(place.rig.name, 250))}
        for path, data in files.items():
            place.put(path, data)
        return place.url, files

    def close(self):
        engine.shut_down()
        self.route.close()
        if self._web:
            self._web.stop()
            shutil.rmtree(self._web.folder)

    def run(self, chance, number, record):
        round_, turn = divmod(number, len(self._activities))
        activity = self._activities[turn]
        cold = chance.random() < 0.12 and activity != "poll"
        large = chance.random() < 0.06 and activity.startswith(("copy", "move"))
        segments = self._rehearse(activity, cold, large)
        faults = [_draw(chance, segments) for _ in range(chance.choice([1, 1, 1, 1, 2, 3]))]
        on_data = {key: count for key, count in segments.items() if key[0] == "data"}
        if on_data and round_ % 3 == 0:  # The fault that is hardest to notice gets more turns.
            faults[0] = replace(_draw(chance, on_data), kind="cut")
        if self.route.url.startswith("ftp"):
            _keep_one_data_cut(faults)
        scene = Scene(self, chance, faults, cold=cold, large=large)
        try:
            scene.play(activity)
        finally:
            record.plan = f"{activity} {scene.choices}{', from the login' * cold}, {faults}"
            record.struck = [fault.kind for fault in scene.struck]
            record.during = [activity, *{f"{fault.link} link" for fault in scene.struck}]

    def _rehearse(self, *variant):
        """How many segments this takes without a fault, by link and direction."""
        if variant not in self._segments:
            activity, cold, large = variant
            Scene(self, Random(0), cold=cold, large=large).play(activity)
            self._segments[variant] = dict(self.route.proxy.segments)
        return self._segments[variant]


def _draw(chance, segments):
    (kind,) = chance.choices(list(KINDS), list(KINDS.values()))
    link, direction = chance.choice(sorted(segments))
    skip = int(chance.random() * segments[link, direction])
    share = chance.choice([0, 1, *(round(chance.random(), 3) for _ in range(4))])
    return SocketFault(kind, link, direction, skip, share, at_line_end=chance.random() < 0.25)


def _keep_one_data_cut(faults):
    """FTP tells a cut listing only by a second one. Two that are cut alike look whole."""
    for fault in [each for each in faults if (each.kind, each.link) == ("cut", "data")][1:]:
        fault.kind = "reset"
