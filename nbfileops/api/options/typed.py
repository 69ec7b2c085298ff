"""A word of a magic line, which knows the parts that were typed from those that were inserted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TypedWord:
    text: str
    from_strings: frozenset[int] = frozenset()  # Positions of what a `$name` put in.
    from_others: frozenset[int] = frozenset()  # The same for a Path, a number: never a pattern.

    def __str__(self) -> str:
        return self.text

    @classmethod
    def inserted_string(cls, text: str) -> "TypedWord":
        return cls(text, frozenset(range(len(text))))

    def plain_positions(self, literal: bool, glob_strings: bool) -> frozenset[int]:
        """Where special characters stand for themselves."""
        if literal:
            return frozenset(range(len(self.text)))
        return self.from_others if glob_strings else self.from_others | self.from_strings
