"""OpenPGP messages, made and read by the real GnuPG."""

import asyncio
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

import nbfileops
from nbfileops import FileOps
from nbfileops.core.operations import spares
from nbfileops.stores import spool
from tests.rigs.gnupg import PASSPHRASE, GnuPG
from tests.stores.archive.packing import packed_as, refused, zipped
from tests.stores.pooled.support import wait_until
from tests.stores.pooled.test_servers_under_strain import REMOVERS, as_user
from tests.wrapping import once, raising, wrapped

CSV = b"id,name\n1,confidential\n2,b\n"
NOISE = random.Random(1).randbytes(3_000_000)


@pytest.fixture(scope="module")
def gpg():
    started = GnuPG()
    yield started
    started.close()


@pytest.fixture(scope="module")
def keys(gpg):
    pairs = {
        "curve": gpg.new_key("curve"),
        "rsa": gpg.new_key("rsa", ("rsa2048", "rsa2048")),
        "locked": gpg.new_key("locked", passphrase=PASSPHRASE),
        "vendor": gpg.new_key("vendor"),
    }
    return {name: SimpleNamespace(secret=a, public=b) for name, (a, b) in pairs.items()}


@pytest.fixture
def key(keys):
    return {"decrypt_key": keys["curve"].secret}


@pytest.mark.parametrize("kind", ["rsa", "curve"])
def test_messages_of_gnupg_are_read(gpg, keys, local, kind):
    sign = ("--sign", "--local-user", "<vendor@example.invalid>")
    forms = {
        "binary.csv.pgp": ("-z", "0"),
        "armored.csv.asc": ("--armor",),
        "zip.csv.gpg": ("--compress-algo", "zip"),
        "zlib.csv.PGP": ("--compress-algo", "zlib"),
        "bzip2.csv.pgp": ("--compress-algo", "bzip2"),
        "signed.csv.pgp": sign,
        "signed-armored.csv.asc": (*sign, "--armor"),
        "hidden.csv.pgp": ("--throw-keyids",),
        "shared.csv.pgp": ("--recipient", "<vendor@example.invalid>"),
        "old-cipher.csv.pgp": ("--cipher-algo", "CAST5"),
        "eyes-only.csv.pgp": ("--for-your-eyes-only",),
        "unmarked.csv": (),
    }
    for name, options in forms.items():
        local.put(f"in/{name}", gpg.encrypt(CSV, kind, *options))
    armor = gpg.encrypt(CSV, kind, "--armor")
    local.put("in/windows.csv.asc", b"\xef\xbb\xbf" + armor.replace(b"\n", b"\r\n"))
    local.put("in/plain.csv", CSV)
    secret = keys[kind].secret
    assert list(nbfileops.read(f"{local.url}in/", decrypt_key=secret)["id"]) == [1, 2] * 14
    nbfileops.copy(f"{local.url}in/", f"{local.url}out/", decrypt_key=secret)
    copies = {name[4:]: data for name, data in local.files().items() if name.startswith("out/")}
    assert copies == {f"{name.partition('.')[0]}.csv": CSV for name in [*forms, "windows", "plain"]}


@pytest.mark.parametrize("kind", ["rsa", "curve"])
def test_gnupg_reads_ours(gpg, keys, local, s3, kind):
    files = {"a.csv": CSV, "deep/noise": NOISE, "empty": b"", "b.pgp": b"x"}
    for name, data in files.items():
        local.put(name, data)
    rows = nbfileops.move(local.url, s3.url, encrypt_to=keys[kind].public)
    assert set(rows["status"]) <= {"moved", "created"}
    assert {name: gpg.run("-d", data=data) for name, data in s3.files().items()} == {
        f"{name}.pgp": data for name, data in files.items()
    }
    assert local.files() == {}


def test_every_store(gpg, keys, key, place):
    url = place.put("in/a.csv.pgp", gpg.encrypt(CSV, "curve"))
    assert list(nbfileops.read(url, **key)["id"]) == [1, 2]
    assert nbfileops.open(url, "r", **key).read() == CSV.decode()
    nbfileops.move(url, f"{place.url}out/", **key)
    assert place.files() == {"out/a.csv": CSV}
    nbfileops.move(f"{place.url}out/a.csv", place.url, encrypt_to=keys["curve"].public)
    assert {name: gpg.run("-d", data=data) for name, data in place.files().items()} == {
        "a.csv.pgp": CSV
    }


