"""The server removes a file that it hands out, and the read does not use all of it."""

import random
import tempfile

import pytest

import nbfileops
from nbfileops.api.inputs.gather import make_resolver
from nbfileops.widgets.state.preview import preview
from tests.core.parsing.test_types import parquet

pytestmark = pytest.mark.rigs("asyncssh", "pyftpdlib")
ROWS = b"n\n1\n2\n"


@pytest.fixture
def saved(place, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    user = "removes-on-open" if place.rig.name == "asyncssh" else "removes-when-sent"
    nbfileops.add_account("once", place.url.replace("tester@", f"{user}@"), **place.rig.settings)
    return lambda: {str(file): file.read_bytes() for file in tmp_path.glob("*.saved")}


@pytest.mark.parametrize("data", [ROWS, ROWS + b"3\n" * 200_000], ids=["small", "ranged"])
def test_a_look_at_the_first_rows_keeps_the_file(place, saved, capsys, data):
    place.put("a.csv", data)
    assert nbfileops.read("once:a.csv", rows=1)["n"].tolist() == [1]
    ((path, kept),) = saved().items()
    assert (kept == data, path in capsys.readouterr().out) == (True, True)


def test_a_file_is_not_lost_to_a_look_at_its_footer(place, saved):
    data = parquet(n=[random.Random(number).randbytes(1 << 20) for number in range(3)])
    place.put("a.parquet", data)
    assert len(nbfileops.read("once:a.parquet", rows=1)) == 1
    assert [kept == data for kept in saved().values()] == [True]


def test_only_a_file_that_failed_to_parse_is_kept(place, saved):
    place.put("a.csv", ROWS), place.put("b.json", b"{broken")
    assert len(nbfileops.read("once:", on_error="report")) == 2
    assert list(saved().values()) == [b"{broken"]


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "broken.parquet"])
def test_a_preview_keeps_the_file(place, saved, name):
    place.put(name, ROWS)
    note = preview(make_resolver().resolve(f"once:{name}"), len(ROWS)).note
    ((path, kept),) = saved().items()
    assert (kept, path in note) == (ROWS, True)
