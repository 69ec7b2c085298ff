"""Keeps a file from being removed or replaced on the strength of a server's local times."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.tasks import clean_up
from nbfileops.core.operations.steps import OperationRequest, Step
from nbfileops.core.operations.times import kept_time
from nbfileops.core.run import Run
from nbfileops.stores.contract import Upload
from nbfileops.stores.locations import Location
from nbfileops.stores.zones import ANY_ZONE, Offset

MOST_FOLDERS = 4  # To try measuring in, as a login may write to only some.


@runtime_checkable
class Zoned(Protocol):
    """A store whose server does not say in which zone its times are."""

    @property
    def offset(self) -> Offset | None: ...

    def clock_probe(self, folder: str) -> Upload | None: ...


class _Claim(NamedTuple):
    """The step is right only if this file was changed between these moments."""

    step: Step
    file: Location
    stated: datetime
    after: datetime | None
    before: datetime | None
    may_write: bool

    def holds(self, offset: Offset) -> bool:
        is_late_enough = not self.after or self.stated - offset.most >= self.after
        return is_late_enough and (not self.before or self.stated - offset.least <= self.before)


def needs_steps(request: OperationRequest) -> bool:
    """Whether each file's time may have to be checked, so that none can wait in a batch."""
    stores = (source.location.store for source in request.sources)
    return _removes_by_age(request) and any(store.has_setting("timezone") for store in stores)


async def refuse_by_age(steps: Sequence[Step], request: OperationRequest, run: Run) -> None:
    if not needs_steps(request):
        return
    now, chosen = datetime.now(UTC), request.selection
    after, before = (
        now - bound if isinstance(bound, timedelta) else bound
        for bound in (chosen.newer_than, chosen.older_than)
    )
    claims = (
        _Claim(step, step.source, step.entry.modified, after, before, may_write=True)
        for step in steps
        if step.entry.modified and not step.is_folder
    )
    await _check(claims, lambda step: f"The age of {step.source} is in doubt", request, run)


async def refuse_updates(steps: Sequence[Step], request: OperationRequest, run: Run) -> None:
    policy, claims = request.policy, []
    for step in steps if policy.if_exists == "update" and not policy.source_wins else ():
        if not (step.pending and step.overwrite and step.old) or step.is_folder:
            continue
        new, old = kept_time(step.entry), kept_time(step.old)
        if new and old and step.store is not step.destination.store:
            claims.append(_Claim(step, step.destination, old, None, new, may_write=True))
            claims.append(_Claim(step, step.source, new, old, None, may_write=policy.moves))
    await _check(claims, lambda step: f"{step.target} may be the newer file", request, run)


def _removes_by_age(request: OperationRequest) -> bool:
    bounds = request.selection.newer_than, request.selection.older_than
    return request.policy.removes and bounds != (None, None)


async def _check(
    claims: Iterable[_Claim], doubt: Callable[[Step], str], request: OperationRequest, run: Run
) -> None:
    open_claims = defaultdict(list)
    for claim in claims:
        if claim.file.store.has_setting("timezone") and not claim.holds(ANY_ZONE):
            open_claims[claim.file.store].append(claim)
    for store, group in open_claims.items():
        if not isinstance(store, Zoned):
            continue
        folders = dict.fromkeys(claim.file.parent for claim in group if claim.may_write)
        for folder in [] if request.dry_run else list(folders)[:MOST_FOLDERS]:
            try:
                await run.retrying(partial(_measure, store, folder, run), store)
            except FileOpsError as failure:
                # A refusal leaves the times as they are stated, as the login may be a narrow one.
                if failure.has_code("connection_failed", "timeout"):
                    for claim in group:
                        claim.step.fail(failure)
                    break
        for claim in group:
            if claim.step.pending and (offset := store.offset) and not claim.holds(offset):
                claim.step.fail(error("bad_account", f"{doubt(claim.step)}: {offset.finding}"))


async def _measure(store: Zoned, folder: Location, run: Run) -> None:
    if upload := store.clock_probe(folder.path):
        try:
            await upload.finish()
        finally:
            await clean_up(run.abort_write(upload.abort, folder), sys.exception())