def test_the_magics_with_a_passphrase(gpg, keys, shell, local, monkeypatch):
    monkeypatch.setenv("FEED_PASSPHRASE", PASSPHRASE)
    url = local.put("d.zip.pgp", gpg.encrypt(zipped({"a.csv": CSV}), "locked"))
    options = f"--decrypt-key {keys['locked'].secret} --passphrase-env FEED_PASSPHRASE"
    assert list(shell.run(f"%fbrowse {url}/ {options}")["name"]) == ["a.csv"]
    assert len(shell.run(f"%fread {url} {options}")) == 2
    shell.run(f"%fop copy {url} {local.url}out/ {options} --encrypt-to {keys['vendor'].public}")
    again = local.files()["out/d.zip.pgp"]
    assert nbfileops.open(local.url + "out/d.zip.pgp/a.csv", decrypt_key=keys["vendor"].secret)
    assert gpg.run("-d", data=again).startswith(b"PK")


def test_a_passphrase_is_asked_for_once(gpg, keys, kernel, local):
    url = local.put("a.csv.pgp", gpg.encrypt(CSV, "locked"))
    line = f"print(len(nbfileops.read({url!r}, decrypt_key={keys['locked'].secret!r})))"
    kernel.ok("import nbfileops")
    assert "--passphrase-env" in kernel.run(line).error
    assert "is wrong" in kernel.run(line, ["a guess"]).error
    assert PASSPHRASE not in str(asked := kernel.run(line, [PASSPHRASE]))
    assert not asked.error
    kernel.ok(line)


def test_a_wrong_key_or_passphrase_changes_nothing(gpg, keys, key, local, s3, monkeypatch):
    url = local.put("a.csv.pgp", gpg.encrypt(CSV, "locked"))
    monkeypatch.setenv("WRONG", "wrong passphrase")
    locked = keys["locked"].secret
    for options, code, words in [
        (key, "decryption_failed", "does not hold"),
        ({"decrypt_key": locked, "passphrase_env": "WRONG"}, "decryption_failed", "is wrong"),
        ({"decrypt_key": locked, "passphrase_env": "UNSET"}, "bad_option", "is not set"),
        ({"decrypt_key": keys["locked"].public}, "decryption_failed", "holds a public key"),
        ({"passphrase_env": "WRONG"}, "bad_option", "goes with an OpenPGP key"),
    ]:
        for command in (
            nbfileops.read,
            nbfileops.open,
            lambda u, **o: nbfileops.move(u, s3.url, **o),
        ):
            with refused(code, words):
                command(url, **options)
    assert (list(local.files()), s3.files()) == (["a.csv.pgp"], {})


def test_without_a_key(gpg, local):
    message = gpg.encrypt(CSV, "curve")
    for location in (local.put("a.csv.pgp", message), local.put("b.csv", message)):
        with refused("decryption_failed", "--decrypt-key"):
            nbfileops.read(location)
    with refused("decryption_failed", "--decrypt-key"):
        nbfileops.browse(local.put("d.zip.gpg", message) + "/")
    assert nbfileops.read(f"{local.url}a.csv.pgp", parser="bytes")["content"][0] == message
    assert len(nbfileops.read(local.put("grid.asc", CSV), parser="csv")) == 2
    nbfileops.copy(f"{local.url}a.csv.pgp", f"{local.url}out/")
    assert local.files()["out/a.csv.pgp"] == message


def test_nothing_comes_of_a_message_that_fails_its_check(gpg, key, local, s3):
    good = gpg.encrypt(NOISE, "curve", "-z", "0")
    flipped = good[:2_000_000] + bytes([good[2_000_000] ^ 1]) + good[2_000_001:]
    for message, words in [
        (flipped, "cut short or damaged"),
        (good[:-1], "cut short or damaged"),
        (good[:1_000_000], "cut short or damaged"),
        (good + gpg.run("--store", data=b"forged"), "cut short or damaged"),
        (gpg.encrypt(CSV, "curve", "--rfc2440", "--cipher-algo", "3DES"), "no integrity check"),
        (gpg.run("--sign", "-u", "<vendor@example.invalid>", data=CSV), "not encrypted"),
        (gpg.run("--symmetric", data=CSV, passphrase="shared"), "a passphrase alone"),
        (CSV, "no OpenPGP message"),
        (b"", "no OpenPGP message"),
    ]:
        url = local.put("a.csv.pgp", message)
        for command in (
            nbfileops.read,
            nbfileops.open,
            lambda u, **o: nbfileops.move(u, s3.url, **o),
        ):
            with refused("decryption_failed", words):
                command(url, **key)
        assert (local.files(), s3.files()) == ({"a.csv.pgp": message}, {})


