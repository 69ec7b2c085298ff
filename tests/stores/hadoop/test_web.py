"""What the cluster in the tests cannot show: a stub that follows the WebHDFS REST reference."""

import json
import logging
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, unquote_plus

import pytest
from fsspec.config import conf

import nbfileops
from tests.rigs.ftp import make_certificate
from tests.rigs.hadoop import write_site
from tests.rigs.wire import serving
from tests.stores.pooled.support import failure, run, told

TOKEN = "token-marker-secret"


def remote(status, java_class, message):
    return status, {"RemoteException": {"javaClassName": java_class, "message": message}}


class Gateway(ThreadingHTTPServer):
    """Behaves like HttpFS: it sends data itself, and knows no options for a rename."""

    request_queue_size = 128

    def __init__(self, certificates=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.folders = {}, {"/"}
        self.requests, self.answers = [], {}
        self.decode, self.stuck = unquote, ()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'s' * bool(certificates)}webhdfs://{self.host}/"
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(make_certificate(certificates), certificates / "key.pem")
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def status(self, path, name=""):
        kind, size = "FILE" if path in self.files else "DIRECTORY", len(self.files.get(path, ""))
        return {
            "pathSuffix": name,
            "type": kind,
            "length": size,
            "modificationTime": 1000,
            "permission": "644",
        }

    def answer(self, path, query):
        op = query["op"]
        if op in self.answers or "*" in self.answers:
            return self.answers.get(op, self.answers.get("*"))
        if path not in self.files and path not in self.folders:
            return remote(404, "java.io.FileNotFoundException", f"File does not exist: {path}")
        if op == "GETFILESTATUS":
            return 200, {"FileStatus": self.status(path)}
        if op == "OPEN":
            return 200, self.files[path][int(query["offset"]) :][: int(query["length"])]
        if op == "LISTSTATUS_BATCH":
            names = sorted(
                name[1:] for name in self.files if name[1:] > query.get("startAfter", "")
            )
            names = [path[1:]] if path in self.files else names
            found = {"FileStatuses": {"FileStatus": [self.status(f"/{n}", n) for n in names[:2]]}}
            return 200, {
                "DirectoryListing": {"partialListing": found, "remainingEntries": len(names[2:])}
            }
        if op == "DELETE":
            return 200, {"boolean": path not in self.stuck and self.files.pop(path) is not None}
        if op == "RENAME":
            target = query["destination"]
            target += path if target in self.folders else ""
            done = target not in self.files and path not in self.stuck
            if done:
                self.files[target] = self.files.pop(path)
            return 200, {"boolean": done}
        return remote(
            400, "java.lang.IllegalArgumentException", f"Parameter [op], invalid value [{op}]"
        )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        path, _, query = self.path.removeprefix("/webhdfs/v1").partition("?")
        query = dict(parse_qsl(query))
        self.server.requests.append(query)
        answer = self.server.answer(self.server.decode(path), query)
        if answer is None:
            self.close_connection = True
            return
        status, body = answer
        self.send_response(status)
        if status == 307:
            self.send_header("Location", body)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass


@pytest.fixture
def gateways():
    made = []

    def make(certificates=None):
        made.append(Gateway(certificates))
        return made[-1]

    yield make
    for each in made:
        each.shutdown()
        each.server_close()


@pytest.fixture
def gateway(gateways):
    return gateways()


@pytest.fixture
def web(gateway, client):
    return client(gateway.url, delegation_token=TOKEN)


def test_a_token_goes_in_place_of_a_user_name(gateway, web, client, monkeypatch):
    monkeypatch.setitem(conf, "webhdfs", {"user": "from-fsspec"})
    for user in web, client(gateway.url), client(gateway.url, anon=True):
        user.names()
    assert [{**request, "op": ""} for request in gateway.requests] == [
        {"op": "", "delegation": TOKEN},
        {"op": "", "user.name": "from-fsspec"},
        {"op": ""},
    ]


@pytest.mark.parametrize("setting", [{"proxy_to": "ana"}, {"token": TOKEN, "use_https": True}])
def test_fsspec_settings_that_protect_are_not_dropped(gateway, client, monkeypatch, setting):
    monkeypatch.setitem(conf, "webhdfs", setting)
    assert failure(client(gateway.url).listing()).code == "bad_account"
    assert not gateway.requests


