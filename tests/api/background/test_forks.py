"""A forked child works on connections of its own, and leaves the parent's work alone."""

import sqlite3
from contextlib import closing

import pytest

from tests.api.background.scripts import LARGE, SHARED_RIGS, run_script


@pytest.mark.rigs(*SHARED_RIGS)
def test_children_and_parent_both_work(place, tmp_path):
    for number in range(6):
        place.put(f"in/{number}.csv", f"n\n{number}\n".encode())
    (tmp_path / "large").write_bytes(bytes(LARGE))
    code = """
        def number(path):
            return int(nbfileops.read(path, quiet=True, retries=0)["n"][0])

        paths = nbfileops.browse(URL + "in/", quiet=True)["path"].tolist()
        reader = nbfileops.open(paths[3])
        writer = nbfileops.open(URL + "written", "wb")
        writer.write(bytes(LARGE))
        watch = nbfileops.watch(URL + "in/", interval=0.2, settle=0, retries=0, quiet=True)
        job, go_on = held_job("large", URL + "copied")

        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(number, paths).get(30) == list(range(6))

        if not os.fork():  # This child ends through the exit hooks and finalizers.
            assert not nbfileops.jobs()
            assert reader.read() == b"n\\n3\\n"
            job.cancel(), watch.cancel()
            try:
                writer.write(b"from the child")
            except nbfileops.FileOpsError as refusal:
                print("refused" if "fork" in str(refusal) else refusal)
            del job, watch, writer
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0

        writer.close()
        go_on.set()
        assert job.wait(60)["status"].tolist() == ["copied"]
        assert list(map(number, paths)) == list(range(6))
        assert watch.status == "running"
    """
    assert run_script(code, place, tmp_path) == ("refused\n", "")
    outside = {name: len(data) for name, data in place.files().items() if "/" not in name}
    assert outside == {"written": LARGE, "copied": LARGE}


def test_a_child_neither_inherits_a_checkpoints_lock_nor_commits_for_its_parent(local, tmp_path):
    local.fill("a", "b")
    code = """
        def work(path):
            nbfileops.poll(path, checkpoint="c.ckpt", timeout=0, settle=0, quiet=True)
            return nbfileops.commit("c.ckpt")

        rows = nbfileops.poll(URL + "a", checkpoint="c.ckpt", timeout=0, settle=0, quiet=True)
        other = rows.assign(path="/other")
        forked = threading.Event()

        def keep_writing():
            while not forked.is_set():
                nbfileops.commit("c.ckpt", other)

        threading.Thread(target=keep_writing).start()
        pools = [multiprocessing.get_context("fork").Pool(1) for _ in range(5)]
        forked.set()
        print([pool.apply_async(work, [URL + "b"]).get(30) for pool in pools])
        for pool in pools:
            pool.terminate()
    """
    out, errors = run_script(code, local, tmp_path)
    assert (out.splitlines()[-1], errors) == ("[1, 0, 0, 0, 0]", "")
    with closing(sqlite3.connect(tmp_path / "c.ckpt")) as database:
        recorded = {path for (path,) in database.execute("SELECT path FROM files")}
    assert recorded == {"/other", local.url + "b"}


def test_a_child_uses_the_demo_and_leaves_it_running(local, tmp_path):
    code = """
        demo = nbfileops.demo()
        count = len(nbfileops.browse("lake:sales/", quiet=True))
        if not os.fork():
            assert len(nbfileops.browse("lake:sales/", quiet=True, retries=0)) == count
            sys.exit()
        assert os.wait()[1] == 0
        print(len(nbfileops.browse("lake:sales/", quiet=True)) == count, demo.folder.exists())
    """
    assert run_script(code, local, tmp_path) == ("True True\n", "")


@pytest.mark.rigs("pyftpdlib")
def test_a_child_logs_in_with_the_password_that_was_typed_in_its_parent(place, tmp_path):
    place.put("a.csv", b"n\n1\n")
    code = f"""
        from nbfileops.base.prompts import ASKER

        def count(_=None):
            return len(nbfileops.read(URL + "a.csv", quiet=True))

        nbfileops.remove_account("pyftpdlib")
        answers = [{place.rig.settings["password"]!r}]
        ASKER.set(lambda _: answers.pop() if answers else None)
        assert (count(), answers) == (1, [])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map_async(count, [0]).get(60))
    """
    assert run_script(code, place, tmp_path) == ("[1]\n", "")