def test_a_message_that_unpacks_past_the_limit(gpg, key, local, s3):
    url = local.put("a.csv.pgp", gpg.encrypt(b"0\n" * 5_000_000, "curve"))
    FileOps.instance().max_read_bytes = 1_000_000
    for command in (nbfileops.read, nbfileops.open, lambda u, **o: nbfileops.copy(u, s3.url, **o)):
        with refused("too_large", "max_read_bytes"):
            command(url, **key)
    assert s3.files() == {}


@pytest.mark.parametrize("name", ["d.zip", "d.tar.gz"])
def test_an_archive_inside_a_message_and_a_message_inside_it(gpg, key, local, s3, name):
    members = {"a.csv": CSV, "b.csv.pgp": gpg.encrypt(CSV, "curve"), "noise": NOISE}
    url = s3.put(f"{name}.pgp", gpg.encrypt(packed_as(name, members), "curve"))
    assert len(nbfileops.read(f"{s3.url}*{name[1:]}.pgp/*.csv*", **key)) == 4
    rows = nbfileops.browse(f"{url}/", **key)
    nbfileops.copy(rows, local.url, **key)
    assert local.files() == {"a.csv": CSV, "b.csv": CSV, "noise": NOISE}


def test_no_plain_text_rests_on_the_disk(gpg, key, s3, monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 1)
    text = CSV * 20_000
    s3.put("d.tar.gz.pgp", gpg.encrypt(packed_as("d.tar.gz", {"a.csv": text}), "curve"))
    s3.put("a.csv.pgp", gpg.encrypt(text, "curve"))
    with (
        nbfileops.open(f"{s3.url}a.csv.pgp", **key) as whole,
        nbfileops.open(f"{s3.url}d.tar.gz.pgp/a.csv", **key) as member,
    ):
        links = [link for link in Path("/proc/self/fd").iterdir() if link.is_file()]
        nameless = [one.read_bytes() for one in links if one.stat().st_nlink == 0]
        assert sum(len(data) > len(text) for data in nameless) >= 2
        assert not any(b"confidential" in data for data in nameless)
        assert whole.read() == member.read() == text


@pytest.mark.slow
def test_a_large_file_does_not_need_its_size_in_memory(keys, key, local, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 1 << 20)
    size = 90 << 20
    with open(tmp_path / "big", "wb") as file:
        file.truncate(size)
    tracemalloc.start()
    try:
        nbfileops.move(tmp_path / "big", local.url, encrypt_to=keys["curve"].public)
        with nbfileops.open(f"{local.url}big.pgp", **key) as file:
            assert file.seek(0, os.SEEK_END) == size
        nbfileops.move(f"{local.url}big.pgp", f"{tmp_path}/", **key)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (tmp_path / "big").stat().st_size == size
    (tmp_path / "big").unlink()
    assert peak < size / 3


def test_names_of_targets(gpg, keys, key, local):
    plain, message = local.put("a.csv", CSV), local.put("a.csv.gpg", gpg.encrypt(CSV, "curve"))
    public, out = {"encrypt_to": keys["curve"].public}, f"{local.url}out/"
    for source, target, options, expected in [
        (message, "", key, "a.csv"),
        (message, "b.txt", key, "b.txt"),
        (message, "", key | {"name": "{stem}-1{ext}"}, "a-1.csv"),
        (message, "", key | public, "a.csv.pgp"),
        (plain, "", public, "a.csv.pgp"),
        (plain, "b.csv", public, "b.csv.pgp"),
        (plain, "b.csv.gpg", public, "b.csv.gpg"),
        (plain, "", public | {"name": "x/{name}"}, "x/a.csv.pgp"),
    ]:
        plan = nbfileops.copy(source, out + target, dry_run=True, **options)
        assert list(plan["target"]) == [out + expected]
        options.pop("name", None)
        assert list(nbfileops.copy(plan, dry_run=True, **options)["target"]) == [out + expected]
    with refused("collision"):
        nbfileops.copy([plain, message], out, **key)


