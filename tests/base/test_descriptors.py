"""Under a low limit on open files, all commands together leave some for the user."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import pytest

from tests.rigs.azure import KEY
from tests.rigs.azure_stub import AzureStub
from tests.stores.cloud.s3.support import Front
from tests.stores.hadoop.test_web import gateways  # noqa: F401

LIMIT, FILES = 64, 50
PROGRAM = f"""
import json, os, resource, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import nbfileops
# Imported in threads side by side, their libraries undo each other's warning filters.
import nbfileops.stores.cloud.azure, nbfileops.stores.cloud.s3

def open_files():
    while not done.wait(0.001):
        try:
            with open(os.devnull), open(os.devnull):
                pass
        except OSError as refusal:
            refusals.append(refusal)

def carry(ends):
    return set(nbfileops.copy(*ends, glob=True, quiet=True, on_error="report", retries=0)["status"])

accounts, rounds = json.loads(sys.argv[1])
for number, (url, settings) in enumerate(accounts.items()):
    nbfileops.add_account(f"account{{number}}", url, **settings)
resource.setrlimit(resource.RLIMIT_NOFILE, ({LIMIT}, 4096))
done, refusals = threading.Event(), []
threading.Thread(target=open_files, daemon=True).start()
for commands in rounds:
    statuses = list(ThreadPoolExecutor().map(carry, commands))
    assert statuses == [{{"copied"}}] * len(commands), statuses
done.set()
assert not refusals, refusals[0]
assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == {LIMIT}
own = [open(os.devnull) for _ in range({LIMIT} // 4)]
"""


def run_limited(accounts, *rounds):
    """The copies of each round run at the same time."""
    command = [sys.executable, "-c", PROGRAM, json.dumps([accounts, rounds])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def slowly(call):
    time.sleep(0.02)  # So that requests overlap, as on a network.


@pytest.fixture
def endpoints(s3):
    """The accounts of two S3 endpoints and one of Azure, and what reads back their files."""
    with ExitStack() as stack:
        accounts, azure = {}, stack.enter_context(AzureStub())
        azure.fault, azure.calls = slowly, None
        for name in ("one/", "two/"):
            front = stack.enter_context(Front(s3.rig))
            front.answer = slowly
            accounts[s3.url + name] = s3.rig.settings | {"endpoint_url": front.endpoint}
        accounts["az://lake/"] = {"endpoint_url": azure.endpoint, "account_key": KEY}
        yield accounts, lambda: s3.files() | azure.files()


@pytest.mark.parametrize("together", [False, True])
def test_small_files_reach_several_endpoints(endpoints, local, together):
    accounts, stored = endpoints
    local.fill(*map(str, range(FILES)))
    copies = [(f"{local.url}*", url) for url in accounts]
    run_limited(accounts, *([copies] if together else [[copy] for copy in copies]))
    assert stored() == {
        folder + name: data
        for name, data in local.files().items()
        for folder in ("one/", "two/", "")
    }


def test_files_that_stay_open_while_they_travel(local):
    data = bytes(range(256)) * 4200  # More than is read or written in one go.
    for number in range(FILES):
        local.put(f"in/{number}", data)
    with AzureStub() as azure:
        azure.fault, azure.calls = slowly, None
        accounts = {"az://lake/": {"endpoint_url": azure.endpoint, "account_key": KEY}}
        up, down = (f"{local.url}in/*", "az://lake/"), ("az://lake/*", f"{local.url}out/")
        run_limited(accounts, [up], [down])
    assert list(local.files().values()) == [data] * 2 * FILES


def test_webhdfs_shares_the_budget(gateways, local):  # noqa: F811
    def answer(path, query, own):
        time.sleep(0.3 if query["op"] == "OPEN" else 0)
        return own(path, query)

    files, copies = {f"/{number}": b"data" for number in range(32)}, []
    for name in "abc":
        gateway = gateways()
        gateway.files, gateway.answer = files, partial(answer, own=gateway.answer)
        copies.append((f"{gateway.url}*", f"{local.url}{name}/"))
    run_limited({}, *[[copy] for copy in copies])
    assert local.files() == {name + path: b"data" for name in "abc" for path in files}
