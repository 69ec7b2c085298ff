"""A seeded copy or move of a small tree, and the guarantees that it keeps under any fault."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

import nbfileops
from nbfileops.base.prompts import ASKER
from nbfileops.stores.staging import is_staged

NAMES = ("a", "sub/b", "sub/c")
INTRUDER = b"written by somebody else"
PATIENCE = 120  # Seconds after which a command counts as hung.


@dataclass
class Order:
    """What is asked for, and what the two folders hold before."""

    verb: str
    options: dict
    files: dict = field(repr=False)
    olds: dict = field(repr=False)

    @classmethod
    def draw(cls, chance, verb, large=0.06):
        """With the chance `large`, one file travels in ranges and in parts."""
        if_exists = chance.choice(["error", "overwrite", "overwrite", "update", "skip"])
        sizes = [chance.choice([0, 1, 5_000]), chance.choice([300, 70_000]), 2_000]
        if chance.random() < large:
            sizes[1] = 9 << 20
        files = {name: chance.randbytes(size) for name, size in zip(NAMES, sizes, strict=True)}
        olds = {} if if_exists == "error" else {chance.choice(NAMES): b"the old target"}
        if olds and chance.random() < 0.3:
            olds["sub/c"] = files["sub/c"]
        options = {"if_exists": if_exists, "on_error": chance.choice(["stop", "report"])}
        return cls(verb, options | {"jobs": chance.choice([1, 4])}, files, olds)


class Snapshot:
    """What a place holds, as its second client sees it. `files` are relative to d/."""

    def __init__(self, place):
        tree = place.rig.tree(place.folder)
        self.files = {
            path.removeprefix("d/"): data for path, data in tree.items() if data is not None
        }
        self.folders = {
            path[: at + 1] for path in tree for at, char in enumerate(path) if char == "/"
        }


class Transfer:
    """Carries the folder d from one place into another."""

    def __init__(self, order, source, target):
        self.order, self.source, self.target = order, source, target
        self.versions = {name: [data] for name, data in order.files.items()}
        self.before = dict(order.olds)  # What each target held that is not the operation's.
        self.job = None

    def set_up(self):
        for name, data in self.order.olds.items():
            self.target.put(f"d/{name}", data)
        if self.order.olds and self.source.rig is not self.target.rig:
            time.sleep(0.012)  # File times lag the clock by up to a tick, and these must be later.
        for name, data in self.order.files.items():
            self.source.put(f"d/{name}", data)

    def clean_up(self):
        for place in (self.source, self.target):
            place.remove("")

    def run(self):
        token = ASKER.set(lambda _: None)  # Else the job's start waits for a password prompt.
        try:
            self.job = self._operate(background=True, **self.order.options)
        finally:
            ASKER.reset(token)
        with suppress(nbfileops.FileOpsError):
            self.job.wait(PATIENCE)
        if self.job.status == "running":
            self.job.cancel()
            raise AssertionError("it hangs")

    def _operate(self, **options):
        operate = getattr(nbfileops, self.order.verb)
        return operate(f"{self.source.url}d", self.target.url, quiet=True, **options)

    def check_files(self, leftovers):
        source, target = Snapshot(self.source), Snapshot(self.target)
        here, there = source.files, target.files
        for name, versions in self.versions.items():
            latest, old = versions[-1], self.before.get(name)
            assert here.get(name) in (latest, None), f"the source {name} is damaged"
            assert latest in (here.get(name), there.get(name)), f"{name} is lost"
            assert name in here or self.order.verb == "move", f"a copy removed {name}"
            assert there.get(name) in (old, *versions), f"the target {name} is partial or gone"
            if_exists = self.order.options["if_exists"]
            if old and (if_exists in ("error", "skip") or (if_exists, old) == ("update", INTRUDER)):
                assert there[name] == old, f"the target {name} was replaced"
        others = (here.keys() | there.keys()) - set(NAMES)
        assert all(is_staged(name) or name.endswith(" (open)") for name in others), others
        assert leftovers or not others, f"left over: {others}"
        return source, target

    def check_rows(self, must_succeed):
        job, rows = self.job, self.job.frame
        source, target = self.check_files(any("left over" in notice for notice in job.notices))
        here, there = source.files, target.files
        told = {}
        for row in rows.itertuples():
            if row.type == "folder" and row.status in ("moved", "copied"):
                assert row.relative_path in target.folders, row
            if row.type == "folder" and row.status == "moved":
                assert row.relative_path not in source.folders, row
            assert row.type != "file" or row.relative_path.removeprefix("d/") in NAMES, row
            told[str(row.relative_path).removeprefix("d/")] = row
        succeeded = job.status == "done" and set(rows["status"]) <= {"copied", "moved", "skipped"}
        assert succeeded or not must_succeed, job.error or rows["message"].dropna().tolist()
        for name, versions in self.versions.items():
            row = told.get(name)
            assert row or not succeeded, f"{name} was passed over in silence"
            untouched = name in here and there.get(name) == self.before.get(name)
            if row is None or row.status in ("planned", "cancelled", "skipped"):
                assert untouched, row
            elif row.status == "moved":
                assert name not in here, row
            elif row.status == "copied" or row.message.startswith("The copy is at"):
                assert name in here, row
                assert there.get(name) in versions, row
            else:
                assert untouched or row.error == "outcome_unknown", row

    def check_that_update_finishes(self):
        if INTRUDER in self.before.values() or "d/" not in self.source.folders():
            return
        rows = self._operate(if_exists="update", on_error="report")
        assert "failed" not in set(rows["status"]), rows["message"].tolist()
        latest = {name: versions[-1] for name, versions in self.versions.items()}
        there = Snapshot(self.target).files
        assert {name: there.get(name) for name in NAMES} == latest
        assert Snapshot(self.source).files == (latest if self.order.verb == "copy" else {})
