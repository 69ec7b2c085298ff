"""A seeded run of arrivals, with server restarts and a poller that is killed at random.

The tests run a share of it. The full run:

    python -m tests.core.polling.arrivals --arrivals 10000 --kills 40 --restarts 10
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.core.polling.helpers import until
from tests.rigs import make_rig

POLLER = """if True:
    import json, os, sys, time
    import nbfileops

    url, settings, checkpoint, log = sys.argv[1:]
    nbfileops.add_account("vendor", url, **json.loads(settings))

    def process(batch):
        rows = [(r.name, int(r.size), int(r.modified.timestamp())) for r in batch.itertuples()]
        with open(log, "a") as file:
            print(json.dumps(rows), file=file)
        time.sleep(0.02)

    nbfileops.poll(
        url, follow=True, then=process, checkpoint=checkpoint, timeout=-1, interval=0.02,
        settle=0.02, limit=200, retries=1000, retry_interval=0.05, quiet=True,
    )
"""


class Vendor:
    """Delivers files with equal and older times, and overwrites some in the same size or time."""

    def __init__(self, inbox, chance):
        self.inbox, self.chance = inbox, chance
        self.latest = {}
        self.names = []

    def deliver(self):
        chance = self.chance
        if self.names and chance.random() < 0.3:
            name = chance.choice(self.names)
            size, seconds = self.latest[name]
            size, seconds = chance.choice([(size + 1, seconds), (size, seconds - 1)])
        else:
            self.names.append(name := f"{chance.getrandbits(48):012x}.csv")
            size, seconds = chance.randrange(9), 1_700_000_000 - 86_400 * chance.randrange(4)
        staged = self.inbox.parent / "staged"
        staged.write_bytes(b"x" * size)
        os.utime(staged, (seconds, seconds))
        staged.replace(self.inbox / name)
        self.latest[name] = (size, seconds)


class Consumer:
    """The poller's process. Each of its lives writes its batches to a log of its own."""

    def __init__(self, rig, folder):
        self.folder, self.logs = folder, []
        self.arguments = [rig.url + "in/", json.dumps(rig.settings, default=str), folder / "c.ckpt"]

    def start(self):
        self.logs.append(log := self.folder / f"life-{len(self.logs)}")
        log.touch()
        command = [sys.executable, "-c", POLLER, *self.arguments, log]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def has_delivered(self):
        assert self.process.poll() is None, "The poller ended by itself."
        return self.logs[-1].stat().st_size > 0

    def lives(self):
        """The batches of each life. A kill may have cut the last line short."""
        lines = (log.read_text().split("\n")[:-1] for log in self.logs)
        return [[list(map(tuple, json.loads(line))) for line in life] for life in lines]

    def last_versions(self):
        self.has_delivered()
        return {row[0]: row[1:] for life in self.lives() for batch in life for row in batch}


def run(rig, folder, arrivals, kills, restarts, seed):
    """Fails on a missed file or an undue repeat. Gives the counts."""
    chance = random.Random(seed)
    rig.mkdir("in/")
    vendor, consumer = Vendor(rig.disk / "in", chance), Consumer(rig, folder)
    upsets = ["kill"] * kills + ["restart"] * restarts
    chance.shuffle(upsets)
    moments = dict(zip(chance.sample(range(arrivals), len(upsets)), upsets, strict=True))
    consumer.start()
    try:
        for number in range(arrivals):
            vendor.deliver()
            time.sleep(chance.random() * 0.01)
            if number not in moments:
                continue
            if chance.random() < 0.9:  # Otherwise it may be hit while it is starting.
                until(consumer.has_delivered, 120)
            if moments[number] == "kill":
                time.sleep(chance.random() * 0.05)
                consumer.kill()
                consumer.start()
            else:
                rig.processes[0].stop()
                rig.processes[0].start()
        until(lambda: time.sleep(0.2) or consumer.last_versions() == vendor.latest, 150)
    finally:
        consumer.kill()
    seen, in_flight, repeats = set(), set(), 0
    for life in consumer.lives():
        for row in (row for batch in life for row in batch):
            assert row not in seen or row in in_flight, f"{row} came again, and was not in flight"
            repeats += row in seen
            seen.add(row)
            in_flight.discard(row)
        in_flight.update(life[-1] if life else ())
    return {"files": len(vendor.latest), "versions delivered": len(seen), "repeats": repeats}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in {"arrivals": 10_000, "kills": 40, "restarts": 10, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--rig", default="pyftpdlib", choices=["pyftpdlib", "asyncssh"])
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"] = folder
        rig = make_rig(options.pop("rig"), Path(folder))
        try:
            rig.start()
            print("Every last version was delivered:", run(rig, Path(folder), **options))
        finally:
            rig.stop()


if __name__ == "__main__":
    main()
