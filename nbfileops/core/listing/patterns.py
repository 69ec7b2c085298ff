"""Glob patterns, parsed once into a regular expression for Arrow and a route for the walk.

Arrow's engine (RE2) matches in linear time, so no pattern can hang a kernel. Patterns and paths
are compared in composed Unicode, so a pattern matches a name in whichever form it is stored.
"""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, product
from math import prod

import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.unicode_forms import all_composed, composed, shared_end, shared_start
from nbfileops.stores.entries import TEXT

SPECIAL = "*?[{\\"
MOST_ROUTES = 4096  # Past this many brace combinations, the walk stops expanding them.
_NUMBERS = re.compile(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})(?:\.\.([1-9][0-9]{0,17}))?")
_LETTERS = re.compile(r"[a-z]\.\.[a-z]|[A-Z]\.\.[A-Z]")


@dataclass(frozen=True, slots=True)
class Token:
    regex: str
    literal: str | None = None  # The one character that it stands for.
    deep: bool = False  # It may cross folders.
    choices: tuple[tuple["Token", ...], ...] = ()


@dataclass(frozen=True, slots=True)
class Segment:
    """What one part of a path must look like."""

    prefix: str = ""  # Every match starts so.
    regex: str = ""
    exact: bool = False  # The prefix is the whole part.
    deep: bool = False  # Anything below may match; always the last segment.


Route = tuple[Segment, ...]

STAR = Token("[^/]*")
ANYTHING = Token(".*", deep=True)
ANY_FOLDERS = Token("(?:.*/)?", deep=True)
EVERYTHING: Route = (Segment(deep=True),)


def escape_regex(literal: str) -> str:
    return "".join(
        c if c.isascii() and c.isalnum() else f"\\x{{{ord(c):x}}}" for c in composed(literal)
    )


def escape(name: str) -> str:
    """The pattern that matches only this name."""
    return "".join(f"\\{character}" if character in "*?[]{}\\" else character for character in name)


def matching(paths: pa.Array, regex: str, ignore_case: bool = False) -> pa.BooleanArray:
    return matching_as_stored(all_composed(paths), regex, ignore_case)


def matching_as_stored(paths: pa.Array, regex: str, ignore_case: bool) -> pa.BooleanArray:
    return pc.match_substring_regex(paths, f"(?s{'i' if ignore_case else ''}){regex}")


def _plain(character: str) -> Token:
    return Token("", character)


@dataclass(frozen=True)
class Pattern:
    tokens: tuple[Token, ...]

    @classmethod
    def parse(cls, text: str, plain: Container[int] = (), start: int = 0) -> "Pattern":
        """Read `text` from `start`. Characters at the `plain` positions stand for themselves."""
        return cls(_Parser(text, plain, start).sequence(at_part_start=True))

    @classmethod
    def literal(cls, text: str) -> "Pattern":
        return cls(tuple(map(_plain, text)))

    def followed_by(self, *tokens: Token) -> "Pattern":
        return Pattern(self.tokens + tokens)

    def with_contents(self) -> "Pattern":
        """Also matches whatever lies in a folder that it matches."""
        return self.followed_by(_choice([(), (_plain("/"), ANYTHING)]))

    def at_any_depth(self) -> "Pattern":
        return Pattern((ANY_FOLDERS, *self.tokens))

    @property
    def regex(self) -> str:
        runs = groupby(self.tokens, lambda token: token.literal is not None)
        return "".join(
            escape_regex(_head(run)) if is_plain else "".join(token.regex for token in run)
            for is_plain, run in runs
        )

    @property
    def head(self) -> str:
        """The text before the first wildcard."""
        return _head(self.tokens)

    @property
    def is_literal(self) -> bool:
        return len(self.head) == len(self.tokens)

    @property
    def names_folders(self) -> bool:
        return bool(self.tokens) and self.tokens[-1].literal == "/"

    def matches(self, path: str, ignore_case: bool = False) -> bool:
        found = matching(pa.array([path], TEXT), f"^{self.regex}$", ignore_case)
        return bool(found[0].as_py())

    def suffixes(self) -> set[str]:
        """Every match ends in one of these."""
        ends = (_head(tokens[::-1])[::-1].rpartition("/")[2] for tokens in self._expansions())
        return set(map(shared_end, ends))

    def outlines(self) -> Iterator[str]:
        """Each choice of its braces, with * for every wildcard."""
        for tokens in self._expansions():
            yield "".join(t.literal or ("*/" if t is ANY_FOLDERS else "*") for t in tokens)

    def routes(self, ignore_case: bool = False) -> set[Route]:
        """Every match lies on one of these."""
        return {tuple(_segments(tokens, ignore_case)) for tokens in self._expansions()}

    def _expansions(self) -> Iterator[tuple[Token, ...]]:
        options = [token.choices or ((token,),) for token in self.tokens]
        count = prod(map(len, options))
        if count > MOST_ROUTES or count * len(options) > MOST_ROUTES * 64:
            yield (*self.tokens[: len(self.head)], ANYTHING)
            return
        for combination in product(*options):
            yield tuple(chain.from_iterable(combination))


def _choice(choices: Iterable[tuple[Token, ...]]) -> Token:
    kept = tuple(choices)
    return Token(f"(?:{'|'.join(Pattern(tokens).regex for tokens in kept)})", choices=kept)