def test_pages_are_followed_to_the_end(gateway):
    names = ["a", "b&c=d", "c+", "d%41", "e"]
    gateway.files = {f"/{name}": b"x" for name in names}
    assert list(nbfileops.browse(gateway.url)["name"]) == names
    pages = [
        each.get("startAfter") for each in gateway.requests if each["op"] == "LISTSTATUS_BATCH"
    ]
    assert pages == [None, "b&c=d", "d%41"]


def test_a_gateway_sends_the_bytes_itself_and_lists_a_file_by_name(gateway, web):
    gateway.files["/f"] = b"0123456789"
    assert run(web.get("f", start=2, length=3)) == b"234"
    assert failure(web.listing("f/")).code == "not_a_folder"


@pytest.mark.parametrize("sent", [b"short", b"longer than it should be"])
def test_a_body_of_the_wrong_length_is_a_fault(gateway, web, sent):
    gateway.files["/f"] = b"0123456789"
    gateway.answers["OPEN"] = 200, sent
    assert failure(web.get("f")).retryable


def test_false_is_a_refusal(gateway, web):
    gateway.files, gateway.stuck = {"/a": b"a", "/b": b"b"}, ["/a"]
    assert "refused to rename" in failure(web.store.rename("a", "new", overwrite=False)).message
    assert "refused to rename" in failure(web.store.rename("a", "b", overwrite=True)).message
    assert "refused to remove" in failure(web.store.remove("a")).message
    assert gateway.files == {"/a": b"a", "/b": b"b"}


def test_a_gateway_overwrites_in_steps_and_never_moves_into_a_folder(gateway, web):
    gateway.files = {"/a": b"a", "/b": b"b"}
    gateway.folders.add("/d")
    assert failure(web.store.rename("a", "d", overwrite=True)).code == "target_exists"
    assert failure(web.store.rename("a", "b", overwrite=False)).code == "target_exists"
    run(web.store.rename("a", "b", overwrite=True))
    assert gateway.files == {"/b": b"a"}


@pytest.mark.parametrize("lost", [2, 3])
@pytest.mark.parametrize("happens", [False, True])
def test_an_overwrite_in_steps_that_loses_an_answer_leaves_a_whole_target(
    gateway, web, lost, happens
):
    gateway.files, answer = {"/a": b"new", "/b": b"old"}, gateway.answer

    def forgetful(path, query):
        count = sum(each["op"] == "RENAME" for each in gateway.requests)
        is_lost = query["op"] == "RENAME" and count == lost
        reply = answer(path, query) if happens or not is_lost else None
        return None if is_lost else reply

    gateway.answer = forgetful
    renaming = web.store.rename("a", "b", overwrite=True)
    if (lost, happens) == (3, True):
        run(renaming)
        assert gateway.files == {"/b": b"new"}
    else:
        assert failure(renaming).retryable
        assert gateway.files == {"/a": b"new", "/b": b"old"}


def test_an_old_target_that_cannot_be_put_back_is_named(gateway, web):
    gateway.files, answer = {"/a": b"new", "/b": b"old"}, gateway.answer
    gateway.answer = lambda path, query: answer(path, query) if "/b" in gateway.files else None
    message = failure(web.store.rename("a", "b", overwrite=True)).message
    (aside,) = (name for name, data in gateway.files.items() if data == b"old")
    assert aside in message


def test_a_source_that_another_program_moved_first_is_not_reported_as_moved(gateway, web):
    def rival_first(path, query, answer=gateway.answer):
        if (query["op"], path) == ("RENAME", "/a") and "/b" not in gateway.files:
            gateway.files["/b"] = gateway.files.pop("/a")
            return 200, {"boolean": False}
        return answer(path, query)

    gateway.files, gateway.answer = {"/a": b"new", "/b": b"old"}, rival_first
    assert failure(web.store.rename("a", "b", overwrite=True)).code == "store_error"
    assert sorted(gateway.files.values()) == [b"new", b"old"]


def test_a_file_that_a_datanode_creates_after_a_cut_is_removed(gateway, tmp_path):
    def late(path, query, answer=gateway.answer):
        if query["op"] == "CREATE":
            looks[path] = 0
            return 307, f"{datanode}/webhdfs/v1{path}"
        if path in looks:
            looks[path] += 1
            if looks[path] == 3:
                gateway.files[path] = b""
        return answer(path, query)

    looks, gateway.answer = {}, late
    (tmp_path / "f").write_bytes(b"data")
    with serving(lambda peer: peer.head()) as datanode:
        rows = nbfileops.copy(tmp_path / "f", gateway.url, retries=0, on_error="report")
    assert list(rows["status"]) == ["failed"]
    assert [count >= 3 for count in looks.values()] == [True]
    assert gateway.files == {}