def test_markers_are_not_encrypted(keys, local, s3):
    local.put("a.csv.done", b"1 row")
    options = {"encrypt_to": keys["curve"].public, "done_file": "{name}.done"}
    nbfileops.move(local.put("a.csv", CSV), s3.url, **options)
    assert s3.files()["a.csv.pgp.done"] == b"1 row"


def test_running_it_again(gpg, keys, key, local, s3):
    url = local.put("a.csv.pgp", gpg.encrypt(CSV, "curve"))
    nbfileops.copy(url, s3.url, **key)
    for choice in ("update", "keep-both"):
        assert list(nbfileops.copy(url, s3.url, if_exists=choice, **key)["status"]) == ["skipped"]
    local.put("a.csv.pgp", gpg.encrypt(CSV + b"3,c\n", "curve"))
    nbfileops.move(url, s3.url, if_exists="keep-both", **key)
    assert s3.files() == {"a.csv": CSV, "a-2.csv": CSV + b"3,c\n"}
    public = keys["curve"].public
    nbfileops.copy(f"{s3.url}a.csv", local.url, encrypt_to=public)
    nbfileops.move(f"{s3.url}a.csv", local.url, encrypt_to=public, if_exists="update")
    assert gpg.run("-d", data=local.files()["a.csv.pgp"]) == CSV
    with refused("bad_option", "keep-both"):
        nbfileops.copy(url, s3.url, encrypt_to=public, if_exists="keep-both")


@pytest.mark.parametrize("call", ["chunk", "write", "commit"])
@pytest.mark.parametrize("encrypts", [True, False])
def test_a_cut_connection_or_a_lost_reply(gpg, keys, key, local, s3, call, encrypts):
    url = local.put("a", NOISE if encrypts else gpg.encrypt(NOISE, "curve"))
    options = {"encrypt_to": keys["curve"].public} if encrypts else key
    with wrapped(once(call, raising("connection_failed", True), after=True), local, s3):
        assert list(nbfileops.move(url, s3.url, **options)["status"]) == ["moved"]
    [data] = s3.files().values()
    assert (gpg.run("-d", data=data) if encrypts else data) == NOISE


def test_keys_as_users_save_them(gpg, keys, local, tmp_path):
    url, file = local.put("a.csv.pgp", gpg.encrypt(CSV, "curve")), tmp_path / "key"
    armor, user = Path(keys["curve"].secret).read_text(), "<curve@example.invalid>"
    for content in [
        gpg.run("--export-secret-keys", user),
        gpg.run("--export-secret-subkeys", user),
        armor.replace("\n", "\r\n").encode("utf-16"),
        armor.encode("utf-8-sig"),
        Path(keys["rsa"].secret).read_bytes() + armor.encode(),
    ]:
        file.write_bytes(content)
        assert nbfileops.open(url, decrypt_key=file).read() == CSV
    file.write_text(armor[:300])
    with refused("decryption_failed", "holds no secret key"):
        nbfileops.open(url, decrypt_key=file)


def test_old_keys(gpg, local):
    then = ("--faked-system-time", "20200101T000000!")
    secret, public = gpg.new_key("old", ("dsa1024", "elg1024"), "", "1y", *then)
    url = local.put("a.csv.pgp", gpg.encrypt(CSV, "old", *then))
    assert nbfileops.open(url, decrypt_key=secret).read() == CSV
    with refused("bad_option", "has expired"):
        nbfileops.copy(url, f"{local.url}out/", encrypt_to=public)
    with refused("bad_option", "holds no OpenPGP key"):
        nbfileops.copy(url, f"{local.url}out/", encrypt_to=url)


def test_a_killed_process_leaves_no_key_and_no_agent(gpg, key, local):
    url = local.put("a.csv.pgp", gpg.encrypt(CSV, "curve"))
    script = f"import nbfileops; nbfileops.open({url!r}, **{key!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.readline()
        [guard] = psutil.Process(child.pid).children()
        home = Path(guard.cmdline()[-1])
        asked = ["gpg-connect-agent", "--homedir", home, "--no-autostart", "GETINFO pid", "/bye"]
        agent = psutil.Process(int(subprocess.check_output(asked).split()[1]))
        child.kill()
    while home.exists() or (agent.is_running() and agent.status() != psutil.STATUS_ZOMBIE):
        time.sleep(0.01)
    assert not list(Path.home().glob(".gnupg"))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet.gpg", "t.xlsx", "t.csv.zip", "t.jsonl.gz"])
