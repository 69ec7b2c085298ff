"""The memory of a watch at a steady folder. The tests take a few looks; for 10,000:

python -m tests.core.polling.memory
"""

import gc
import sys
import tempfile
from pathlib import Path

import psutil
import pyarrow as pa
import pytest

import nbfileops
from nbfileops.core.polling.clock import Clock
from tests.core.polling.helpers import until


def memory_at_looks(url, counts, **options):
    """What is in use in the pause after each of these numbers of looks."""
    used, looks = [], 0

    async def measure_in_place_of_the_pause(clock, moment):
        nonlocal looks
        looks += 1
        if looks in counts:
            gc.collect()
            used.append(
                {
                    "Python blocks": sys.getallocatedblocks(),
                    "Arrow bytes": pa.total_allocated_bytes(),
                    "resident bytes": psutil.Process().memory_info().rss,
                }
            )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Clock, "sleep_until", measure_in_place_of_the_pause)
        watch = nbfileops.watch(url, timeout=-1, settle=0, quiet=True, **options)
        until(lambda: len(used) == len(counts) or watch.error, patience=3000)
        watch.stop()
    watch.wait()
    return used


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for number in range(100):
            Path(folder, f"{number}.csv").touch()
        counts = (100, 1000, 5000, 10_000)
        options = {"events": "new,modified,deleted", "checkpoint": f"{folder}/c.ckpt", "then": len}
        for count, used in zip(counts, memory_at_looks(folder, counts, **options), strict=True):
            print(f"After {count:,} looks: {used}")
