"""The fault suite. `make faults` runs it in full; see docs/testing.md."""

import traceback
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from random import Random

import psutil
import pytest

from tests.faults.shares import KINDS, shards


@dataclass
class Record:
    """What a schedule tells about itself, also when it fails."""

    plan: str = ""
    struck: list = field(default_factory=list)  # The schedule counts only if this holds any.
    during: list = field(default_factory=list)


def as_parameter(shard):
    marks = [pytest.mark.timeout(600 + 10 * (shard.wanted or 1))]
    if "hdfs" in shard.route:  # One test process starts the cluster for all of them.
        marks.append(pytest.mark.xdist_group("hadoop"))
    return pytest.param(shard, id=f"{shard.kind}-{shard.route}-{shard.first}", marks=marks)


def cpu_seconds():
    """Of this process, its servers and its workers."""
    total, process = 0, psutil.Process()
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(each.cpu_times()[:4])
    return total


@pytest.mark.parametrize("shard", [as_parameter(shard) for shard in shards()])
def test_no_schedule_loses_or_misreports_a_file(rigs, shard, record_property):
    counted, struck, during, failures = 0, Counter(), Counter(), {}
    began = cpu_seconds()
    with closing(KINDS[shard.kind](rigs, shard.route)) as schedules:
        for tried, number in enumerate(count(shard.first), 1):
            seed, record = shard.seed(number), Record()
            try:
                schedules.run(Random(seed), number, record)
            except Exception:
                story = traceback.format_exc(limit=-3)[-2_500:]
                failures[seed] = f"{seed}: {record.plan}\nstruck: {record.struck}\n{story}"
            counted += bool(record.struck)
            struck.update(record.struck)
            during.update(record.during if record.struck else [])
            if counted >= (shard.wanted or 0) or tried > 3 * counted + 20:
                break
    record_property(
        "faults",
        {"kind": shard.kind, "route": shard.route, "failed": list(failures)}
        | {"figures": {"schedules": counted, "tried": tried, "cpu": cpu_seconds() - began}}
        | {"struck": dict(struck), "during": dict(during)},
    )
    if failures:
        pytest.fail("\n".join(failures.values()), pytrace=False)
    assert counted >= (shard.wanted or 0), "the faults do not strike"