def _head(tokens: Iterable[Token], ignore_case: bool = False) -> str:
    head = ""
    for token in tokens:
        if token.literal is None or (ignore_case and token.literal.swapcase() != token.literal):
            break
        head += token.literal
    return head


def _segments(tokens: tuple[Token, ...], ignore_case: bool) -> Iterator[Segment]:
    part: list[Token] = []
    for token in (*tokens, _plain("/")):
        if token.deep:
            yield Segment(shared_start(_head(part, ignore_case)), deep=True)
            return
        if token.literal == "/":
            prefix = shared_start(_head(part, ignore_case))
            yield Segment(prefix, Pattern(tuple(part)).regex, exact=len(prefix) == len(part))
            part = []
        else:
            part.append(token)


class _Parser:
    def __init__(self, text: str, plain: Container[int], start: int) -> None:
        self.text, self.plain, self.at = text, plain, start
        self.values_left = MOST_ROUTES  # For all its ranges together.

    def sequence(self, at_part_start: bool, in_braces: bool = False) -> tuple[Token, ...]:
        tokens: list[Token] = []
        while self.at < len(self.text) and not (in_braces and self._next_is(",}")):
            if self._next_is("{") and in_braces:
                raise self._malformed(self.at, "braces cannot be nested")
            tokens.append(self._token(at_part_start))
            at_part_start = tokens[-1].literal == "/" or tokens[-1] is ANY_FOLDERS
        return tuple(tokens)

    def _next_is(self, characters: str) -> bool:
        at = self.at
        return at < len(self.text) and self.text[at] in characters and at not in self.plain

    def _take(self, characters: str) -> bool:
        found = self._next_is(characters)
        self.at += found
        return found

    def _token(self, at_part_start: bool) -> Token:
        start = self.at
        if self._take("*"):
            if not self._take("*"):
                return STAR
            if at_part_start and self.text.startswith("/", self.at):
                self.at += 1
                return ANY_FOLDERS
            return ANYTHING
        if self._take("?"):
            return Token("[^/]")
        if self._take("["):
            return self._brackets(start)
        if self._take("{"):
            choices = [self.sequence(at_part_start, in_braces=True)]
            while self._take(","):
                choices.append(self.sequence(at_part_start, in_braces=True))
            if not self._take("}"):
                raise self._malformed(start, "this { is never closed")
            only = Pattern(choices[0])
            is_range = len(choices) == 1 and only.is_literal and ".." in only.head[1:-1]
            return _choice(self._range(only.head, start) if is_range else choices)
        if self._take("\\") and self.at == len(self.text):
            raise self._malformed(start, "nothing follows this \\")
        self.at += 1
        return _plain(self.text[self.at - 1])

    def _range(self, text: str, start: int) -> list[tuple[Token, ...]]:
        """As in bash: {1..12}, {01..12}, {0..30..5} or {a..f}, in either direction."""
        if numbers := _NUMBERS.fullmatch(text):
            ends = numbers[1], numbers[2]
            first, last, step = *map(int, ends), int(numbers[3] or 1)
            is_padded = any(re.match("-?0.", end) for end in ends)
            spec = f"0{max(map(len, ends))}d" if is_padded else "d"
        elif _LETTERS.fullmatch(text):
            first, last, step, spec = ord(text[0]), ord(text[-1]), 1, "c"
        else:
            raise self._malformed(start, "a range is of whole numbers or letters, as in {01..12}")
        values = range(first, last + 1, step) if first <= last else range(first, last - 1, -step)
        self.values_left -= len(values)
        if self.values_left < 0:
            raise self._malformed(start, f"its ranges may hold {MOST_ROUTES:,} values in all")
        return [Pattern.literal(format(value, spec)).tokens for value in values]

    def _member(self) -> str:
        """One character between brackets, with the accents that compose with it."""
        start = self.at
        self.at += 1
        while self.at < len(self.text) and len(composed(self.text[start : self.at + 1])) == 1:
            self.at += 1
        return composed(self.text[start : self.at])[0]

    def _brackets(self, start: int) -> Token:
        negated = self._take("!")
        spans: list[tuple[str, str]] = []
        while not self._take("]"):
            if self.at == len(self.text):
                raise self._malformed(start, "this [ is never closed")
            low = high = self._member()
            if self._next_is("-") and self.text[self.at + 1 : self.at + 2] not in ("", "]"):
                self.at += 1
                high = self._member()
            if "/" in (low, high):
                raise self._malformed(self.at - 1, "brackets cannot hold a /")
            if low > high:
                raise self._malformed(self.at - 3, f"the range {low}-{high} runs backwards")
            spans += [(low, "."), ("0", high)] if low < "/" < high else [(low, high)]
        if not spans:
            raise self._malformed(start, "these brackets are empty")
        members = "".join(f"{escape_regex(low)}-{escape_regex(high)}" for low, high in spans)
        return Token(f"[{'^/' if negated else ''}{members}]")

    def _malformed(self, at: int, reason: str) -> FileOpsError:
        marked = f"{self.text[:at]}→{self.text[at:]}"
        return error(
            "bad_pattern",
            f"Malformed pattern at character {at + 1}, {marked}: {reason}. "
            "If it is part of a name, put \\ before it or use --literal.",
        )
