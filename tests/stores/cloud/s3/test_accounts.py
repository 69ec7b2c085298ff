"""Where credentials, endpoints, proxies and certificates come from."""

import asyncio
import json
import logging
import socket
import ssl
import subprocess
import sys
import traceback
from datetime import UTC, datetime, timedelta

import fsspec.config
import pytest

import nbfileops
from nbfileops.core.engine import run
from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import parse
from nbfileops.stores.cloud.s3.route import find_route
from nbfileops.stores.cloud.s3.settings import read_settings
from tests.rigs.base import free_port
from tests.rigs.s3 import KEY, SECRET
from tests.stores.cloud.s3.support import Front, failure, listed, store_at, write

MARKER = "marker-secret-7f3a"
EMPTY = (200, {}, b"<ListBucketResult></ListBucketResult>")


@pytest.fixture
def front(monkeypatch, tmp_path):
    """The endpoint of the AWS chain, which has files of its own here. Its bucket is empty."""
    with Front(None) as server:
        server.answer = lambda request: EMPTY
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
        yield server


def sent(front, store=None):
    """The headers of a listing."""
    listed(store or store_at("s3://bucket/"), "")
    return front.seen[-1].headers


def test_variables(front, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "FROMVARIABLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", MARKER)
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    assert "Credential=FROMVARIABLE/" in sent(front)["Authorization"]
    assert "/eu-north-1/s3/" in sent(front)["Authorization"]
    assert "/ap-south-1/s3/" in sent(front, store_at("s3://bucket@ap-south-1/"))["Authorization"]


def test_an_accounts_profile_beats_the_variables(front, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "FROMVARIABLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", MARKER)
    (tmp_path / "config").write_text(
        f"[profile lab]\naws_access_key_id=LAB\naws_secret_access_key={MARKER}\nregion=eu-west-3\n"
    )
    nbfileops.add_account("lab", "s3://bucket", profile="lab")
    assert "Credential=LAB/" in sent(front)["Authorization"]
    assert "/eu-west-3/" in sent(front)["Authorization"]
    nbfileops.add_account("lab", "s3://bucket", profile="lob")
    assert failure(sent, front).code == "bad_account"


def test_credentials_are_refreshed_before_they_expire(front, tmp_path):
    def issue(key, seconds):
        ends = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        keys = {"AccessKeyId": key, "SecretAccessKey": MARKER, "SessionToken": f"{key}-token"}
        (tmp_path / "keys").write_text(json.dumps({"Version": 1, "Expiration": ends, **keys}))

    (tmp_path / "config").write_text(f"[default]\ncredential_process=cat {tmp_path}/keys\n")
    issue("FIRST", 100)
    assert sent(front)["X-Amz-Security-Token"] == "FIRST-token"
    issue("SECOND", 3600)
    assert sent(front)["X-Amz-Security-Token"] == "SECOND-token"
    issue("THIRD", 3600)
    assert sent(front)["X-Amz-Security-Token"] == "SECOND-token"


@pytest.mark.rigs("minio")
def test_a_mended_credentials_file_is_read_again(place, front, tmp_path):
    nbfileops.add_account("minio", place.rig.url, endpoint_url=place.rig.endpoint)
    keys = f"[default]\naws_access_key_id={KEY}\naws_secret_access_key="
    (tmp_path / "credentials").write_text(keys + MARKER)
    assert failure(listed, store_at(place.url), place.folder).code == "login_failed"
    (tmp_path / "credentials").write_text(keys + SECRET)
    assert len(listed(store_at(place.url), place.folder)) == 1


def test_no_credentials_never_means_anonymous(front):
    missing = failure(sent, front)
    assert missing.code == "login_failed"
    assert "--anon" in missing.message
    assert front.seen == []
    assert "Authorization" not in sent(front, store_at("s3://bucket/", anon=True))


def test_a_missing_secret_is_asked_for_once(front):
    async def stats():
        await asyncio.gather(*(store.stat(f"f{number}") for number in range(10)))

    store, questions = front.store("bucket", secret=None), []
    assert failure(run, stats()).code == "login_failed"
    run(stats(), asker=lambda question: questions.append(question) or MARKER)
    assert [question.secret for question in questions] == [True]
    assert len(front.seen) == 10


