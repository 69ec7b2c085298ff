import threading

import pytest
from IPython.core.formatters import HTMLFormatter

import nbfileops
from nbfileops import watch
from nbfileops.api.background.watch import watch_unseen
from tests.core.polling.helpers import QUICK, follow, look, names, until
from tests.core.polling.memory import memory_at_looks


def test_a_watch_runs_until_it_is_stopped(local):
    local.put("old")
    running = nbfileops.poll(local.url, background=True, from_now=True, label="<inbox>", **QUICK)
    local.put("new")
    until(lambda: len(running.frame))
    assert nbfileops.jobs()[-1] is running
    assert "watch  <inbox>  running  1 file in" in repr(nbfileops.jobs())
    assert "&lt;inbox&gt;" in HTMLFormatter()(nbfileops.jobs())
    with pytest.raises(TimeoutError, match="still running"):
        running.wait(0.01)
    running.stop()
    assert (running.status, running.error, names(running.wait())) == ("stopped", None, ["new"])


def test_a_watch_finishes_at_its_timeout_and_prints_plain_lines(local, capsys):
    local.put("a\x1b[2J")
    ended = watch(local.url, timeout=0, settle=0)
    assert (len(ended.wait()), ended.status) == (1, "finished")
    printed = capsys.readouterr().out
    assert "a\\x1b[2J" in printed
    assert "finished: 1 file in 1 look." in printed


def test_a_foreground_callback_runs_on_the_callers_thread(local):
    local.put("a")
    threads = []
    look(local.url, then=lambda batch: threads.append(threading.current_thread()))
    assert threads == [threading.current_thread()]


def test_a_callback_can_read_and_move_its_batch(local, monkeypatch):
    totals = []

    def process(batch):
        totals.append(nbfileops.read(batch)["amount"].sum())
        nbfileops.move(batch, local.url + "done/")

    steps = [lambda n=n: local.put(f"{n}.csv", f"amount\n{n}\n".encode()) for n in (1, 2)]
    follow(monkeypatch, local.url, *steps, then=process)
    assert (totals, set(local.files())) == ([1, 2], {"done/1.csv", "done/2.csv"})


def test_a_watchs_callback_has_its_own_last_result_and_prints_nothing(local, capsys):
    local.fill("a.txt", "sub/")
    mine, theirs = nbfileops.browse(local.url), []

    def process(batch):
        nbfileops.read(local.url, on_error="report")  # With a notice about the folder.
        theirs.extend(nbfileops.last_result()["status"])
        nbfileops.move(batch, local.url + "done/")

    ended = watch_unseen(local.url, timeout=0, settle=0, then=process)
    assert (names(ended.wait(60)), theirs) == (["a.txt"], ["read"])
    assert nbfileops.last_result() is mine
    assert tuple(capsys.readouterr()) == ("", "")


def test_an_error_in_a_callback_keeps_its_own_rows(local):
    local.fill("a", "done/a")
    with pytest.raises(FileExistsError) as caught:
        look(local.url, then=lambda batch: nbfileops.move(batch, local.url + "done/"))
    assert caught.value.result["error"].tolist() == ["target_exists"]


def test_a_failing_callback_fails_the_watch_aloud(local, capsys):
    failing = watch(local.url, then=lambda batch: 1 / 0, **QUICK)
    local.put("a")
    with pytest.raises(ZeroDivisionError):
        failing.wait(60)
    assert failing.status == "failed"
    assert failing.frame.empty
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_failed_batch_is_reported_and_tried_again(local, monkeypatch):
    local.put("a")
    divisors = [1, 0, 0]
    frame = follow(
        monkeypatch, local.url, None, None, on_error="report", then=lambda _: 1 / divisors.pop()
    )
    assert frame["status"].tolist() == ["failed", "new"]
    assert frame["error"][0] == "callback_failed"


def test_stopping_lets_the_running_callback_finish_and_records_it(local, checkpoint):
    entered, may_return = threading.Event(), threading.Event()
    local.put("a")
    busy = watch(
        local.url, checkpoint=checkpoint, then=lambda _: entered.set() or may_return.wait(), **QUICK
    )
    assert entered.wait(60)
    busy.cancel()
    assert busy.status == "running"
    may_return.set()
    assert names(busy.wait(60)) == ["a"]
    assert look(local.url, checkpoint=checkpoint).empty


def test_a_callback_can_stop_its_own_watch(local):
    once = watch(local.url, then=lambda batch: once.stop(), **QUICK)
    local.put("a")
    assert (names(once.wait(60)), once.status) == (["a"], "stopped")


def test_the_same_watch_replaces_its_twin_and_no_other(local, capsys):
    first = watch(local.url, **QUICK)
    others = [watch(local.url + "*.csv", **QUICK), watch(local.url, then=print, **QUICK)]
    others += [watch(local.url, label="mine", **QUICK), watch_unseen(local.url, **QUICK)]
    assert first.status == "running"
    others.append(watch(local.url, interval=5, quiet=True))
    assert (first.status, {each.status for each in others}) == ("stopped", {"running"})
    assert capsys.readouterr().out.count("Stopped the earlier watch") == 1


def test_a_watch_that_replaces_its_twin_misses_nothing_since_the_first_start(local):
    local.put("old")
    options = {**QUICK, "from_now": True}
    watch(local.url, **options | {"interval": 3600})
    local.put("between two looks")
    watch(local.url, **options | {"interval": 3600, "settle": 3600})
    last = watch(local.url, **options | {"timeout": 0})
    assert names(last.wait(60)) == ["between two looks"]


@pytest.mark.serial
def test_an_unseen_watch_says_nothing(local, capsys):
    before = nbfileops.last_result()
    unseen = watch_unseen(local.url + "missing/", timeout=0.2, interval=0.05)
    until(lambda: unseen.status == "failed")
    assert unseen.error.code == "folder_not_found"
    assert capsys.readouterr() == ("", "")
    assert nbfileops.last_result() is before


def test_unloading_the_extension_stops_watches(shell, local):
    shell.run(f"running = %fpoll {local.url} --background --timeout -1")
    shell.run("%reload_ext nbfileops")
    until(lambda: shell.user_ns["running"].status == "stopped")


def test_the_history_is_bounded(local):
    nbfileops.FileOps.instance().max_watch_rows = 3
    local.fill(*"abcde")
    bounded = watch(local.url, limit=2, **QUICK)
    until(lambda: bounded.dropped == 2)
    assert names(bounded.frame) == ["c", "d", "e"]
    assert "lacks the oldest 2 rows" in bounded.summary


def test_memory_is_flat(local, checkpoint):
    nbfileops.FileOps.instance().max_watch_rows = 100
    local.fill(*map(str, range(20)))
    early, late = memory_at_looks(local.url, (64, 256), checkpoint=checkpoint, every_time=True)
    assert late["Python blocks"] - early["Python blocks"] < 1000  # Caches still fill.
    assert late["Arrow bytes"] - early["Arrow bytes"] < 300_000


def test_a_recorded_row_is_not_dropped_before_it_was_read(local, checkpoint):
    nbfileops.FileOps.instance().max_watch_rows = 2
    local.fill(*"abcde")
    bounded = watch(local.url, checkpoint=checkpoint, auto_commit=True, **QUICK)
    until(lambda: "5 files" in bounded.summary)
    assert names(bounded.frame) == list("abcde")
    local.put("f")
    until(lambda: bounded.dropped == 4)