def test_a_frame_is_written_encrypted(gpg, keys, key, shell, s3, local, name):
    frame = pd.DataFrame({"id": [1, 2], "day": ["a", "b"]})
    line = f"%fwrite $frame {s3.url}{name} --encrypt-to {keys['curve'].public}"
    rows = shell.run(line, frame=frame)
    plain = name.removesuffix(".gpg")
    assert list(s3.files()) == list(rows["name"]) == [name if name != plain else f"{name}.pgp"]
    by_gnupg = local.put(plain, gpg.run("-d", data=s3.files()[rows["name"][0]]))
    for read in (nbfileops.read(rows, **key), nbfileops.read(by_gnupg)):
        assert read.to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("given", ["folder", "paths"])
def test_an_empty_success_marker_stays_plain(keys, local, given):
    files = {"a": CSV, "_SUCCESS": b"", "inner/_SUCCESS": CSV}
    paths = [local.put(f"in/{name}", data) for name, data in files.items()]
    rows = pd.DataFrame({"path": paths, "relative_path": list(files)})
    source = local.url + "in/" if given == "folder" else rows
    nbfileops.move(source, local.url + "out/", encrypt_to=keys["curve"].public)
    assert set(local.files()) == {"out/a.pgp", "out/_SUCCESS", "out/inner/_SUCCESS.pgp"}
    assert local.files()["out/_SUCCESS"] == b""


def test_partitions_are_written_encrypted(keys, key, local):
    frame = pd.DataFrame({"id": [1, 2], "day": ["a", "b"]})
    options = {"encrypt_to": keys["curve"].public, "partition_by": "day", "done_file": "_SUCCESS"}
    for _ in range(2):
        nbfileops.write(frame, local.url, overwrite=True, **options)
    assert local.files()["_SUCCESS"] == b""
    assert sum(name.endswith(".parquet.pgp") for name in local.files()) == 2
    read = nbfileops.read(local.url, recursive=True, partitions=True, **key)
    assert read.to_dict("list") == frame.to_dict("list")
    with refused("bad_option", "--encrypt-to"):
        nbfileops.write(frame, f"{local.url}t.csv.pgp")
    with refused("read_only"):
        nbfileops.write(frame, local.put("d.zip", zipped({})) + "/t.csv")


@pytest.mark.rigs(*REMOVERS)
def test_a_wrong_key_does_not_lose_a_file_that_is_handed_out_once(gpg, key, place, capsys):
    place.put("a.csv.pgp", message := gpg.encrypt(CSV, "vendor"))
    with refused("decryption_failed"):
        nbfileops.read(as_user(place, REMOVERS[place.rig.name]) + "a.csv.pgp", **key)
    saved = Path(re.search(r"kept in (.*\.saved)", capsys.readouterr().out)[1])
    assert (place.files(), saved.read_bytes()) == ({}, message)
    saved.unlink()


@pytest.mark.rigs("pyftpdlib")
def test_no_plain_member_rests_on_the_way_to_encryption(
    gpg, keys, place, local, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spares, "IN_MEMORY", 1000)
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    text, staged, append = CSV * 10_000, [], spool.Scratch.append

    def noting(self, data, url):
        staged.append(data)
        return append(self, data, url)

    def look_and_fail():
        staged.extend(file.read_bytes() for file in tmp_path.glob("*.saved"))
        raising("connection_failed", True)()

    monkeypatch.setattr(spool.Scratch, "append", noting)
    place.put("d.tar.gz", packed_as("d.tar.gz", {"a": text}))
    with wrapped(once("commit", look_and_fail), local):
        nbfileops.copy(place.url + "d.tar.gz/a", local.url, encrypt_to=keys["curve"].public)
    assert gpg.run("-d", data=local.files()["a.pgp"]) == text
    assert staged
    assert not any(b"confidential" in data for data in staged)


