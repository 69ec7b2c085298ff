"""Runs a program in an interpreter of its own, for what happens at a fork or at the exit."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from textwrap import dedent

from tests import ROOT
from tests.rigs import RIGS

SHARED_RIGS = [name for name in RIGS if name != "fsspec"]  # Another process can see their files.
LARGE = 9 << 20  # More than any store holds back, so that something is staged.

PRELUDE = """
import asyncio, gc, multiprocessing, os, sys, threading, time, types
sys.path.insert(0, {root!r})
import nbfileops
from tests.wrapping import wrapped

def held_job(source, target):
    '''A copy that has staged its file, and goes on when the event is set.'''
    staged, go_on = threading.Event(), threading.Event()

    async def hold(name, path, call, data):
        result = await call(data)
        if name == "finish":
            staged.set()
            while not go_on.is_set():
                await asyncio.sleep(0.01)
        return result

    held_job.hook = wrapped(hold, types.SimpleNamespace(url=target))
    held_job.hook.__enter__()
    job = nbfileops.copy(source, target, background=True, retries=0, quiet=True)
    assert staged.wait(60), job
    return job, go_on
"""


def prelude(place):
    code = PRELUDE.format(root=str(ROOT)) + f"URL, LARGE = {place.url!r}, {LARGE}\n"
    if (rig := place.rig).settings is not None:
        settings = {name: str(value) for name, value in rig.settings.items()}
        code += f"nbfileops.add_account({rig.name!r}, {rig.url!r}, **{settings!r})\n"
    return code


def run_script(code, place, folder, patience=90):
    """What it printed, and what it wrote to standard error. It must end well."""
    warnings = ["-W", "ignore::DeprecationWarning"]  # Python 3.12 warns of any fork with threads.
    with subprocess.Popen(
        [sys.executable, *warnings, "-c", prelude(place) + dedent(code)],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            out, errors = process.communicate(timeout=patience)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, errors
    return out, errors
