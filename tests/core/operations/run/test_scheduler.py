"""How many files are under way, and which are begun, as the store sees it."""

import asyncio

import pytest

from nbfileops import FileOpsError, copy
from nbfileops.base.errors import error
from tests.wrapping import wrapped

# Files begin in groups only when many run at once.
pytestmark = pytest.mark.parametrize("jobs", [4, 100])


@pytest.fixture
def target(local, jobs):
    local.fill(*(f"{number:03}" for number in range(3 * jobs)))
    return local.rig.place()


def test_one_free_slot_serves_all_the_files_that_wait(local, target, jobs):
    opened, all_opened = [], asyncio.Event()

    async def hold_all_slots_but_one(name, path, call, data):
        if name == "open":
            opened.append(path)
            if len(opened) == 3 * jobs:
                all_opened.set()
            if len(opened) < jobs:
                await asyncio.wait_for(all_opened.wait(), 60)
        return await call(data)

    with wrapped(hold_all_slots_but_one, local):
        copy(local.url, target.url, jobs=jobs)
    assert target.files() == local.files()


def test_no_file_is_begun_after_a_failure(local, target, jobs):
    opened, all_busy = [], asyncio.Event()

    async def refuse_once_all_are_busy(name, path, call, data):
        if name != "open":
            return await call(data)
        opened.append(path)
        if len(opened) == jobs:
            all_busy.set()
        await asyncio.wait_for(all_busy.wait(), 60)
        raise error("access_denied", "On purpose.")

    with wrapped(refuse_once_all_are_busy, local), pytest.raises(FileOpsError) as caught:
        copy(local.url, target.url, jobs=jobs)
    assert len(opened) == jobs
    assert caught.value.result["status"].value_counts().to_dict() == {
        "failed": jobs,
        "cancelled": 2 * jobs,
    }
