"""Waits out the second in which a source was last changed, where times are that coarse.

Else an edit later in that second would leave the file with the time that its copy has.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from nbfileops.core.operations import backlog
from nbfileops.core.operations.steps import Batch, Step
from nbfileops.stores.contract import Store

TICK = 0.02  # Seconds by which a file's time may lag the clock.


async def let_times_settle(steps: Sequence[Step], batches: Sequence[Batch]) -> bool:
    """False if no time is going to be relied on."""
    times: dict[tuple[Store, Store], list[datetime | None]] = defaultdict(list)
    for step in steps:
        if step.pending and not step.is_folder:
            times[step.store, step.destination.store].append(step.entry.modified)
    waits = [
        _wait(source, target, own, batches)
        for (source, target), own in times.items()
        if not (source.abilities.metadata and target.abilities.metadata)
    ]
    if waits:
        await asyncio.sleep(max(waits) + TICK)
    return bool(waits)


def _wait(
    source: Store, target: Store, times: list[datetime | None], batches: Sequence[Batch]
) -> float:
    own_step = source.abilities.time_step
    step = max(own_step, 0 if target.abilities.metadata else target.abilities.time_step)
    now = time.time()
    recent = backlog.times_since(batches, datetime.fromtimestamp(now - 2 * step, UTC))
    # A listing may give finer times than its store's step, which then counts from them.
    seconds = (each.timestamp() for each in (*times, *recent) if each)
    ends = (max(at // step * step + step, at + own_step) for at in seconds)
    # The source's clock may be a little ahead of ours.
    return max((end - now for end in ends if now < end <= now + 2 * step), default=0)
