"""Whole jobs on servers that forbid, limit or misreport something."""

import os
import random
from datetime import UTC, datetime

import pytest

import nbfileops
from nbfileops import FileOpsError
from tests.rigs.base import free_port

vsftpd = pytest.mark.rigs("vsftpd")
proftpd = pytest.mark.rigs("proftpd")
imitated = pytest.mark.rigs("pyftpdlib")
DIRECT = 'upload = "direct"'
LARGE = random.Random(5).randbytes(3_000_000)


def as_user(place, user, **settings):
    url = place.url.replace("tester@", f"{user}@")
    nbfileops.add_account("vendor", url, **place.rig.settings | settings)
    return url


def limit(commands):
    return f"<Limit {commands}>", "DenyAll", "</Limit>"


def check_a_whole_job(url, place, local):
    local.fill("up/a.csv", "up/sub/b c.csv", "up/empty/")
    nbfileops.copy(f"{local.url}up", f"{url}in")
    nbfileops.rename(f"{url}in/a.csv", "z.csv")
    rows = nbfileops.browse(f"{url}in/", recursive=True)
    assert list(rows["relative_path"]) == ["sub/b c.csv", "z.csv"]
    assert rows["modified"].notna().all()
    assert nbfileops.browse(f"{url}in/empty/").empty
    nbfileops.move(f"{url}in", f"{local.url}down")
    assert (place.files(), place.folders()) == ({}, set())
    assert local.files()["down/z.csv"] == b"up/a.csv"


@pytest.mark.rigs("pyftpdlib", "pyftpdlib-tls")
@pytest.mark.parametrize(
    "user", ["no-such-file", "terse", "boasts", "fussy", "bare-names", "odd-facts"]
)
def test_odd_replies_end_no_job(place, local, user):
    url = as_user(place, user)
    check_a_whole_job(url, place, local)
    with pytest.raises(FileNotFoundError):
        nbfileops.browse(f"{url}missing/")


@imitated
@pytest.mark.parametrize(
    "hiccup",
    [
        "MLST 530 Not logged in.",
        "MLST 450 File busy.",
        "RETR 550 The process cannot access the file because it is being used by another process.",
        "DELE 450 Requested file action not taken.",
        "STOR 451 Sorry, the maximum number of data transfers are being used.",
        "STOR 425 Cannot open data connection.",
        "PASV 425 No free passive port.",
    ],
)
@pytest.mark.parametrize("upload", ["staged", "direct"])
def test_a_hiccup_is_no_refusal(place, local, hiccup, upload):
    script, url = place.rig.folder / "hiccups", as_user(place, "hiccups", upload=upload)
    script.write_text(hiccup)
    nbfileops.copy(local.put("a"), url)
    nbfileops.move(f"{url}a", f"{local.url}b")
    assert (local.files(), place.files(), script.read_text()) == ({"a": b"a", "b": b"a"}, {}, "")


@imitated
def test_a_name_is_not_taken_for_the_cause_of_a_refusal(place):
    url = as_user(place, "hiccups")
    name = "too many users not found.txt"
    place.put(name)
    (place.rig.folder / "hiccups").write_text(f"DELE 550 /{place.folder}{name}: Denied.\n" * 2)
    assert list(nbfileops.delete(url + name, on_error="report")["error"]) == ["access_denied"]


def check_many_files_go_up_and_down(url, place, local):
    files = {f"{number}": LARGE[number:300_000] for number in range(24)}
    for name, data in files.items():
        local.put(f"up/{name}", data)
    nbfileops.move(f"{local.url}up", f"{url}in", retries=0)
    nbfileops.copy(f"{url}in/0", f"{url}copy", retries=0)
    nbfileops.move(f"{url}in/", local.url, retries=0)
    assert (local.files(), place.files()) == (files, {"copy": files["0"]})


@pytest.mark.parametrize(
    ("rig", "line"),
    [
        ("vsftpd", "max_clients=2"),
        ("vsftpd", "pasv_min_port={port}\npasv_max_port={port}"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("proftpd", "MaxClientsPerUser 1"),
                ("proftpd", "MaxConnectionsPerHost 2"),
                ("proftpd", "MaxTransfersPerUser RETR,STOR 2"),  # One: it counts the asker too.
                ("pure-ftpd", "--maxclientsperip=2"),
            ]
        ),
    ],
)
class TestLimits:
    @pytest.fixture
    def place(self, rigs, rig):
        return rigs(rig).place()

    def test_a_limit_only_slows_the_job(self, place, served, local, line):
        check_many_files_go_up_and_down(served(line.format(port=free_port())), place, local)


NO_STAGING = {
    "vsftpd": [["anon_other_write_enable=NO"], ["deny_file=.*"]],
    "proftpd": [limit("RNFR RNTO"), [r"PathDenyFilter \.part$"]],
    "pure-ftpd": [["--norename"], ["--prohibitdotfileswrite"]],
}


