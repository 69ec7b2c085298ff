"""Gives a magic line the variables that Python code in its place would see.

To the compiler a magic line is a string, so an inner function would not keep the outer variables
that the line names. `MentionNames` shows the compiler those names.
"""

import ast
import inspect
import keyword
import linecache
import re
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from nbfileops.base.errors import error
from nbfileops.magics.line_ends import NAMES

NAME = re.compile(r"[^\W\d]\w*")
_OUR_MAGIC = re.compile(rf"%(?:{'|'.join(NAMES)})\b")
_MARKER = "_nbfileops_names"
# The modules that run the statement of %time, %timeit, %prun and %debug.
_WRAPPERS = ("IPython.core.magics.execution", "timeit", "cProfile", "profile", "bdb", "decorator")


class MentionNames(ast.NodeTransformer):
    """Turns a magic's `"line"` into `(lambda marker: (name, …), "line")[1]`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(
                ast.Attribute(attr="run_line_magic"),
                [ast.Constant(str(magic)), ast.Constant(str(line))],
            ) if _OUR_MAGIC.search(f"%{magic} {line}"):
                names = [n for n in NAME.findall(line) if n.isidentifier()]
                mention = ", ".join(name for name in names if not keyword.iskeyword(name))
                source = f"(lambda {_MARKER}: [{mention}], {line!r})[1]"
                argument = ast.parse(source, mode="eval").body
                for each in ast.walk(argument):
                    ast.copy_location(each, node.args[1])
                node.args[1] = argument
        return node


class Variables(dict[str, Any]):
    """Asking for a name that Python would not take from the globals here is refused."""

    def __init__(self, values: dict[str, Any], reasons: dict[str, str]) -> None:
        super().__init__({name: value for name, value in values.items() if name not in reasons})
        self._reasons = reasons

    def __missing__(self, name: str) -> Any:
        if name in self._reasons:
            raise error("bad_input", f"The variable {name} {self._reasons[name]}")
        raise KeyError(name)


def callers_variables() -> Variables:
    """Those of the code that holds the magic line which is running."""
    frames = _user_frames()
    values, reasons = dict(frames[-1].f_globals), dict[str, str]()
    for frame in reversed(frames):
        code = frame.f_code
        surely_global = _global_names(code)
        if code.co_flags & inspect.CO_NESTED or "<locals>" in code.co_qualname:
            outer = _outer_names("".join(linecache.getlines(code.co_filename)), code.co_qualname)
            reasons |= dict.fromkeys(
                (values.keys() if outer is None else outer) - surely_global - {"__builtins__"},
                "may belong to an outer function, which this line cannot see. Define the function "
                "in a cell that runs after %load_ext nbfileops, or pass the value as an argument.",
            )
        reasons |= dict.fromkeys(
            {*code.co_varnames, *code.co_cellvars, *code.co_freevars} - surely_global,
            "belongs to a function, and has no value here. Assign it before this line.",
        )
        if frame.f_locals is not frame.f_globals:
            own = dict(frame.f_locals)
            values |= own
            reasons = {name: why for name, why in reasons.items() if name not in own}
    return Variables(values, reasons)


def _user_frames() -> list[FrameType]:
    """The magic's caller, and under a wrapper such as %time also the wrapper's caller."""
    frames = []
    frame = inspect.currentframe()
    while frame:
        module = _module(frame)
        if module not in _WRAPPERS and not module.startswith(("IPython.", "nbfileops.")):
            frames.append(frame)
            if not frame.f_back or _module(frame.f_back) not in _WRAPPERS:
                break
        frame = frame.f_back
    return frames


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _global_names(code: CodeType) -> set[str]:
    """The mentioned names that the compiler found in no enclosing function."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return {name for each in inner if each.co_varnames == (_MARKER,) for name in each.co_names}


@lru_cache(maxsize=16)
def _outer_names(source: str, function: str) -> set[str] | None:
    """The variables of the functions around this one. None where the source does not show it."""

    def around(code: CodeType, names: set[str]) -> Iterator[set[str]]:
        if code.co_qualname == function:
            yield names
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from around(inner, names | {*code.co_varnames, *code.co_cellvars})

    try:
        found = list(around(compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), set()))
    except SyntaxError:
        return None
    return set().union(*found) if found else None
