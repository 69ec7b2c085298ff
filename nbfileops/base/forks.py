"""What a forked child must do about the connections, threads and locks that it inherits."""

import ctypes
import functools
import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


def in_forked_child(action: Callable[[], object]) -> None:
    """Have every forked child call this first. Only the thread that forked lives on there."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def never_finalize(*inherited: object) -> None:
    """Keep these and all they refer to, also through the interpreter's exit.

    Their finalizers would hang up, or remove staged files, while the parent is still at work.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


class cached_property(functools.cached_property[T]):
    """Without the one lock that Python 3.11 holds for all instances of a class.

    With it, one slow server holds up the others, and a child may inherit it held.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()
