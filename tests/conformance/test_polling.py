"""What a poll promises on every store."""

import nbfileops
from nbfileops.api.inputs.gather import make_resolver
from nbfileops.core import engine
from nbfileops.stores.contract import WriteOptions
from tests.core.polling.helpers import before_each_look, changes, follow, look, names


def test_a_slowly_written_file_is_reported_once_and_whole(place, monkeypatch, tmp_path):
    def grow(size):
        return lambda: place.put("slow.csv", b"x" * size)

    options = {"checkpoint": tmp_path / "c.ckpt", "auto_commit": True, "quiet": True}
    began = before_each_look(monkeypatch, *map(grow, (0, 1000, 2000, 3000)))
    whole = nbfileops.poll(place.url, settle=0.05, interval=0.06, timeout=90, **options)
    assert list(zip(whole["name"], whole["size"], strict=True)) == [("slow.csv", 3000)]
    assert len(began) >= 5
    assert look(place.url, **options).empty
    assert look(place.url + "slow.csv", **options).empty  # A stat agrees with a listing.


def test_our_own_upload_is_not_reported_before_it_is_published(place):
    target = make_resolver().resolve(place.url + "ours.bin")
    upload = engine.run(target.store.write(target.path, WriteOptions()))
    engine.run(upload.write(b"x" * 1_500_000))
    engine.run(upload.finish())
    assert look(place.url).empty
    engine.run(upload.commit())
    assert look(place.url)["size"].tolist() == [1_500_000]


def test_what_another_client_does_shows_at_the_next_look(place, monkeypatch):
    place.fill("old.csv", "stays.csv", "sub/")
    frame = follow(
        monkeypatch,
        place.url,
        None,
        lambda: place.put("a $x [1].csv"),
        lambda: place.put("old.csv", b"longer than before"),
        lambda: place.remove("a $x [1].csv"),
        lambda: place.put("last.csv"),
        events="new,modified,deleted",
        from_now=True,
    )
    assert changes(frame) == [
        ("a $x [1].csv", "new"),
        ("old.csv", "modified"),
        ("a $x [1].csv", "deleted"),
        ("last.csv", "new"),
    ]
    assert frame["detected"].is_unique


def test_done_files(place):
    place.fill("a/x/1.csv", "a/_temporary/0/2.csv", "b/3.csv", "4.csv", "5.csv")
    place.fill("a/_SUCCESS", "4.csv.done")
    assert names(look(place.url, done_file="_SUCCESS")) == ["a/x/1.csv"]
    assert names(look(place.url + "*.csv", done_file="{name}.done")) == ["4.csv"]