def test_a_redirect_is_no_rename(gateway, web):
    gateway.files = {"/a": b"a"}
    gateway.answers = {"RENAME": (302, b"")}  # As to a login page, when a session has run out.
    assert "HTTP 302" in failure(web.store.rename("a", "b", overwrite=False)).message


def test_a_change_whose_answer_is_lost_is_not_sent_again(gateway, web):
    gateway.files["/a"] = b"a"
    gateway.answers = {"RENAME": None, "DELETE": None}
    for change in web.store.rename("a", "b", overwrite=False), web.store.remove("a"):
        refusal = failure(change)
        assert (refusal.code, refusal.retryable) == ("connection_failed", True)
        assert TOKEN not in told(refusal)
    changes = [each["op"] for each in gateway.requests if each["op"] in gateway.answers]
    assert changes == ["RENAME", "DELETE"]


def test_a_namenode_that_decodes_twice_is_found_out(gateway, web):
    gateway.files = {"/a+b": b"wanted", "/a b": b"decoy"}
    gateway.decode = lambda path: unquote_plus(unquote(path))
    assert failure(web.store.remove("a+b")).code == "unsafe_name"
    assert run(web.get("a b")) == b"decoy"
    assert len(gateway.files) == 2


@pytest.mark.parametrize(
    ("answer", "code", "retryable"),
    [
        (
            remote(403, "org.apache.hadoop.ipc.StandbyException", "not in state standby"),
            "standby",
            True,
        ),
        (
            remote(403, "java.lang.SecurityException", "InvalidToken: StandbyException"),
            "standby",
            True,
        ),
        (remote(403, "x.RetriableException", "Name node is in safe mode."), "safe_mode", True),
        (remote(403, "x.SecretManager$InvalidToken", f"{TOKEN} expired"), "login_failed", False),
        (remote(403, "x.DSQuotaExceededException", "quota is exceeded"), "no_space", False),
        ((401, b"<html>Authentication required</html>"), "login_failed", False),
        ((404, b"<html>No such page</html>"), "store_error", False),
        ((200, b"<html>Welcome</html>"), "store_error", False),
        ((200, {"other": "service"}), "store_error", False),
        ((503, b""), "store_error", True),
    ],
)
def test_no_refusal_is_taken_for_a_missing_file(gateway, web, caplog, answer, code, retryable):
    caplog.set_level(logging.DEBUG)
    gateway.answers["*"] = answer
    refusal = failure(web.store.stat("f"))
    assert (refusal.code, refusal.retryable) == (code, retryable)
    assert TOKEN not in told(refusal) + caplog.text
    assert len(gateway.requests) == 1


def test_a_name_service_passes_over_its_standby(gateways, client, tmp_path, monkeypatch):
    standby, active = gateways(), gateways()
    standby.answers["*"] = remote(403, "org.apache.hadoop.ipc.StandbyException", "standby")
    active.files["/f"] = b"f"
    hosts = {"a": standby.host, "b": active.host}
    addresses = {f"dfs.namenode.http-address.lake.{name}": host for name, host in hosts.items()}
    write_site(tmp_path / "hdfs-site.xml", {"dfs.ha.namenodes.lake": "a, b", **addresses})
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    lake = client("webhdfs://lake/")
    assert lake.names() == lake.names() == ["f"]
    assert len(standby.requests) == 1


def test_certificates_are_checked_and_data_never_leaves_tls(gateways, client, tmp_path):
    secure, plain = gateways(tmp_path), gateways()
    secure.files["/f"] = b"f"
    refusal = failure(client(secure.url, delegation_token=TOKEN).listing())
    assert (refusal.code, refusal.retryable) == ("bad_certificate", False)
    assert "ca_file" in refusal.message
    assert TOKEN not in told(refusal)
    assert failure(client(secure.url, ca_file=tmp_path / "none").listing()).code == "bad_account"

    ca_file = tmp_path / "certificate.pem"
    other_name = client(secure.url.replace("127.0.0.1", "localhost"), ca_file=ca_file)
    assert failure(other_name.listing()).code == "bad_certificate"
    trusting = client(secure.url, ca_file=ca_file, delegation_token=TOKEN)
    assert run(trusting.get("f")) == b"f"
    secure.answers["OPEN"] = 307, f"http://{plain.host}/webhdfs/v1/f?op=OPEN&delegation={TOKEN}"
    assert "without TLS" in failure(trusting.get("f")).message
    assert plain.requests == []