def test_token_region_and_requester_pays(front):
    store = front.store("bucket", token=f"{MARKER}\n", region="eu-west-2", requester_pays=True)
    headers = sent(front, store)
    assert headers["X-Amz-Security-Token"] == MARKER
    assert headers["x-amz-request-payer"] == "requester"
    assert "/eu-west-2/s3/" in headers["Authorization"]
    assert "x-amz-request-payer" in headers["Authorization"]


def test_fsspecs_configuration(front, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("FSSPEC_S3_KEY", "FROMFSSPEC")
    conf = {
        "secret": MARKER,
        "token": "fsspec-token",
        "client_kwargs": {"endpoint_url": front.endpoint, "region_name": "eu-south-1"},
        "s3_additional_kwargs": {"ServerSideEncryption": "aws:kms"},
    }
    monkeypatch.setitem(fsspec.config.conf, "s3", conf)
    assert "Credential=FROMFSSPEC/" in sent(front)["Authorization"]
    write(store_at("s3://bucket/"), "f", b"", overwrite=True)
    assert front.seen[-1].headers["x-amz-server-side-encryption"] == "aws:kms"
    nbfileops.add_account("own", "s3://bucket", key="OWNKEY", secret=SECRET)
    assert "X-Amz-Security-Token" not in sent(front)
    nbfileops.add_account("own", "s3://bucket", endpoint_url="http://127.0.0.1:2")
    assert failure(sent, front).code == "login_failed"


@pytest.mark.parametrize(
    ("typed", "url", "region"),
    [
        ("lake", "https://lake.s3.amazonaws.com/", "us-east-1"),
        ("lake@eu-west-1", "https://lake.s3.eu-west-1.amazonaws.com/", "eu-west-1"),
        ("my.lake@eu-west-1", "https://s3.eu-west-1.amazonaws.com/my.lake/", "eu-west-1"),
        ("lake@cn-north-1", "https://lake.s3.cn-north-1.amazonaws.com.cn/", "cn-north-1"),
        (
            "lake@s3.eu-west-1.amazonaws.com",
            "https://s3.eu-west-1.amazonaws.com/lake/",
            "eu-west-1",
        ),
        (
            "lake@s3-us-west-2.amazonaws.com",
            "https://s3-us-west-2.amazonaws.com/lake/",
            "us-west-2",
        ),
        (
            "lake@bucket.vpce-1a-2b.s3.us-gov-west-1.vpce.amazonaws.com",
            "https://bucket.vpce-1a-2b.s3.us-gov-west-1.vpce.amazonaws.com/lake/",
            "us-gov-west-1",
        ),
        (
            "a--usw2-az1--x-s3@us-west-2",
            "https://a--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com/",
            "us-west-2",
        ),
    ],
)
def test_amazons_urls_as_worked_out_without_a_request(typed, url, region, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    address, _ = parse(f"s3://{typed}/")
    settings = read_settings(address, Account(settings={"anon": True}))
    route = find_route(address.bucket, settings, 1)
    assert (route.origin + route.path, route.region, route.is_aws) == (url, region, True)


def test_hosts_that_must_not_get_a_login_are_refused_on_paper():
    other_service, _ = parse("s3://lake@x.execute-api.us-east-1.amazonaws.com/")
    assert failure(read_settings, other_service, Account()).code == "bad_location"
    amazon, _ = parse("s3://lake@s3.amazonaws.com/")
    account = Account("lab", settings={"endpoint_url": "http://127.0.0.1:1"})
    assert failure(read_settings, amazon, account).code == "bad_account"


def test_identity_and_server_copy_follow_the_endpoint(front):
    ours = front.store("bucket")
    spelled = front.store("bucket", endpoint_url=f"http://LOCALHOST:{front.server_port}/")
    other = front.store("bucket", endpoint_url="http://127.0.0.1:1")
    assert run(ours.identity("a")) == run(spelled.identity("a")) != run(other.identity("a"))
    assert ours.can_copy_from(front.store("second"))
    assert not ours.can_copy_from(other)
    assert not ours.can_copy_from(front.store("second", key="ANOTHERKEY"))


def test_a_proxy_is_used_except_for_this_machine(front, monkeypatch):
    def only_this_machine(host, *arguments, look_up=socket.getaddrinfo, **keywords):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **keywords)

    with Front(None) as proxy:
        proxy.answer = front.answer
        monkeypatch.setenv("http_proxy", proxy.endpoint)
        monkeypatch.delenv("NO_PROXY")
        monkeypatch.delenv("no_proxy", raising=False)
        listed(front.store("bucket"), "")
        assert proxy.seen == []
        monkeypatch.setattr(socket, "getaddrinfo", only_this_machine)
        remote = front.store("bucket", endpoint_url="http://s3.invalid")
        listed(remote, "")
        assert proxy.seen[0].target.startswith("http://s3.invalid/bucket/?")


def test_certificates_are_checked(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    named = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *named], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Front(None, tls) as front:
        front.answer = lambda request: EMPTY
        untrusted = failure(listed, front.store("bucket"), "")
        assert (untrusted.code, untrusted.retryable) == ("bad_certificate", False)
        assert "ca_file" in untrusted.message
        assert listed(front.store("bucket", ca_file=certificate), "") == []
        assert failure(listed, front.store("bucket", ca_file=key), "").code == "bad_account"
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        assert listed(front.store("bucket"), "") == []


@pytest.mark.rigs("minio")
@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({}, "login_failed", "secret does not fit"),
        ({"key": "UNKNOWNKEY"}, "login_failed", "does not know the access key"),
        ({"token": MARKER}, "login_failed", "token is not valid"),
        ({"anon": True}, "access_denied", "not public"),
        ({"endpoint_url": "http://127.0.0.1:{closed}"}, "connection_failed", "refused"),
        ({"endpoint_url": "https://127.0.0.1:{port}"}, "connection_failed", "does not speak TLS"),
        ({"endpoint_url": "127.0.0.1:{port}"}, "bad_account", "https://host:port"),
        ({"endpoint_url": "http://127.0.0.1:99999"}, "bad_account", "https://host:port"),
        ({"endpoint_url": "ftp://127.0.0.1:{port}"}, "bad_account", "https://host:port"),
        ({"endpoint_url": f"http://a:{MARKER}@127.0.0.1:1"}, "bad_account", "takes no login"),
        ({"region": "EU (Ireland)"}, "bad_account", "region"),
    ],
)
def test_each_failure_has_its_message_and_shows_no_secret(place, settings, code, words, caplog):
    caplog.set_level(logging.DEBUG)
    settings = place.rig.settings | {"secret": MARKER} | settings
    port = place.rig.processes[0].port
    settings["endpoint_url"] = settings["endpoint_url"].format(port=port, closed=free_port())
    nbfileops.add_account("minio", place.rig.url, **settings)
    store = store_at(place.url)
    failed = failure(run, store.stat("f"))
    assert failed.code == code
    assert words in failed.message
    assert "\n" not in failed.message
    chain = "".join(traceback.format_exception(failed)) + repr(failed.__context__)
    assert MARKER not in chain + caplog.text + repr(vars(store.bucket))


def test_a_credential_source_that_hangs_holds_up_neither_a_cancel_nor_the_exit(front, tmp_path):
    (tmp_path / "config").write_text("[default]\ncredential_process=sh -c 'read line'\n")
    script = (
        "from nbfileops.core.engine import Work\n"
        "from nbfileops.stores.locations import Resolver\n"
        "work = Work(Resolver().resolve('s3://bucket/').store.stat('f'))\n"
        "assert not work.wait(1)\n"
        "work.cancel()\n"
        "assert work.wait(20)\n"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as kernel:
        assert kernel.wait(60) == 0


@pytest.mark.rigs("minio")
def test_an_endpoint_as_it_is_pasted(place):
    def connect(endpoint):
        nbfileops.add_account("minio", place.rig.url, key=KEY, secret=SECRET, endpoint_url=endpoint)
        return listed(store_at(place.url), place.folder)

    assert len(connect(f" {place.rig.endpoint}/\n")) == 1
    assert "names a bucket" in failure(connect, f"{place.rig.endpoint}/{place.rig.bucket}").message
