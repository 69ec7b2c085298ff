"""A `_SUCCESS` marker says that its folder is complete, so it must be the last to arrive."""

from collections.abc import Sequence

from nbfileops.base.errors import error
from nbfileops.base.paths import folders_above, name_of, parent_of
from nbfileops.core.operations.steps import Step

MARKER = "_SUCCESS"


def put_last(steps: Sequence[Step]) -> None:
    """Inner markers go before outer ones. A chain of renames has an order of its own."""
    alike = (step for step in steps if step.entry.path.endswith(MARKER))
    markers = [step for step in alike if step.pending and name_of(step.entry.path) == MARKER]
    if not markers or any(step.waits_for for step in steps):
        return
    first = max(step.wave for step in steps) + 1
    deepest = max(step.entry.path.count("/") for step in markers)
    for step in markers:
        step.wave, step.is_done_file = first + deepest - step.entry.path.count("/"), True


def released(wave: list[Step], steps: Sequence[Step]) -> list[Step]:
    """The wave without the markers of folders in which a step has failed. Those fail too."""
    if not (markers := [step for step in wave if step.is_done_file]):
        return wave
    failed = (step for step in steps if step.failure)
    unfinished = {(s.store, above) for s in failed for above in ("", *folders_above(s.entry.path))}
    for step in markers:
        if (step.store, parent_of(step.entry.path)) in unfinished:
            cause = "says that its folder is complete, and was held back as a row in it failed."
            step.fail(error("folder_incomplete", f"{step.source} {cause}"))
    return [step for step in wave if step.pending]
