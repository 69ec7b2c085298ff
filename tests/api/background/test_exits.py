"""An interpreter that exits with work under way ends quietly, and leaves no part file."""

import pytest

from tests.api.background.scripts import LARGE, SHARED_RIGS, prelude, run_script

UNDER_WAY = """
watch = nbfileops.watch(URL, interval=0.01, then=lambda rows: None, quiet=True)
writer = nbfileops.open(URL + "written", "w")
writer.write("x" * LARGE)
job, _ = held_job("large", URL + "copied")
"""


@pytest.fixture(autouse=True)
def large_file(tmp_path):
    (tmp_path / "large").write_bytes(bytes(LARGE))


@pytest.mark.rigs(*SHARED_RIGS)
def test_a_job_a_watch_and_an_open_file(place, tmp_path):
    out, errors = run_script(UNDER_WAY, place, tmp_path)
    assert place.files() == {}
    assert "written was never closed, so it was not written" in errors
    assert (out, len(errors.splitlines()) <= 2) == ("", True), errors


def test_a_kernel_that_is_shut_down(kernel, local):
    kernel.ok(prelude(local) + UNDER_WAY + "nbfileops.panel(URL)")
    assert len(local.files()) == 2
    kernel.manager.shutdown_wait_time = 120
    kernel.manager.shutdown_kernel()
    assert local.files() == {}


def test_many_files_in_flight_and_a_file_that_was_just_dropped(local, tmp_path):
    code = """
        os.mkdir("many")
        for number in range(300):
            os.link("large", f"many/{number}")
        job = nbfileops.copy("many/", URL, background=True)
        while not job.progress.bytes:
            time.sleep(0.001)
        import warnings
        warnings.simplefilter("ignore")
        nbfileops.open(URL + "dropped", "wb").write(bytes(LARGE))
    """
    out, errors = run_script(code, local, tmp_path)
    assert ("cancelled" in out or "done" in out, errors) == (True, "")
    assert {name for name in local.files() if not name.isdecimal()} == set()


def test_a_watch_whose_callback_is_copying(local, tmp_path):
    code = """
        staged = threading.Event()

        async def hold(name, path, call, data):
            result = await call(data)
            if name == "finish":
                staged.set()
                await asyncio.sleep(600)
            return result

        hook = wrapped(hold, types.SimpleNamespace(url=URL))
        hook.__enter__()
        nbfileops.watch("large", settle=0, then=lambda rows: nbfileops.copy(rows, URL), quiet=True)
        assert staged.wait(60)
    """
    assert run_script(code, local, tmp_path) == ("", "")
    assert local.files() == {}


def test_commands_work_in_exit_hooks_and_in_threads_that_outlive_the_main_one(local, tmp_path):
    code = """
        import atexit

        def copy(name):
            nbfileops.copy("large", URL + name, quiet=True)

        copy("first")
        atexit.register(copy, "hook")
        threading.Thread(target=lambda: threading.main_thread().join() or copy("thread")).start()
    """
    assert run_script(code, local, tmp_path) == ("", "")
    assert set(local.files()) == {"first", "hook", "thread"}
