"""A change whose reply was lost may have happened. This finds out."""

from types import TracebackType

from nbfileops.core.operations import contents
from nbfileops.core.operations.crew import Crew
from nbfileops.core.operations.lookup import stat
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.errors import FileOpsError


def is_open_ended(fault: BaseException) -> bool:
    """False for a plain refusal, after which nothing has changed."""
    return not isinstance(fault, FileOpsError) or fault.passing or fault.code == "store_error"


class Changing:
    """Around the one call that changes something: the step is in doubt until that answers."""

    def __init__(self, step: Step, crew: Crew) -> None:
        self._step, self._crew, self._before = step, crew, step.in_doubt

    def __enter__(self) -> None:
        self._crew.begin_change([self._step])

    def __exit__(
        self, kind: object, fault: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._step.in_doubt = fault is not None and (self._before or is_open_ended(fault))


async def has_arrived(step: Step, policy: Policy, run: Run) -> bool:
    """Whether the target is the step's own work. If so, the doubt is over."""
    live, old, entry = await stat(step.destination, run), step.old, step.entry
    if live is None or live.type == "folder":
        return False
    renames = step.destination.store is step.store and step.store.abilities.rename
    untouched = old is not None and old.same_version(live) and old.modified == live.modified
    source = await stat(step.source, run, follow_links=not policy.moves)
    is_planned_version = live.same_version(entry)
    if source is None:
        fits = live.size == entry.size or contents.may_decrypt(step, policy)
        has_moved = is_planned_version or (fits and not untouched)
    else:  # Another file may have taken the name since.
        has_moved = is_planned_version and not (untouched or source.same_version(entry)) and renames
    if policy.moves and has_moved and not step.spare:
        step.status, step.arrived, step.in_doubt = "moved", True, False
        step.verified = "rename" if renames else "size"
        return True
    if untouched or "link" in (live.type, entry.type):
        return False
    if not await contents.same_bytes(step, live, policy, run):
        return False
    step.verified, step.arrived, step.in_doubt = "checksum", True, False
    return True
