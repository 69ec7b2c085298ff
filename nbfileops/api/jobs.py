"""The watches and transfers that run in the background."""

import atexit
import threading
import time
from html import escape
from typing import Protocol

from nbfileops.core import engine
from nbfileops.stores.process import in_forked_child, never_finalize

KEPT_ENDED = 20
THREADS = ("nbfileops-job", "nbfileops-watch", "nbfileops-task")


class Background(Protocol):
    @property
    def kind(self) -> str:
        """For example "watch" or "move"."""

    @property
    def label(self) -> str: ...

    @property
    def status(self) -> str:
        """ "running" until it has ended."""

    @property
    def summary(self) -> str:
        """One line on how far it has come, or why it failed."""

    def cancel(self) -> None: ...


class Jobs(list[Background]):
    def __repr__(self) -> str:
        lines = [f"[{at}] " + "  ".join(_cells(job)) for at, job in enumerate(self)]
        return "\n".join(lines) or "No watches or transfers."

    def _repr_html_(self) -> str | None:
        rows = "".join(
            f"<tr><th>{at}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in _cells(job))}</tr>"
            for at, job in enumerate(self)
        )
        head = "".join(f"<th>{name}</th>" for name in ("", "kind", "label", "status", "summary"))
        # The class keeps MathJax away from dollar signs in names.
        table = f'<table class="tex2jax_ignore mathjax_ignore"><tr>{head}</tr>{rows}</table>'
        return table if rows else None


def _cells(job: Background) -> tuple[str, ...]:
    return job.kind, job.label, job.status, job.summary


_jobs: list[Background] = []


def register(job: Background) -> None:
    for ended in [each for each in _jobs if each.status != "running"][:-KEPT_ENDED]:
        _jobs.remove(ended)
    _jobs.append(job)
    # The latest hook runs first: before paramiko's hangs up, and before the demo's server ends.
    atexit.unregister(_end_all)
    atexit.register(_end_all)


def jobs() -> Jobs:
    """The background watches and transfers, oldest first: all that run, and the latest ended."""
    return Jobs(_jobs)


def cancel_all() -> None:
    for job in jobs():
        if job.status == "running":
            job.cancel()


@atexit.register
def _end_all() -> None:
    cancel_all()
    engine.shut_down()
    deadline = time.monotonic() + engine.EXIT_GRACE
    for thread in threading.enumerate():
        if thread.name in THREADS and thread is not threading.current_thread():
            thread.join(max(0, deadline - time.monotonic()))


def _forget_inherited() -> None:
    never_finalize(*_jobs)
    _jobs.clear()


in_forked_child(_forget_inherited)