@pytest.mark.rigs(*NO_STAGING)
@pytest.mark.parametrize("kind", [0, 1], ids=["no rename", "no such names"])
def test_where_nothing_can_be_staged_the_error_names_the_setting(place, served, local, kind):
    url = served(*NO_STAGING[place.rig.name][kind])
    local.fill("a", "b")
    local.put("large", LARGE)
    with pytest.raises(FileOpsError, match=DIRECT):
        nbfileops.move(f"{local.url}a", url)
    assert "a" not in place.files()
    parts, files = place.files(), local.files()
    nbfileops.add_account("vendor", url, **place.rig.settings, upload="direct")
    assert set(nbfileops.move(local.url, url)["verified"]) == {"size"}
    assert (place.files(), local.files()) == (parts | files, {})


@imitated
class TestOneFolderUnderTwoNames:
    """The server does not tell where a link leads, and a direct upload cannot be a probe."""

    @pytest.fixture(autouse=True)
    def linked(self, place):
        nbfileops.add_account("vendor", place.url, **place.rig.settings, upload="direct")
        place.put("in/a", b"a")
        (place.rig.disk / place.folder / "link").symlink_to("in")

    @pytest.mark.parametrize("if_exists", ["overwrite", "update"])
    def test_a_move_onto_itself_is_refused(self, place, if_exists):
        rows = nbfileops.move("vendor:in/a", "vendor:link/", if_exists=if_exists, on_error="report")
        assert (list(rows["error"]), place.files().get("in/a")) == (["same_file"], b"a")

    def test_a_move_onto_a_copy_works(self, place):
        nbfileops.copy("vendor:in/a", "vendor:done/")
        nbfileops.move("vendor:in/a", "vendor:done/", overwrite=True)
        assert os.listdir(place.rig.disk / place.folder / "in") == []
        assert place.files()["done/a"] == b"a"


@vsftpd
def test_where_no_probe_is_allowed_only_another_version_is_replaced(place, served):
    url = served("cmds_denied=MKD", upload="direct")
    place.fill("in/a", "done/a", "in/b")
    nbfileops.copy(f"{url}in/b", f"{url}done/")
    nbfileops.move(f"{url}in/a", f"{url}done/", overwrite=True)
    with pytest.raises(PermissionError, match="told apart"):
        nbfileops.move(f"{url}in/b", f"{url}done/", overwrite=True)
    assert place.files() == {"done/a": b"in/a", "in/b": b"in/b", "done/b": b"in/b"}


@vsftpd
def test_a_move_onto_itself_through_a_server_that_hides_dot_names(place, served):
    url = served("deny_file=.*", "hide_file=.*", upload="direct")
    place.put("a")
    on_disk = f"{place.rig.disk}/{place.folder}"
    for source, target in ((on_disk, url), (url, on_disk)):
        rows = nbfileops.move(f"{source}a", target, overwrite=True, on_error="report")
        assert (list(rows["error"]), place.files()) == (["same_file"], {"a": b"a"})


@pytest.mark.rigs("minio-ftp")
def test_a_gateway_without_rename_names_the_setting_and_keeps_no_part(place, local):
    nbfileops.add_account("vendor", place.url, **place.rig.settings | {"upload": "staged"})
    with pytest.raises(FileOpsError, match=DIRECT):
        nbfileops.copy(local.put("a"), place.url)
    assert place.files() == {}


@pytest.mark.rigs("minio-ftp")
def test_an_upload_to_a_gateway_does_not_list_its_folder(place, local, sent):
    local.fill(*map(str, range(30)))
    nbfileops.copy(local.url, place.url)
    assert len(place.files()) == 30
    assert sent.count("MLSD") < 10


@imitated
def test_a_server_that_collects_each_file(place, local):
    with pytest.raises(FileOpsError, match=DIRECT):
        nbfileops.move(local.put("a"), as_user(place, "collects"))
    place.remove("collected/")
    rows = nbfileops.copy(f"{local.url}a", as_user(place, "collects", upload="direct"))
    assert (list(rows["verified"]), place.files()) == (["none"], {"collected/a": b"a"})


@imitated
@pytest.mark.parametrize("data", [b"", b"n\n1\n", b"n\n" + b"1\n" * 900_000], ids=len)
def test_wrong_sizes(place, local, data):
    place.put("a.csv", data)
    with pytest.raises(FileOpsError, match="trust_sizes = false"):
        nbfileops.copy(as_user(place, "wrong-sizes") + "a.csv", local.url)
    assert local.files() == {}
    url = as_user(place, "wrong-sizes", trust_sizes=False)
    assert list(nbfileops.copy(f"{url}a.csv", local.url)["verified"]) == ["none"]
    assert local.files() == {"a.csv": data}
    assert len(nbfileops.read(f"{url}a.csv")) == data.count(b"1")
    nbfileops.copy(f"{local.url}a.csv", f"{url}b.csv")
    with pytest.raises(FileOpsError, match="trust_sizes"):
        nbfileops.move(f"{url}a.csv", f"{local.url}moved")
    assert place.files() == {"a.csv": data, "b.csv": data}


