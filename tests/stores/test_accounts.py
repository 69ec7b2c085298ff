import pickle
import sys

import pytest

import nbfileops
from nbfileops import FileOpsError, add_account
from nbfileops.base.errors import error
from nbfileops.stores.accounts import known_accounts
from nbfileops.stores.locations import Resolver

FILE = """
[vendor]
url = "sftp://etl@127.0.0.1/in"
key_file = "~/.ssh/etl"
passphrase_env = "ETL_KEY_PASSPHRASE"

[lab]
url = "s3://scans"
endpoint_url = "http://127.0.0.1:1"
read_only = true
"""


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NBFILEOPS_ACCOUNTS", str(tmp_path / "accounts.toml"))
    return (tmp_path / "accounts.toml").write_bytes


def account_of(location, **keywords):
    return Resolver().resolve(location, **keywords).account


@pytest.mark.parametrize(
    "saved", [FILE.encode(), FILE.encode("utf-8-sig"), FILE.replace("\n", "\r\n").encode()]
)
def test_the_file_as_editors_save_it(write_file, monkeypatch, saved):
    write_file(saved)
    accounts = known_accounts()
    assert accounts["lab"].read_only
    assert not accounts["vendor"].get("key_file").startswith("~")
    assert Resolver().resolve("lab:2026/x").url == "s3://scans/2026/x"
    with pytest.raises(FileOpsError, match="ETL_KEY_PASSPHRASE, which is not set"):
        Resolver().resolve("vendor:x")
    monkeypatch.setenv("ETL_KEY_PASSPHRASE", "marker-phrase")
    assert accounts["vendor"].get("passphrase") == "marker-phrase"
    assert "marker-phrase" not in str(error("store_error", "It said marker-phrase."))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (FILE.encode("utf-16"), "Save it as UTF-8"),
        (FILE.replace('"s3://scans"', "“s3://scans”").encode(), "line 8.*curly quotes"),
        (FILE.replace("read_only ", "read_only\xa0").encode(), "line 10.*no-break space"),
        (b'[aa]\nurl = "sftp://h/"\nkey_file = "C:\\Users\\me"', "Windows path"),
        (b'url = "s3://scans"', "heading"),
        (b'[aa]\nurl = "s3://b"\nendpoint = "x"', "Did you mean endpoint_url"),
        (b'[aa]\nurl = "ftp://h/"\npassword = 1234', "needs quotes"),
        (b'[aa]\nurl = "s3://b"\nread_only = "maybe"', "true or false"),
        (b'[a]\nurl = "s3://b"', "two characters"),
    ],
)
def test_a_bad_file_names_the_cause(write_file, saved, message):
    write_file(saved)
    with pytest.raises(ValueError, match=message):
        known_accounts()


def test_a_named_file_that_is_missing_is_an_error(write_file):
    with pytest.raises(FileOpsError, match="Cannot read the accounts file"):
        known_accounts()


def test_the_longest_url_wins_by_whole_parts():
    for name, url in {"all": "s3://", "lake": "s3://lake", "raw": "s3://lake/raw"}.items():
        add_account(name, url)
    assert account_of("s3a://lake/raw/x") == account_of("s3://lake/raw") == "raw"
    assert account_of("s3://lake/rawer") == account_of("s3://lake@eu-west-1/x") == "lake"
    assert account_of("s3://lakehouse/x") == "all"
    assert account_of("s3://lake/raw/x", account="all") == "all"
    assert account_of("/tmp") is None
    nbfileops.remove_account("all")
    assert account_of("s3://other/x", anon=True) == "anonymous"
    assert Resolver().resolve("s3://lake/x", account="anonymous").store.account.anon


def test_a_password_goes_only_to_its_own_server_and_user():
    add_account("vendor", "ftps://etl@127.0.0.1/in", password="marker-word")
    assert account_of("ftps://127.0.0.1:21/in/x") == "vendor"
    for other in (
        "ftps://bob@127.0.0.1/in/x",
        "ftps://127.0.0.1:2121/in/x",
        "ftp://127.0.0.1/in/x",
    ):
        assert account_of(other) is None
    with pytest.raises(FileOpsError, match="is for ftps://etl@"):
        account_of("ftps://127.0.0.2/in", account="vendor")
    assert "marker-word" not in repr(known_accounts()) + repr(Resolver().resolve("vendor:x"))


def test_a_mistyped_account_is_no_local_file():
    add_account("backup", "s3://backup")
    with pytest.raises(FileOpsError, match="Did you mean backup"):
        Resolver().resolve("bakup:x.csv")
    with pytest.raises(FileOpsError, match="two slashes"):
        Resolver().resolve("s3:/backup/x.csv")
    assert Resolver().resolve("./bakup:x.csv").name == "bakup:x.csv"


def test_a_changed_variable_gives_another_store(monkeypatch):
    first = Resolver().resolve("s3://b/x").store
    assert Resolver().resolve("s3://b/y").store is first
    monkeypatch.setenv("AWS_PROFILE", "other")
    assert Resolver().resolve("s3://b/x").store is not first


def test_a_missing_library_is_named(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("nbfileops.stores.pooled.sftp")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "paramiko", None)
    with pytest.raises(ImportError, match=r'paramiko.* pip install "\.\[sftp\]"'):
        nbfileops.browse("sftp://127.0.0.1:2/")


def test_a_short_password_does_not_garble_other_words():
    add_account("short", "ftp://127.0.0.1/", password="fuse")
    assert (
        str(error("login_failed", "The password fuse was refused."))
        == "The password *** was refused."
    )


def test_errors_survive_pickling():
    copy = pickle.loads(pickle.dumps(error("timeout", "Slow.", retryable=True)))
    assert isinstance(copy, TimeoutError)
    assert (copy.code, str(copy), copy.retryable) == ("timeout", "Slow.", True)
