"""A server that dies costs one round of retries, not one for each file."""

from collections import Counter

import pandas as pd
import pytest

from nbfileops import browse, copy, delete, move, read
from nbfileops.base.errors import error
from tests.core.operations.helpers import statuses
from tests.wrapping import wrapped

FILES = 200
PATIENT = {"on_error": "report", "retries": 3, "retry_interval": 0.1, "quiet": True}


class Outage:
    """Fails the calls that `strikes` picks, and counts them."""

    def __init__(self, strikes):
        self.strikes, self.calls, self.refused = strikes, 0, 0

    async def __call__(self, name, path, call, data):
        self.calls += 1
        if name != "abort" and self.strikes(self, path):
            self.refused += 1
            raise error("connection_failed", "The server hung up.", retryable=True)
        return await call(data)


def filled(place):
    for number in range(FILES):
        place.put(f"{number:03}.csv", b"n\n1\n")
    return browse(place.url)


@pytest.mark.parametrize("job", ["upload", "download", "move", "delete", "read"])
def test_a_dead_server_is_not_asked_for_each_file(rigs, local, job):
    remote = rigs("openssh").place()
    listed = filled(local if job == "upload" else remote)
    outage = Outage(lambda self, path: self.calls > 20)
    with wrapped(outage, remote):
        if job == "read":
            read(listed, **PATIENT)
        elif job == "delete":
            rows = delete(listed, yes=True, **PATIENT)
        else:
            target = remote if job == "upload" else local
            rows = (move if job == "move" else copy)(listed, target.url, **PATIENT)
    assert 0 < outage.refused < 2 * FILES  # Without the rule, four times as many as files.
    if job != "read":
        assert len(rows) == FILES
        assert Counter(statuses(rows).values())["connection_failed"] > FILES / 2


def test_one_bad_file_does_not_fail_the_rest(rigs, local):
    remote = rigs("openssh").place()
    listed = filled(remote)[:20]
    with wrapped(Outage(lambda _, path: path.endswith("000.csv")), remote):
        rows = copy(listed, local.url, jobs=1, **PATIENT)
    assert Counter(statuses(rows).values()) == {"connection_failed": 1, "copied": 19}


def test_a_short_outage_fails_nothing(rigs, local):
    remote = rigs("openssh").place()
    listed = filled(remote)[:20]
    with wrapped(Outage(lambda self, _: self.calls > 10 and self.refused < 3), remote):
        rows = copy(listed, local.url, jobs=1, **PATIENT)
    assert set(rows["status"]) == {"copied"}


def test_a_healthy_store_goes_on_beside_a_dead_one(rigs, local):
    dead, healthy = rigs("openssh").place(), rigs("pyftpdlib").place()
    healthy.fill(*"abcdefgh")
    listed = pd.concat([filled(dead), browse(healthy.url)])
    outage = Outage(lambda _, path: not path.endswith("/"))
    with wrapped(outage, dead):
        rows = copy(listed, local.url, **PATIENT)
    assert Counter(rows["status"]) == {"failed": FILES, "copied": 8}
    assert outage.refused < 2 * FILES
    assert set(local.files()) == set("abcdefgh")