@pytest.mark.rigs("vsftpd", "proftpd", "pure-ftpd")
def test_names_in_cp1251(place, local):
    def stored(name):
        return os.fsdecode(name.encode("cp1251"))

    place.put(stored("Отчёт/январь.csv"), b"one")  # Its я is Telnet's escape byte.
    place.put(stored("Отчёт/яянварь.csv"), b"two")
    rows = nbfileops.browse(place.url, on_error="report")
    assert "encoding =" in rows["message"][0]
    nbfileops.add_account("vendor", place.url, **place.rig.settings, encoding="cp1251")
    nbfileops.move("vendor:Отчёт/январь.csv", local.url)
    nbfileops.copy(f"{local.url}январь.csv", "vendor:Архив/копия.csv")
    assert local.files() == {"январь.csv": b"one"}
    assert place.files() == {stored("Отчёт/яянварь.csv"): b"two", stored("Архив/копия.csv"): b"one"}
    assert list(nbfileops.browse("vendor:*/*я*")["name"]) == ["копия.csv", "яянварь.csv"]
    rows = nbfileops.copy(local.put("日本"), "vendor:", on_error="report")
    assert list(rows["error"]) == ["unsafe_name"]


@pytest.mark.rigs("vsftpd", "vsftpd-tls")
def test_a_server_without_passive_mode(place, served, local):
    check_a_whole_job(served("pasv_enable=NO"), place, local)


@vsftpd
def test_active_mode_by_choice(place, local, sent):
    nbfileops.add_account("vendor", place.url, active_mode=True)
    check_a_whole_job("vendor:", place, local)
    assert {line[:4] for line in sent} & {"PORT", "PASV", "EPSV"} == {"PORT"}


@vsftpd
def test_only_the_commands_that_a_job_needs_are_allowed(place, served, local):
    needed = "USER,PASS,TYPE,PASV,CWD,LIST,STOR,RETR,DELE,RNFR,RNTO,MKD,RMD,MDTM"
    check_a_whole_job(served(f"cmds_allowed={needed}", "ftpd_banner=Hello"), place, local)


@proftpd
@pytest.mark.parametrize("commands", ["MLSD", "MLST", "LIST NLST", "SIZE MFMT PWD SITE_CHMOD"])
def test_a_command_that_is_announced_but_denied(place, served, local, commands):
    check_a_whole_job(served(*limit(commands)), place, local)


NO_LISTING = {"vsftpd": ["dirlist_enable=NO"], "proftpd": limit("LIST NLST MLSD MLST STAT")}


@pytest.mark.rigs(*NO_LISTING)
def test_a_login_that_may_not_list(place, served, local):
    url = served(*NO_LISTING[place.rig.name])
    nbfileops.copy(place.put("report").replace(place.url, url), local.url)
    nbfileops.copy(local.put("order"), url, no_check=True, overwrite=True)
    assert place.files() == local.files() == {"report": b"report", "order": b"order"}
    with pytest.raises(PermissionError):
        nbfileops.browse(url)


@pytest.mark.rigs("vsftpd", "proftpd", "pure-ftpd")
@pytest.mark.parametrize("upload", ["staged", "direct"])
def test_a_folder_for_uploads_only(place, local, upload):
    nbfileops.add_account("vendor", place.url, **place.rig.settings, upload=upload)
    place.put("drop/theirs")
    drop = place.rig.disk / place.folder / "drop"
    drop.chmod(0o300)
    try:
        nbfileops.copy(local.put("a"), "vendor:drop/", no_check=True, overwrite=True)
    finally:
        drop.chmod(0o755)
    assert place.files() == {"drop/a": b"a", "drop/theirs": b"drop/theirs"}


@vsftpd
def test_a_server_on_local_time(place, served, tmp_path):
    url = served("use_localtime=YES", timezone="Asia/Tokyo")
    with pytest.raises(ValueError, match="no known time zone"):
        nbfileops.add_account("east", url, timezone="Tokyo")
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    (tmp_path / "f").write_bytes(b"x")
    os.utime(tmp_path / "f", (noon.timestamp(),) * 2)
    nbfileops.copy(tmp_path / "f", url)
    assert (place.rig.disk / place.folder / "f").stat().st_mtime == noon.timestamp()
    assert [nbfileops.browse(at)["modified"][0] for at in (url, f"{url}f")] == [noon, noon]


@vsftpd
@pytest.mark.parametrize("verb", ["copy", "browse"])
@pytest.mark.parametrize(
    ("local_time", "zone", "notices"), [("YES", None, 1), ("YES", "Asia/Tokyo", 0), ("NO", None, 0)]
)
def test_local_times_are_noticed(place, served, local, capsys, verb, local_time, zone, notices):
    url = served(f"use_localtime={local_time}", timezone=zone)
    for name in "ab":
        if verb == "copy":
            nbfileops.copy(local.put(name), url)
        else:
            place.put(name)
            nbfileops.browse(url)
    assert "".join(capsys.readouterr()).count("9 h in the future") == notices
