"""Ties what a test does to the looks of a poll, so that no outcome hangs on the machine's speed."""

import asyncio
import os
import time

import nbfileops
from nbfileops.core.polling.scanner import Scanner

QUICK = {"interval": 0.01, "settle": 0, "quiet": True}


def look(*locations, **options):
    """One look, without settling."""
    return nbfileops.poll(*locations, **{"timeout": 0, **QUICK, **options})


def changes(frame):
    return list(zip(frame["relative_path"], frame["status"], strict=True))


def names(frame):
    return frame["relative_path"].tolist()


def until(condition, patience=60):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def dated(url, seconds):
    os.utime(url, (seconds, seconds))


def before_each_look(monkeypatch, *steps):
    """Runs one step before each look at the first source. None does nothing.

    Gives the list of the times at which looks began.
    """
    began, real = [], Scanner.look

    async def step_then_look(self):
        if self.number == 0:
            if len(began) < len(steps) and steps[len(began)]:
                await asyncio.to_thread(steps[len(began)])
            began.append(time.monotonic())
        return await real(self)

    monkeypatch.setattr(Scanner, "look", step_then_look)
    return began


def follow(monkeypatch, locations, *steps, **options):
    """The frame of a watch that has had a look after each step, and one more."""
    with monkeypatch.context() as patch:
        began = before_each_look(patch, *steps)
        locations = locations if isinstance(locations, tuple) else [locations]
        watch = nbfileops.watch(*locations, **{"timeout": -1, **QUICK, **options})
        try:
            until(lambda: len(began) > len(steps) + 1 or watch.status != "running")
        finally:
            watch.stop()
    return watch.wait()
