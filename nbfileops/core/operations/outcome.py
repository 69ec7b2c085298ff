"""What has happened to one step so far. Its rows are made from this, at any moment."""

from dataclasses import dataclass, fields
from typing import Literal, Self

from nbfileops.base.errors import FileOpsError
from nbfileops.stores.entries import Entry

# fmt: off
Done = Literal[
    "copied", "moved", "deleted", "created", "written", "updated", "linked", "restoring", "restored"
]
# fmt: on
Status = Literal["planned", Done, "skipped", "failed"]


def may_have_happened(failure: FileOpsError) -> bool:
    """False for a plain refusal, after which nothing has changed."""
    return failure.retryable or failure.code == "store_error"


@dataclass(frozen=True, slots=True)
class Spare:
    """A source's bytes, in memory or in a local file. See `spares.py`."""

    entry: Entry
    data: bytes = b""
    path: str = ""
    notice: str = ""  # Set if it may be the only copy: says where it is.


@dataclass(slots=True, eq=False, kw_only=True)
class Outcome:
    """Only its methods change the first six fields.

    Another thread may read them at any time, so each method ends the doubt last.
    """

    status: Status = "planned"
    failure: FileOpsError | None = None
    message: str | None = None
    verified: str | None = None
    arrived: bool = False  # The target holds the file.
    unanswered: int = 0  # Changes that were asked for, and may or may not have happened.
    gone: bool = False  # The source is no longer there, though this step did not remove it.
    spare: Spare | None = None

    @property
    def pending(self) -> bool:
        return self.status == "planned"

    @property
    def in_doubt(self) -> bool:
        return self.unanswered > 0

    @property
    def has_left(self) -> bool:
        """Whether the source is no longer in its folder."""
        was_missing = self.failure is not None and self.failure.code == "source_not_found"
        return self.status in ("moved", "deleted") or self.gone or was_missing

    def begin_change(self) -> None:
        self.unanswered += 1

    def change_refused(self) -> None:
        """The last change surely did not happen. An earlier one may still have."""
        self.unanswered -= 1

    def end_doubt(self) -> None:
        self.unanswered = 0

    def arrive(self, verified: str | None, *, moved: bool = False) -> None:
        """`moved` if the source went in the same change, as in a rename."""
        if moved:
            self.status = "moved"
        self.verified, self.arrived, self.unanswered = verified, True, 0

    def undo_arrival(self) -> None:
        self.arrived = False
        if self.status == "copied":
            self.status = "planned"

    def reopen(self) -> None:
        """Takes back the plan's finding that the target is the same."""
        self.status, self.message, self.verified, self.arrived = "planned", None, None, False

    def finish(self, status: Done) -> None:
        self.status, self.unanswered = status, 0

    def fail(self, failure: FileOpsError) -> Self:
        self.status, self.failure = "failed", failure.with_traceback(None)
        return self

    def skip(self, reason: str, verified: str | None = None) -> Self:
        self.status, self.failure, self.message = "skipped", None, reason
        self.verified = verified or self.verified
        return self

    def add_message(self, sentence: str) -> None:
        self.message = f"{self.message} {sentence}" if self.message else sentence

    def clear_message(self) -> None:
        self.message = None

    def adopt(self, other: "Outcome") -> Self:
        """Takes over what happened to this step's counterpart in another process."""
        for name in (field.name for field in fields(Outcome)):
            setattr(self, name, getattr(other, name))
        return self
