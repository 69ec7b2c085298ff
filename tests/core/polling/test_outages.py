"""Servers that refuse, go away or never answer."""

import asyncio
import threading
import time

import pytest

import nbfileops
from nbfileops import FileOpsError, poll
from nbfileops.base.prompts import ASKER
from tests.core.polling.helpers import QUICK, before_each_look, changes, look, names, until
from tests.rigs.ftp import PASSWORD
from tests.wrapping import wrapped


@pytest.fixture
def ftp(rigs):
    place = rigs("pyftpdlib").place()
    place.server = place.rig.processes[0]
    yield place
    if place.server.process.poll() is not None:
        place.server.start()


def test_a_passing_outage_is_shown_and_changes_nothing(ftp):
    ftp.put("a")
    watch = nbfileops.watch(ftp.url, events="new,deleted", retries=1000, **QUICK)
    until(lambda: len(watch.frame))
    ftp.server.stop()
    until(lambda: "Trying again" in watch.summary)
    ftp.put("b")
    ftp.server.start()
    until(lambda: len(watch.frame) > 1)
    assert changes(watch.frame) == [("a", "new"), ("b", "new")]
    assert (watch.status, "Trying again" in watch.summary) == ("running", False)


@pytest.mark.serial
def test_a_timeout_during_an_outage_names_the_fault(ftp, capsys, monkeypatch):
    before_each_look(monkeypatch, None, ftp.server.stop)
    assert look(ftp.url, timeout=1, retries=1000).empty
    assert "more files may be there. Trying again: " in capsys.readouterr().out
    with pytest.raises(TimeoutError, match=r"no listing in time\. Trying again: "):
        look(ftp.url, timeout=0.1, retries=1000)


def test_a_lasting_outage_ends_as_on_error_says(ftp, local, capsys):
    ftp.put("a"), local.put("here")
    options = {"events": "new,deleted", "retries": 1, **QUICK}
    stopping, reporting, discarding = (
        nbfileops.watch(ftp.url, on_error=choice, label=choice, **options)
        for choice in ("stop", "report", "discard")
    )
    until(lambda: len(stopping.frame) and len(reporting.frame) and len(discarding.frame))
    ftp.server.stop()
    with pytest.raises(ConnectionError) as caught:
        stopping.wait(60)
    assert (stopping.status, names(caught.value.result)) == ("failed", ["a"])
    assert "The watch of stop failed. connection_failed" in capsys.readouterr().err

    with pytest.raises(ConnectionError):
        poll(ftp.url, **options)
    assert poll(ftp.url, on_error="report", **options)["error"].tolist() == ["connection_failed"]
    assert names(poll(ftp.url, local.url, on_error="discard", **options)) == ["here"]
    assert "Dropped 1 failed row" in capsys.readouterr().out

    until(lambda: len(reporting.frame) > 1 and "1 failed row" in discarding.summary)
    ftp.put("b")
    ftp.server.start()
    until(lambda: "b" in names(reporting.frame) and "b" in names(discarding.frame))
    assert reporting.frame["status"].tolist() == ["new", "failed", "new"]
    assert names(discarding.frame) == ["a", "b"]


@pytest.mark.parametrize("background", [False, True])
def test_a_refused_login_or_missing_bucket_is_an_error_at_once(ftp, s3, background, monkeypatch):
    monkeypatch.setattr("nbfileops.api.background.watch.LOGIN_WAIT", 60)
    nbfileops.add_account("pyftpdlib", ftp.rig.url, password="wrong-dummy-password")
    nbfileops.add_account("absent", "s3://absent", **s3.rig.settings)
    before = len(nbfileops.jobs())
    for location, code in ((ftp.url, "login_failed"), ("s3://absent/in/", "bucket_not_found")):
        with pytest.raises(FileOpsError) as caught:
            poll(location, timeout=-1, background=background)
        assert caught.value.code == code
        result = poll(location, timeout=-1, follow=True, on_error="report")
        assert result["error"].tolist() == [code]
    assert len(nbfileops.jobs()) == before


@pytest.mark.parametrize(("background", "user"), [(False, "slow-one"), (True, "slow-two")])
@pytest.mark.serial
def test_a_password_is_asked_for_in_the_foreground_and_off_the_clock(ftp, background, user):
    ftp.put("a")
    asked = []

    def answer_slowly(question):
        asked.append(threading.current_thread())
        time.sleep(2)
        return PASSWORD

    token = ASKER.set(answer_slowly)
    try:
        result = look(ftp.url.replace("tester", user), timeout=0.3, background=background)
    finally:
        ASKER.reset(token)
    assert names(result.wait(60) if background else result) == ["a"]
    assert asked == [threading.current_thread()]


@pytest.mark.parametrize("scheme", ["s3", "sftp", "ftp"])
@pytest.mark.serial
def test_a_silent_server_cannot_hold_a_poll(silent_port, scheme):
    url, settings = f"{scheme}://user@127.0.0.1:{silent_port}/in/", {"password": "dummy-password"}
    if scheme == "s3":
        url, endpoint = "s3://silent/in/", f"http://127.0.0.1:{silent_port}"
        settings = {"endpoint_url": endpoint, "key": "dummy-key", "secret": "dummy-secret"}
    nbfileops.add_account("silent", url, **settings)
    started = time.monotonic()
    with pytest.raises(TimeoutError, match="gave no listing in time"):
        look(url, timeout=0.1)
    assert time.monotonic() - started < 15  # Half of what one network call may take.


@pytest.mark.serial
def test_a_silent_server_does_not_hide_the_files_of_another(silent_port, local):
    local.put("a")
    url = f"ftp://anonymous@127.0.0.1:{silent_port}/"
    frame = look(url, local.url, timeout=0.1, on_error="report")
    assert dict(zip(frame["path"], frame["error"].fillna(""), strict=True)) == {
        local.url + "a": "",
        url: "timeout",
    }


@pytest.mark.serial
def test_a_look_goes_on_past_the_timeout_while_data_arrives(local, monkeypatch):
    from nbfileops.stores.local.listing import FolderScan

    fill = FolderScan.fill
    local.fill(*(f"{number}/a" for number in range(20)))
    monkeypatch.setattr("nbfileops.stores.local.listing.PAGE", 1)
    monkeypatch.setattr(FolderScan, "fill", lambda scan: time.sleep(0.1) or fill(scan))
    assert len(look(local.url, recursive=True, timeout=0.01)) == 20


@pytest.mark.serial
def test_a_server_that_is_always_slow_gets_its_last_look(local, monkeypatch):
    async def slowly(name, path, call, data):
        await asyncio.sleep(1.6)
        return await call(data)

    before_each_look(monkeypatch, None, lambda: local.put("late"))
    with wrapped(slowly, local):
        assert names(look(local.url, timeout=3, interval=60)) == ["late"]
