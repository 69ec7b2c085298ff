"""Runs one contender in a process of its own, and records its time, requests and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tests.rigs.base import SERVERS

RCLONE = [str(SERVERS / "conda/bin/rclone"), "--config", "/dev/null", "--log-level", "ERROR"]
S5CMD = [str(SERVERS / "conda/bin/s5cmd")]
OURS = "nbfileops"
SHORT = 6  # Seconds. Runs under this are repeated, and the median is taken.


def python(function: str, *arguments: object) -> list[str]:
    """The command for a function of clients.py."""
    return [sys.executable, "-m", "benchmarks.clients", function, *map(str, arguments)]


@dataclass
class Work:
    title: str
    target: str
    contenders: dict[str, list[str]]
    check: Callable[[str], None]  # Given the contender's output; raises if its files are wrong.
    prepare: Callable[[], None] = lambda: None
    requests: Callable[[], int] | None = None  # Since the last call.
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Result:
    seconds: float
    requests: int | None
    megabytes: float


def measure(work: Work, contenders: list[str], repeats: int) -> dict[str, Result]:
    """Each one's median run. They take turns, so that a slow spell of the machine hits all."""
    results: dict[str, list[Result]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, runs in results.items():
            if not runs or runs[0].seconds < SHORT:
                runs.append(_once(work, name))
    return {
        name: sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2]
        for name, runs in results.items()
    }


def _once(work: Work, contender: str) -> Result:
    work.prepare()
    if work.requests:
        work.requests()
    with tempfile.TemporaryDirectory() as folder:
        output, usage, timing = (Path(folder, name) for name in ("output", "usage", "timing"))
        command = [sys.executable, "-S", str(Path(__file__).with_name("timed.py")), str(usage)]
        with output.open("wb") as sink:
            subprocess.run(
                [*command, *work.contenders[contender]],
                stdout=sink,
                env=os.environ | work.environment | {"BENCHMARK_TIMING": str(timing)},
                check=True,
            )
        requests = work.requests() if work.requests else None
        work.check(output.read_text(encoding="utf-8"))
        # A library is timed from inside, after its imports, as it is used in a notebook.
        figures = json.loads((timing if timing.exists() else usage).read_text())
    return Result(figures["seconds"], requests, figures["megabytes"])


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def same_files(found: list[str], expected: list[str]) -> None:
    if sorted(found) != sorted(expected):
        odd = sorted(set(found) ^ set(expected))[:3]
        raise AssertionError(f"{len(found):,} files in place of {len(expected):,}; such as {odd}")
