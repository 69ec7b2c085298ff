"""A secret in a URL shows nowhere, and the rows can be used all the same."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

import nbfileops
from nbfileops import FileOpsError
from tests.stores.pooled.support import told

SECRET, OTHER = "marker-of-a-signature", "marker-of-another-one"


class Signed(BaseHTTPRequestHandler):
    """Serves one table for each of two secrets."""

    def do_GET(self):
        asked = urlsplit(self.path)
        tables = {SECRET: b"n\n1\n", OTHER: b"n\n2\n"}
        table = next((table for secret, table in tables.items() if secret in asked.query), None)
        if asked.path != "/in/a.csv" or not table:
            return self.send_error(500 if "broken" in asked.path else 404 if table else 403)
        self.send_response(200)
        self.send_header("Content-Type", "text/csv")
        self.send_header("Content-Length", str(len(table)))
        self.end_headers()
        return self.wfile.write(table if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Signed) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/in/"
        server.shutdown()


def shown(frame):
    return frame.to_csv() + repr(frame.attrs)


@pytest.mark.parametrize(
    "query",
    [
        "sv=2024&sp=r&sig={}",
        "X-Amz-Credential=AK/2026/s3&X-Amz-Signature={}",
        "Expires=9&Signature={}",
        "token={}/more",
        "api_key={}",
        "code={}",
        "dl=1&rlkey={}",
    ],
)
def test_no_row_holds_a_signature_and_each_can_be_used(site, local, query):
    url = f"{site}a.csv?{query.format(SECRET)}"
    assert SECRET not in shown(nbfileops.copy(url, local.url, dry_run=True))
    rows = nbfileops.browse(url)
    assert SECRET not in shown(rows)
    assert nbfileops.read(rows)["n"].tolist() == [1]
    copied = nbfileops.copy(rows, local.url)
    assert local.files() == {"a.csv": b"n\n1\n"}
    with nbfileops.open(url) as file:
        assert SECRET not in shown(copied) + repr(file) + file.name + shown(nbfileops.read(url))


@pytest.mark.parametrize(
    ("query", "is_kept"),
    [
        ("code=US&year=2026", True),
        ("sortKey=name&verify=false", True),
        ("api_key=1234", False),
        ("code=US&token=1234", False),
    ],
)
def test_a_harmless_query_stays_in_the_path(query, is_kept):
    path = nbfileops.stores.addresses.parse(f"http://127.0.0.1/a.csv?{query}")[1]
    assert (query in path) == is_kept


def test_urls_that_differ_only_in_their_secret_stay_apart(site):
    rows = nbfileops.browse([f"{site}a.csv?token={each}" for each in (SECRET, OTHER)])
    assert SECRET not in shown(rows)
    assert sorted(nbfileops.read(rows)["n"]) == [1, 2]


@pytest.mark.parametrize("name", ["missing.csv", "broken.csv"])
def test_no_failure_shows_a_signature(site, local, name):
    url = f"{site}{name}?token={SECRET}"
    with pytest.raises(FileOpsError) as caught:
        nbfileops.read(url)
    rows = nbfileops.copy([url], local.url, on_error="report")
    assert list(rows["status"]) == ["failed"]
    assert SECRET not in told(caught.value) + shown(rows)


def test_no_checkpoint_or_background_work_shows_a_signature(site, local, tmp_path, capfd):
    url = f"{site}a.csv?token={SECRET}"
    job = nbfileops.copy(url, local.url, background=True)
    assert SECRET not in shown(job.wait()) + repr(job) + repr(nbfileops.jobs())
    watch = nbfileops.poll(url, settle=0, background=True)
    watch.stop()
    rows = nbfileops.poll(url, settle=0, checkpoint=tmp_path / "seen.sqlite")
    assert SECRET not in repr(watch) + repr(nbfileops.jobs()) + "".join(capfd.readouterr())
    assert list(rows["name"]) == ["a.csv"]
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert stored
    assert SECRET.encode() not in stored + shown(rows).encode()


def test_a_row_from_another_kernel_asks_for_its_url(site):
    with pytest.raises(FileOpsError, match="Give the signed URL again"):
        nbfileops.read(f"{site}(signed-0123456789ab)/a.csv")


@pytest.mark.parametrize(
    "url",
    [
        "az://box/a.csv?sv=2024&sig={}",
        "s3://box/a.csv?X-Amz-Signature={}",
        "gs://box/a.csv?X-Goog-Signature={}",
        "webhdfs://127.0.0.1:1/a.csv?op=OPEN&delegation={}",
        "https://user:{}@127.0.0.1:1/a.csv",
    ],
)
def test_a_token_that_belongs_in_an_account_is_refused(url):
    with pytest.raises(FileOpsError, match="belongs in an account") as caught:
        nbfileops.stores.addresses.parse(url.format(SECRET))
    assert SECRET not in told(caught.value)
