"""Schedules in which two or three processes move and delete the files of one folder."""

import asyncio
import tempfile
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from random import Random

import pandas as pd

import nbfileops
from tests.faults.processes import FORKS, Remote
from tests.faults.transfers import PATIENCE, Snapshot
from tests.wrapping import wrapped

NAMES = ("a", "b", "c", "sub/d", "sub/e")
# For races within one call to the disk, which come only if processes keep in step for a while.
SWARM = tuple(f"{number:03}" for number in range(120))
BASE_NAMES = {name.rpartition("/")[2] for name in (*NAMES, *SWARM)}
# What each process does: it deletes, or moves to a folder. Capital letters are folders on the same
# server. Those named "away" are on the local disk, or in a bucket if the source is local.
CASTS = {
    "different targets": ("A", "B", "C"),
    "one target": ("A", "A", "A"),
    "same store and another": ("A", "away", "B"),
    "move and delete": ("A", "delete", "away"),
    "another store": ("away", "further away", "away"),
    "deletes": ("delete", "delete", "A"),
}
PLANNING = ("list_page", "stat")
# What docs/guarantees.md promises depends on these.
CLAIMING = ("local", "samba")  # A mover locks its source.
BUCKETS = ("minio", "moto", "azurite", "gcs")  # They cannot rename.
SILENT_DELETES = ("minio", "moto")  # They do not say that a deleted key was missing.


@dataclass
class Task:
    source: Remote = field(repr=False)
    target: Remote | None = field(repr=False)  # None for a delete.
    role: str
    form: str  # The source is given as a folder, a pattern or a frame.
    options: dict
    jitter: int | None  # The seed of the pauses before its store calls, if it makes any.


@dataclass
class Outcome:
    rows: list
    spans: dict  # For each file, when the first call on it began and the last one ended.


class RaceSchedules:
    def __init__(self, rigs, name):
        self._rig, self._away = rigs(name), rigs("gcs" if name == "local" else "local")
        self._workers = []

    def close(self):
        while self._workers:
            self._workers.pop().stop()

    def run(self, chance, number, record):
        cast = list(CASTS)[number % len(CASTS)]
        roles = CASTS[cast][: chance.choice([2, 2, 3])]
        source = self._rig.place()
        files = {name: chance.randbytes(chance.choice([20, 3_000, 70_000])) for name in NAMES}
        on_disk = self._rig.name == "local" and not any("away" in role for role in roles)
        if on_disk and number // len(CASTS) % 2 == 0:
            files = {name: name.encode() for name in SWARM}
        for name, data in files.items():
            source.put(f"d/{name}", data)
        targets = {
            role: (self._away if "away" in role else self._rig).place()
            for role in roles
            if role != "delete"
        }
        tasks = [_draw(chance, source, role, targets.get(role), files) for role in roles]
        record.plan = f"{cast}: {tasks}"
        outcomes = self._perform(tasks)
        if _contended(outcomes):
            record.struck, record.during = [f"{len(roles)} processes"], [cast]
        held = {role: Snapshot(place).files for role, place in targets.items()}
        _check(self._rig.name, files, Snapshot(source).files, held, roles, outcomes)
        for place in (source, *targets.values()):
            place.remove("")

    def _perform(self, tasks):
        while len(self._workers) < len(tasks):
            self._workers.append(Worker())
        workers = self._workers[: len(tasks)]
        try:
            for worker, task in zip(workers, tasks, strict=True):
                worker.pipe.send(task)
            for worker in workers:
                worker.receive()  # It has made its plan.
            for worker in workers:
                worker.pipe.send("go")
            return [worker.receive() for worker in workers]
        except BaseException:
            self.close()
            raise


def _draw(chance, source, role, target, files):
    options = {"on_error": chance.choice(["report", "report", "stop"])}
    options["jobs"] = chance.choice([1, 4])
    if target:
        options["if_exists"] = chance.choice(["error", "error", "overwrite", "update", "skip"])
    form = chance.choice(["folder", "pattern", "frame"])
    remote = target and Remote.of(target)
    jitter = chance.getrandbits(16) if len(files) < len(SWARM) else None
    return Task(Remote.of(source), remote, role, form, options, jitter)


