"""--ignore-case, for the folders before the first wildcard."""

import os

import pytest

import nbfileops
from nbfileops import browse, delete
from nbfileops.api.inputs.gather import make_resolver
from nbfileops.base.errors import error
from tests.core.operations.helpers import refused
from tests.core.polling.helpers import changes, look

both = pytest.mark.rigs("local", "moto")


def found(place, pattern):
    return [path.removeprefix(place.url) for path in browse(pattern, ignore_case=True)["path"]]


@pytest.mark.rigs("local", "moto", "samba")
def test_typed_folders_match_in_any_case(place):
    place.fill("data/2026/_Été/a.csv", "data/2026/_Été/b.txt", "database/2026/_Été/c.csv")
    pattern = place.url + "DATA/2026/_éTÉ/*.CSV"
    assert found(place, pattern) == ["data/2026/_Été/a.csv"]
    assert list(browse(pattern, ignore_case=True)["relative_path"]) == ["a.csv"]
    with refused("folder_not_found", match="data/none"):
        browse(place.url + "DATA/none/*", ignore_case=True)
    assert len(delete(pattern, glob=True, ignore_case=True, yes=True)) == 1


@both
def test_two_spellings_are_both_listed_and_stop_an_operation(place):
    place.fill("data/a.csv", "Data/b.csv", "DATA/c.txt", "dAta")
    assert found(place, place.url + "data/*.csv") == ["Data/b.csv", "data/a.csv"]
    with refused("ambiguous", place, match="Data/ and .*data/"):
        delete(place.url + "data/*.csv", glob=True, ignore_case=True, yes=True)
    delete(place.url + "data/*.txt", glob=True, ignore_case=True, yes=True)
    assert set(place.files()) == {"data/a.csv", "Data/b.csv", "dAta"}


def test_folders_that_were_not_typed_keep_their_case(local, monkeypatch):
    local.fill("work/data/a.csv", "WORK/data/b.csv")
    monkeypatch.chdir(local.url + "work")
    monkeypatch.setenv("HOME", local.url + "work")
    nbfileops.add_account("desk", local.url + "work")
    for pattern in ("DATA/*", "./DATA/*", "~/DATA/*", "desk:DATA/*", "sldb:///DATA/*", "*/*"):
        assert found(local, pattern) == ["work/data/a.csv"], pattern


def test_a_link_is_followed_unless_it_doubles_a_folder(local):
    local.fill("data/a.csv")
    for link in ("DATA", "latest"):
        os.symlink("data", local.url + link)
    assert found(local, local.url + "Data/*") == ["data/a.csv"]
    assert found(local, local.url + "LATEST/*") == ["latest/a.csv"]


def test_only_ignoring_case_lists_the_folders_above_and_a_refusal_there_is_no_fault(
    s3, monkeypatch
):
    s3.fill("data/a.csv")
    store = make_resolver().resolve(s3.url).store
    list_page, asked = store.list_page, []

    async def guarded(query):
        asked.append(query.folder + query.prefix)
        if not query.folder:
            raise error("access_denied", "Only below the folder.")
        return await list_page(query)

    monkeypatch.setattr(store, "list_page", guarded)
    browse(s3.url + "data/*.csv")
    assert asked == [s3.folder + "data/"]
    assert found(s3, s3.url + "DATA/*.csv") == ["data/a.csv"]
    assert {s3.folder + "d", s3.folder + "D"} < set(asked)


@both
def test_a_checkpoint_knows_the_files_of_another_spelling(place, tmp_path):
    place.fill("data/a.csv", "data/b.csv")
    options = {"ignore_case": True, "checkpoint": tmp_path / "seen", "auto_commit": True}
    options["events"] = "new,deleted"
    assert len(look(place.url + "DATA/*.csv", **options)) == 2
    place.remove("data/a.csv")
    assert changes(look(place.url + "DATA/*.csv", **options)) == [("a.csv", "deleted")]
