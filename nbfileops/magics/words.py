"""Splits a magic line into words, and puts in the values of `$name` and `${expression}`.

Neither shlex nor IPython's own splitting will do: they eat backslashes, cut at "#", and take
a glob's braces for Python.
"""

import os
import re
from dataclasses import dataclass
from datetime import date
from numbers import Number
from typing import Any
from urllib.parse import quote as quote_in_url

import pandas as pd

from nbfileops.api.options.typed import TypedWord
from nbfileops.base.errors import FileOpsError, error, suggestion
from nbfileops.magics.scopes import NAME

_ATTRIBUTE = re.compile(rf"\.({NAME.pattern})")
_BRACED = re.compile(rf"\{{({NAME.pattern})([.\[(][^,{{}}]*)?\}}")
_FITS_IN_TEXT = (str, os.PathLike, Number, date)


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Inserted:
    source: str  # As it stands on the line.
    value: Any


@dataclass(frozen=True)
class Word:
    pieces: tuple[Text | Inserted, ...]
    braced: str = ""  # A variable in bare braces, as IPython's own magics take it.

    @property
    def lead(self) -> str:
        """The unquoted text that it starts with. Only that can make it an option."""
        first = self.pieces[0]
        return first.text if isinstance(first, Text) and not first.quoted else ""

    def after(self, length: int) -> "Word":
        """Without so much of its lead."""
        return Word((Text(self.lead[length:]), *self.pieces[1:]), self.braced)

    def as_value(self) -> Any:
        """For an option: the inserted value if that is the whole word, else text."""
        whole = self._whole()
        return whole.value if whole else self._joined().text

    def as_location(self) -> Any:
        for piece in self.pieces:
            if isinstance(piece, Inserted) and isinstance(piece.value, str) and not piece.value:
                raise _empty(piece.source, "an empty string")
        whole = self._whole()
        return (
            whole.value if whole and not isinstance(whole.value, Number | date) else self._joined()
        )

    def _whole(self) -> Inserted | None:
        pieces = [piece for piece in self.pieces if isinstance(piece, Inserted) or piece.text]
        return pieces[0] if len(pieces) == 1 and isinstance(pieces[0], Inserted) else None

    def _joined(self) -> TypedWord:
        text = ""
        strings: set[int] = set()
        others: set[int] = set()
        for at, piece in enumerate(self.pieces):
            start = len(text)
            if isinstance(piece, Text):
                text += piece.text
                continue
            if not isinstance(piece.value, _FITS_IN_TEXT):
                raise error(
                    "bad_input",
                    f"{piece.source} is a {type(piece.value).__name__}, which cannot be part of a "
                    "word. Give it as a word of its own, or write ${…} around a whole expression.",
                )
            value = piece.value
            rest = "".join(each.text for each in self.pieces[at:] if isinstance(each, Text))
            if isinstance(value, str) and _in_password(text, rest):
                value = quote_in_url(value, safe="%")  # Or its "/" would end the host.
            text += str(os.fspath(value) if isinstance(value, os.PathLike) else value)
            (strings if isinstance(value, str) else others).update(range(start, len(text)))
        return TypedWord(text, frozenset(strings), frozenset(others))


def split(line: str, variables: dict[str, Any]) -> list[Word]:
    return _Splitter(line, variables).words()


def _in_password(before: str, after: str) -> bool:
    return bool(re.search(r"://[^/\s:]*:[^/\s]*$", before) and re.match(r"[^/\s]*@", after))


def _empty(source: str, what: str) -> FileOpsError:
    return error(
        "bad_input", f"{source} is {what}, which would change what the line means. Set it."
    )


class _Splitter:
    def __init__(self, line: str, variables: dict[str, Any]) -> None:
        self.line, self.variables, self.at = line, variables, 0

    def words(self) -> list[Word]:
        words = []
        while self.at < len(self.line) and self.line[self.at] != "#":
            if self.line[self.at] in " \t\r\n":
                self.at += 1
            else:
                words.append(self._word())
        last = words[-1].pieces[-1] if words else None
        if isinstance(last, Text) and not last.quoted and last.text.endswith(";"):
            raise error(
                "bad_input",
                "The line ends in a semicolon. To hide the result, start the line with _ = ; "
                "if it is part of a name, put the name in quotes.",
            )
        return words

    def _word(self) -> Word:
        pieces: list[Text | Inserted] = []
        quote = braced = ""
        while self.at < len(self.line):
            character = self.line[self.at]
            if not quote and character in " \t\r\n":
                break
            if quote != "'" and character == "$" and (inserted := self._insertion()):
                pieces.append(inserted)
                continue
            if quote != "'" and (found := _BRACED.match(self.line, self.at)):
                is_escaped = self.line[self.at - 1] == "\\"
                braced = found[0] if found[1] in self.variables and not is_escaped else braced
            self.at += 1
            if character == quote or (not quote and character in "'\""):
                quote = "" if quote else character
                pieces.append(Text("", quoted=True))
            elif pieces and isinstance(last := pieces[-1], Text) and last.quoted == bool(quote):
                pieces[-1] = Text(last.text + character, last.quoted)
            else:
                pieces.append(Text(character, bool(quote)))
        if quote:
            other = '"' if quote == "'" else "'"
            raise error(
                "bad_input",
                f"A {quote} is never closed. If it is part of a name, put {other} around the name.",
            )
        return Word(tuple(pieces), braced)

    def _insertion(self) -> Inserted | None:
        start = self.at
        if self.line.startswith("${", start):
            value = self._expression()
        elif name := NAME.match(self.line, start + 1):
            self.at = name.end()
            value = self._variable(name[0])
        else:
            return None
        source = self.line[start : self.at]
        if pd.api.types.is_scalar(value) and pd.isna(value):
            raise _empty(source, str(value))
        return Inserted(source, value)

    def _variable(self, name: str) -> Any:
        if name not in self.variables and _in_password(self.line[: self.at], self.line[self.at :]):
            raise error(
                "bad_input",
                "A $ in the URL's password names no variable. "
                "To keep the $, put single quotes around the URL.",
            )
        try:
            value = self.variables[name]
        except KeyError:
            hint = suggestion(name, [each for each in self.variables if each[:1] != "_"], "$")
            if name in os.environ:
                hint = f' For the environment\'s, write ${{os.environ["{name}"]}}.'
            raise error(
                "bad_input",
                f"There is no variable {name}.{hint} To keep the $, put single quotes around it.",
            ) from None
        attribute = _ATTRIBUTE.match(self.line, self.at)
        if attribute and (not isinstance(value, _FITS_IN_TEXT) or hasattr(value, attribute[1])):
            raise error(
                "bad_input",
                f"${name}{attribute[0]} needs braces: write ${{{name}{attribute[0]}}}, "
                f"or ${{{name}}}{attribute[0]} if {attribute[0]} is text.",
            )
        return value

    def _expression(self) -> Any:
        """It ends at the first brace before which it is whole Python."""
        start = self.at + 2
        for end in (at for at in range(start, len(self.line)) if self.line[at] == "}"):
            source = self.line[start:end].strip()
            try:
                code = compile(source, "<magic line>", "eval")
            except (SyntaxError, ValueError):
                continue
            self.at = end + 1
            try:
                return eval(code, self.variables)
            except FileOpsError:
                raise
            except Exception as failure:
                reason = f"{type(failure).__name__}: {failure}"
                raise error("bad_input", f"${{{source}}} failed with {reason}") from None
        raise error(
            "bad_input",
            f"The ${{ at character {start - 1} does not hold a Python expression closed by }}. "
            "To keep it as text, put single quotes around it.",
        )