def _contended(outcomes):
    """Whether two processes were at work on one file at the same time."""
    return any(
        max(one.spans[name][0], other.spans[name][0])
        < min(one.spans[name][1], other.spans[name][1])
        for one, other in combinations(outcomes, 2)
        for name in one.spans.keys() & other.spans.keys()
    )


def _check(rig_name, files, left, held, roles, outcomes):
    for found in (left, *held.values()):
        assert found.keys() <= files.keys(), f"left over: {found.keys() - files.keys()}"
        damaged = [name for name, data in found.items() if data != files[name]]
        assert not damaged
    for name in files:
        rows = [
            (role, row)
            for role, outcome in zip(roles, outcomes, strict=True)
            for row in outcome.rows
            if row["type"] == "file" and row["path"].endswith(f"/d/{name}")
        ]
        holders = {role for role, found in held.items() if name in found}
        try:
            _check_file(rig_name, roles, name in left, holders, rows)
        except AssertionError as failure:
            said = [(role, row["status"], row["error"], row["message"]) for role, row in rows]
            failure.add_note(f"{name} is in {holders}; at the source: {name in left}; rows: {said}")
            raise


def _check_file(rig_name, roles, at_source, holders, rows):
    won = [(role, row) for role, row in rows if row["status"] in ("moved", "deleted")]
    winners = {role for role, _ in won}
    copiers = {
        role
        for role, row in rows
        if row["status"] == "copied" or str(row["message"]).startswith("The copy is at")
    }
    assert at_source or holders or "delete" in winners, "the file is lost"
    assert at_source != bool(won), "the rows are wrong about the source"
    assert holders == (winners | copiers) - {"delete"}, "the rows are wrong about the targets"
    only_renames = rig_name not in BUCKETS and not any("away" in role for role in roles)
    if rig_name in CLAIMING or only_renames:
        assert len(won) <= 1, "several winners"
        assert not (won and copiers - winners), "a loser's target stays"
    elif rig_name not in SILENT_DELETES:
        # A source that is gone when its last byte is read may be the server's doing.
        assert sum(pd.isna(row["message"]) for _, row in won) <= 1, "several winners"


class Worker:
    """A process that serves many schedules, and keeps its connections between them."""

    def __init__(self):
        self.pipe, theirs = FORKS.Pipe()
        self._folder = tempfile.TemporaryDirectory(prefix="nbfileops-race-")
        self._process = FORKS.Process(target=_serve, args=[theirs, self._folder.name], daemon=True)
        self._process.start()
        theirs.close()

    def receive(self):
        assert self.pipe.poll(PATIENCE), "it hangs"
        message = self.pipe.recv()
        assert not isinstance(message, str), message
        return message

    def stop(self):
        self._process.kill()
        self._process.join()
        self.pipe.close()
        self._folder.cleanup()


def _serve(pipe, folder):
    tempfile.tempdir = folder  # A loser keeps a spare copy of what the winner took away.
    with suppress(EOFError):
        while task := pipe.recv():
            try:
                pipe.send(_work(task, pipe))
            except Exception:
                pipe.send(traceback.format_exc())


def _work(task, pipe):
    places = [place for place in (task.source, task.target) if place]
    for place in places:
        place.log_in()
    chance, spans, started = Random(task.jitter), {}, []

    def start_together():
        if not started:
            started.append(True)
            pipe.send(None)
            pipe.recv()

    async def hook(name, path, call, data):
        if name not in PLANNING:
            start_together()  # It holds up the whole engine, as it should.
        file = path.rpartition("/")[2]
        began = time.monotonic()
        if started and task.jitter is not None:
            await asyncio.sleep(chance.choice([0, 0.001, 0.003]))
        try:
            return await call(data)
        finally:
            if name not in PLANNING and file in BASE_NAMES:
                spans[file] = spans.get(file, [began])[0], time.monotonic()

    source, options = f"{task.source.url}d/", task.options | {"quiet": True}
    if task.form == "pattern":
        source, options = f"{source}**", options | {"glob": True}
    elif task.form == "frame":
        source = nbfileops.browse(source, recursive=True, quiet=True)
    with wrapped(hook, *places):
        try:
            if task.target:
                rows = nbfileops.move(source, task.target.url, **options)
            else:
                rows = nbfileops.delete(source, yes=True, **options)
        except nbfileops.FileOpsError as failure:
            if failure.result is None:
                raise
            rows = failure.result
    start_together()
    return Outcome(rows.to_dict("records"), spans)
