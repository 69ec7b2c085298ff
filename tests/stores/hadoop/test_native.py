"""Tokens and the client's process, on a real cluster."""

import json
import signal
import subprocess
import sys
from base64 import urlsafe_b64decode, urlsafe_b64encode
from urllib.request import urlopen

import psutil
import pytest

from nbfileops.stores.hadoop.native.tokens import token_file
from tests import ROOT
from tests.rigs.hadoop import USER
from tests.stores.pooled.support import failure, run, told


@pytest.fixture
def place(rigs):
    return rigs("hdfs").place()


def fetch_token(place, renewer="yarn"):
    query = f"op=GETDELEGATIONTOKEN&user.name={USER}&renewer={renewer}"
    with urlopen(f"http://127.0.0.1:{place.rig.cluster.http_port}/webhdfs/v1/?{query}") as reply:
        return json.load(reply)["Token"]["urlString"]


def worker_of(hdfs):
    return psutil.Process(run(hdfs.store.channel()).pid)


def ended(process):
    _, alive = psutil.wait_procs([process], timeout=10)
    return not alive or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("renewer", ["yarn", "long" * 70], ids=["short", "long"])
def test_a_delegation_token_logs_in_as_its_owner(place, client, renewer):
    hdfs = client(place.url, delegation_token=fetch_token(place, renewer))
    run(hdfs.put("f", b"data"))
    assert run(hdfs.get("f")) == b"data"
    assert place.rig.client.get_file_info(f"/{hdfs.folder}f").owner == USER


def test_a_refused_token_does_not_fall_back_to_another_user(place, client):
    fields = bytearray(urlsafe_b64decode(fetch_token(place) + "=="))
    fields[fields[0] + 5] ^= 1  # In its password.
    token = urlsafe_b64encode(fields).decode()
    refusal = failure(client(place.url, delegation_token=token).listing())
    assert (refusal.code, refusal.retryable) == ("login_failed", False)
    assert token not in told(refusal)


@pytest.mark.parametrize("token", ["marker-secret", "é", "AAAA", "a"])
def test_text_that_is_no_token_is_refused(token):
    with pytest.raises(ValueError, match="not a Hadoop token"):
        token_file(token, "namenode:8020")


def test_the_token_file_is_private_and_goes_with_the_process(place, client, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    hdfs = client(place.url, delegation_token=fetch_token(place))
    assert hdfs.names() == []
    [file] = tmp_path.glob("*/tokens")
    assert file.parent.stat().st_mode & 0o777 == 0o700
    worker = worker_of(hdfs)
    run(hdfs.store.close())
    assert ended(worker)
    assert not file.parent.exists()


def test_a_worker_that_died_is_replaced(place, client):
    hdfs = client(place.url)
    channel = run(hdfs.store.channel())
    psutil.Process(channel.pid).kill()
    assert channel.ended.wait(30)  # A call before that gets a retryable failure.
    assert hdfs.names() == []


def test_a_killed_kernel_leaves_no_worker(place):
    script = (
        "import os, signal, sys, psutil, nbfileops\n"
        "nbfileops.browse(sys.argv[1])\n"
        "print(*(child.pid for child in psutil.Process().children()), flush=True)\n"
        "sys.stdin.read()\n"
        "os.kill(os.getpid(), signal.SIGKILL)\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT}
    with subprocess.Popen([sys.executable, "-c", script, place.url], **pipes) as kernel:
        worker = psutil.Process(int(kernel.stdout.readline()))
    assert kernel.returncode == -signal.SIGKILL
    assert ended(worker)