@pytest.mark.rigs(*REMOVERS)
def test_an_only_copy_can_be_recovered_without_a_secret_key(
    keys, place, local, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spares, "IN_MEMORY", 1000)
    place.put("a", NOISE)
    source, seen = as_user(place, REMOVERS[place.rig.name]) + "a", []

    def look_and_fail():
        seen.extend(tmp_path.glob("*.saved"))  # What a kill would leave.
        raising("access_denied")()

    with wrapped(once("commit", look_and_fail), local), refused("access_denied"):
        nbfileops.copy(source, local.url, encrypt_to=keys["curve"].public)
    assert [file.read_bytes() == NOISE for file in seen] == [True]


@pytest.mark.slow
def test_on_dask(gpg, keys, key, s3):
    from distributed import Client

    s3.put("in/d.zip.pgp", gpg.encrypt(zipped({"a.csv": CSV, "b.csv": b"1"}), "curve"))
    options = {"encrypt_to": keys["rsa"].public, "send_secrets": True, **key}
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        nbfileops.copy(f"{s3.url}in/d.zip.pgp/", f"{s3.url}out/", on=client, **options)
    assert gpg.run("-d", data=s3.files()["out/a.csv.pgp"]) == CSV


def test_an_interrupt_ends_gpg_and_publishes_nothing(gpg, key, local, s3):
    url, reached = local.put("a.pgp", gpg.encrypt(NOISE * 4, "curve", "-z", "0")), threading.Event()

    async def stall(name, path, call, data):
        if name == "write":
            reached.set()
            await asyncio.Event().wait()
        return await call(data)

    with wrapped(stall, s3):
        job = nbfileops.move(url, s3.url, background=True, **key)
        assert reached.wait(60)
        job.cancel()
        wait_until(lambda: job.status == "cancelled")
    wait_until(lambda: "gpg" not in [child.name() for child in psutil.Process().children()])
    assert (list(local.files()), s3.files()) == (["a.pgp"], {})


def test_a_debug_log_holds_no_secret(gpg, local, caplog, monkeypatch):
    secret, _ = gpg.new_key("logged", passphrase=PASSPHRASE)
    url = local.put("a.csv.pgp", gpg.encrypt(CSV, "logged"))
    monkeypatch.setenv("PHRASE", PASSPHRASE)
    with caplog.at_level("DEBUG"):
        nbfileops.read(url, decrypt_key=secret, passphrase_env="PHRASE")
    assert "DECRYPTION_OKAY" in caplog.text
    for hidden in (Path(secret).read_text().splitlines()[2], "correct h", "confidential"):
        assert hidden not in caplog.text


@pytest.mark.rigs("openssh")
@pytest.mark.parametrize("source", ["a.csv.pgp", "d.zip.pgp/a.csv"])
def test_a_direct_upload_stages_no_plain_text(gpg, key, local, place, monkeypatch, source):
    staged, make = [], tempfile.SpooledTemporaryFile

    class Watched(make):
        def write(self, data):
            staged.append(bytes(data))
            return super().write(data)

    local.put("a.csv.pgp", gpg.encrypt(CSV, "curve"))
    local.put("d.zip.pgp", gpg.encrypt(zipped({"a.csv": CSV}), "curve"))
    nbfileops.add_account("bank", place.url, **place.rig.settings, upload="direct")
    monkeypatch.setattr(tempfile, "SpooledTemporaryFile", Watched)
    nbfileops.copy(local.url + source, "bank:", **key)
    assert place.files() == {"a.csv": CSV}
    assert staged
    assert b"confidential" not in b"".join(staged)


def test_a_plan_is_not_run_without_its_keys(gpg, keys, key, local, s3):
    public = {"encrypt_to": keys["rsa"].public}
    plain, message = local.put("a.csv", CSV), local.put("b.csv.gpg", gpg.encrypt(CSV, "curve"))
    for source, planned, given, lacking in [
        (plain, public, {}, "--encrypt-to"),
        (message, key, {}, "--decrypt-key"),
        (message, key | public, key, "--encrypt-to"),
    ]:
        plan = nbfileops.copy(source, s3.url, dry_run=True, **planned)
        with refused("bad_option", f"Give {lacking} again"):
            nbfileops.copy(plan, **given)
        assert not any(s3.url + name in set(plan["target"]) for name in s3.files())
        nbfileops.copy(plan, **planned)
    nbfileops.copy(nbfileops.copy(message, s3.url, dry_run=True))
    assert sorted(s3.files()) == ["a.csv.pgp", "b.csv", "b.csv.gpg", "b.csv.pgp"]
