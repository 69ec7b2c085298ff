"""Rows, excludes and patterns choose exactly the files that were meant."""

from pathlib import Path

import pandas as pd
import pytest

import nbfileops
from nbfileops import FileOps, FileOpsError, browse, delete
from nbfileops.api.inputs.locator import Locator

both = pytest.mark.rigs("local", "moto")


def relative(*locations, **options):
    return list(browse(*locations, **options)["relative_path"])


@both
def test_an_exclude_protects_the_name_that_it_spells(place):
    place.fill("d/r[1].csv", "d/r2.csv")
    delete(place.url + "d/", exclude="r[1].csv", yes=True)
    assert list(place.files()) == ["d/r[1].csv"]


@both
@pytest.mark.parametrize("exclude", ["d[1]/keep", "./d[1]/keep/", "up/d[1]/k*/*"])
def test_an_exclude_may_start_with_the_listed_folder(place, exclude):
    place.fill("up/d[1]/keep/a", "up/d[1]/sub/keep/b", "up/d[1]/c")
    delete(place.url + "up/d[1]/", exclude=exclude, yes=True)
    assert list(place.files()) == ["up/d[1]/keep/a"]


def test_an_exclude_that_is_a_full_path_protects_or_is_refused(local, s3):
    local.fill("keep/a", "b")
    assert relative(local.url, recursive=True, exclude=local.url + "keep") == ["b"]
    with pytest.raises(FileOpsError, match="relative_path"):
        delete(browse(local.url, recursive=True), exclude=local.url + "keep", yes=True)
    for exclude in (s3.url + "keep", "moto:keep", "~/keep", "../keep"):
        with pytest.raises(FileOpsError, match="below the listed folder"):
            browse(s3.url, exclude=exclude)
    assert len(local.files()) == 2


def test_an_empty_list_of_filters_does_not_select_everything(local):
    local.fill("a")
    with pytest.raises(FileOpsError, match="not an empty list"):
        delete(local.url, filter=[], yes=True)
    assert relative(local.url, exclude=[], filter=None) == ["a"]


@pytest.mark.parametrize(
    "pattern", ["*/..", "**/../*.csv", "*/./a.csv", "{sub,./sub}/*", "{,sub}/*"]
)
def test_dots_after_a_wildcard_are_refused(local, pattern):
    local.fill("d/sub/a.csv", "d/b.csv")
    with pytest.raises(FileOpsError, match="after its first wildcard"):
        delete(f"{local.url}d/{pattern}", glob=True, yes=True)
    assert len(local.files()) == 2
    assert relative(f"{local.url}d/sub/../*.csv") == ["b.csv"]


@both
def test_rows_are_filtered_by_their_relative_path(place):
    place.fill("a.csv", "keep/k.csv", "sub/s.csv", "sub/t.txt")
    rows = browse(place.url, recursive=True)
    assert relative(rows, exclude="keep") == ["a.csv", "sub/s.csv", "sub/t.txt"]
    assert relative(rows, filter="*.txt", recursive=True) == ["sub/t.txt"]
    assert relative(rows, filter="sub/*.csv") == ["sub/s.csv"]
    polled = nbfileops.poll(rows, filter="sub/*.csv", timeout=0, settle=0)
    assert list(polled["relative_path"]) == ["sub/s.csv"]
    blanks = browse(rows, filter="a.csv", if_empty="row", pass_through=True)
    assert (len(blanks), blanks["path"].count()) == (4, 1)


def test_many_rows_are_listed_without_a_request_each(s3, monkeypatch):
    s3.fill(*(f"{folder}/{number}" for folder in "ab" for number in range(10)))
    rows = browse(s3.url, recursive=True)
    s3.remove("a/3")
    store = nbfileops.api.inputs.gather.make_resolver().resolve(s3.url).store
    stat, asked = store.stat, []
    monkeypatch.setattr(store, "stat", lambda path, **how: asked.append(path) or stat(path, **how))
    again = browse(rows.sample(frac=1, random_state=1), on_error="report")
    there = again["status"] == "exists"
    pd.testing.assert_frame_equal(again[there], rows[there])
    assert list(again["error"][~there]) == ["source_not_found"]
    assert len(asked) == 1


def test_a_passed_through_filter_does_not_make_files_folders(local):
    local.fill("a.csv", "b.txt")
    found = browse(pd.DataFrame({"path": [local.url], "filter": ["*.csv"]}), pass_through=True)
    delete(found, yes=True)
    assert list(local.files()) == ["b.txt"]


def test_a_frame_may_be_indexed_by_path(local):
    local.fill("a")
    assert relative(browse(local.url).set_index("path")) == ["a"]


def test_a_frame_without_accounts_keeps_its_own_beside_one_with_them(local, s3):
    local.fill("a")
    s3.fill("b")
    both_stores = browse(browse(local.url), browse(s3.url).drop(columns="account"))
    assert list(both_stores["account"].fillna("")) == ["", "moto"]


@pytest.mark.parametrize("target", [Path("s3://lake/x"), " s3://lake/x", "'s3://lake/x'"])
def test_a_damaged_url_is_no_local_target(local, monkeypatch, target):
    local.fill("a")
    monkeypatch.chdir(local.url)
    with pytest.raises(FileOpsError, match="URL"):
        nbfileops.move("a", target)
    assert list(local.files()) == ["a"]


def test_an_empty_project_root_is_the_working_folder(local, monkeypatch):
    local.fill("a")
    monkeypatch.chdir(local.url)
    FileOps.instance().project_root = ""
    assert relative("sldb:///") == ["a"]


def test_an_account_name_survives_csv():
    with pytest.raises(FileOpsError, match="CSV"):
        nbfileops.add_account("NA", "s3://lake")


def test_a_password_with_an_at_and_a_slash_is_not_read_as_host_and_path():
    with pytest.raises(FileOpsError, match="%2F") as caught:
        nbfileops.add_account("vendor", "ftp://etl:top@sec/marker@127.0.0.1/in")
    assert "marker" not in str(caught.value)


@pytest.mark.parametrize("option", ["filter", "exclude", "prefix"])
def test_a_name_that_is_not_unicode_is_refused_in_an_option(local, option):
    with pytest.raises(FileOpsError, match="valid Unicode"):
        browse(local.url, **{option: "caf\udce9"})


def test_a_leading_slash_ties_an_exclude_to_the_top(local):
    local.fill("d/keep", "d/d/keep")
    assert relative(local.url + "d/", recursive=True, exclude="/d/keep") == ["keep"]


def test_a_path_among_many_leads_where_it_would_alone(s3):
    nbfileops.add_account("inner", s3.url + "In", **s3.rig.settings)
    nbfileops.add_account("desk", "/srv/desk")
    folders = [s3.url, "s3:///", "/", "/srv/", "./", "~/", "desk:a/", "sftp://127.0.0.1/"]
    paths = [folder + name for folder in folders for name in ("a", "b", "In", "desk")]
    paths += ["/srv/..", "/srv/.", "/srv/", "sftp://127.0.0.1/~", "smb://127.0.0.1/a", "a", "b"]
    paths += ["smb://127.0.0.1/b"]
    resolver = nbfileops.api.inputs.gather.make_resolver()
    locator = Locator(lambda path, account: resolver.resolve(path, account=account), resolver)
    assert [locator.locate(path, None) for path in paths] == list(map(resolver.resolve, paths))
