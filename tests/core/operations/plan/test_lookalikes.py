"""Names that differ only in their Unicode form."""

from unicodedata import normalize

import pytest

import nbfileops
from nbfileops import browse, copy, delete, mkdir, move, rename
from tests.core.operations.helpers import refused
from tests.wrapping import counting

ONE, TWO = (normalize(form, "résumé") for form in ("NFC", "NFD"))
MIXED = ONE[:2] + TWO[3:]
some = pytest.mark.rigs("local", "moto")
either_way = pytest.mark.parametrize(("typed", "stored"), [(ONE, TWO), (TWO, ONE), (ONE, MIXED)])


def test_an_exclude_protects_both_forms(place):
    place.fill(f"old/{TWO}/cv.txt", f"old/b/{ONE}", "old/a")
    delete(place.url + "old/", exclude=ONE, yes=True)
    assert set(place.files()) == {f"old/{TWO}/cv.txt", f"old/b/{ONE}"}


@some
@either_way
def test_an_exclude_may_start_with_the_listed_folder(place, typed, stored):
    place.fill(f"{stored}/keep", f"{stored}/a")
    delete(f"{place.url}{stored}/", exclude=f"{typed}/keep", yes=True)
    assert set(place.files()) == {f"{stored}/keep"}


@some
@either_way
def test_patterns_find_what_is_seen(place, typed, stored):
    place.put(f"d/{stored}.csv", b"a\n1\n")
    place.put(f"d/{stored}/x.csv", b"a\n2\n")
    place.put("d/resume.csv", b"a\n3\n")
    top = place.url + "d/"
    for pattern in (f"{typed}.*", f"*{typed}.csv", f"r[{normalize('NFD', 'é')}]sum?.csv"):
        assert list(browse(top + pattern)["name"]) == [f"{stored}.csv"], pattern
    assert list(browse(top + "re*")["name"]) == ["resume.csv"]
    for pattern in (f"d/{typed}/*", f"*/{typed}/*"):
        assert list(browse(place.url + pattern)["name"]) == ["x.csv"], pattern
    assert len(browse(f"{top}{typed.upper()}/*", ignore_case=True)) == 1
    assert list(nbfileops.read(top, filter=f"{typed}.csv")["a"]) == [1]
    assert len(nbfileops.poll(f"{top}{typed}*", timeout=0, settle=0)) == 1


@some
@either_way
def test_a_missing_name_says_that_its_lookalike_exists(place, typed, stored):
    place.fill(f"{stored}/{stored}.csv")
    for path, code in ((f"{typed}/{typed}.csv", "source"), (f"{typed}/", "folder")):
        url = place.url + path
        for command in (
            lambda url: browse(url, if_empty="ignore"),
            lambda url: delete(url, yes=True, if_empty="ignore"),
            lambda url: delete([url], yes=True),
            nbfileops.read,
        )[: 4 if code == "source" else 3]:
            with refused(f"{code}_not_found", place, match="another Unicode form"):
                command(url)


def test_update_makes_no_second_file_or_folder(place, local):
    place.put(f"{TWO}/{TWO}.txt", b"old")
    local.put(f"{ONE}/{ONE}.txt", b"newer")
    local.put(f"{ONE}/b", b"b")
    copy(local.url, place.url, overwrite=True)
    assert place.files() == {f"{TWO}/{TWO}.txt": b"newer", f"{TWO}/b": b"b"}
    assert set(copy(local.url, place.url, if_exists="update")["status"]) == {"skipped"}
    assert len(place.files()) == 2


@some
@either_way
def test_a_lookalike_target_exists(place, local, typed, stored):
    place.put(stored, b"old")
    source = local.put(typed)
    with refused("target_exists", place, local):
        move(source, place.url)
    assert list(move(source, place.url, if_exists="skip")["status"]) == ["skipped"]
    assert place.files() == {stored: b"old"}


@some
def test_many_decomposed_targets_are_seen(place, local):
    names = [f"{TWO[:2]}{accent}x" for accent in "\u0301\u0300\u0302"]
    for each in (place, local):
        each.fill(*names)
    assert set(copy(local.url, place.url, if_exists="skip")["status"]) == {"skipped"}


@some
def test_lookalikes_in_one_plan_collide_unless_the_source_has_both(place, capsys):
    place.fill(f"a/{ONE}", f"b/{TWO}", f"c/{ONE}", f"c/{TWO}")
    with refused("collision", place):
        copy([f"{place.url}a/{ONE}", f"{place.url}b/{TWO}"], place.url + "t/")
    copy(place.url + "c/", place.url + "t/")
    assert {f"t/{ONE}", f"t/{TWO}"} <= set(place.files())
    assert "stay apart" in capsys.readouterr().out


@some
def test_only_rename_changes_the_form_of_a_name(place):
    place.fill(TWO, f"d/{TWO}/a")
    with refused("same_file", place):
        move(place.url + TWO, place.url + ONE, overwrite=True)
    rename(place.url + TWO, ONE)
    rename(f"{place.url}d/{TWO}", ONE)
    assert set(place.files()) == {ONE, f"d/{ONE}/a"}


@some
def test_a_target_folder_is_found_in_its_stored_form(place):
    place.fill("a", f"{TWO}/b")
    assert list(mkdir(place.url + ONE)["status"]) == ["skipped"]
    move(place.url + "**", f"{place.url}{ONE}/", glob=True)
    assert set(place.files()) == {f"{TWO}/a", f"{TWO}/b"}


def test_a_read_only_folder_is_guarded_in_both_forms(local):
    local.fill(f"{TWO}/a", "b")
    nbfileops.add_account("kept", local.url + ONE, read_only=True)
    with refused("read_only", local):
        delete(f"{local.url}{TWO}/a")
    with refused("read_only", local):
        copy(local.url + "b", f"{local.url}{TWO}/")


def test_the_requests_for_accented_names_do_not_grow_with_their_number(local, s3):
    local.fill(*(f"{ONE}{number}" for number in range(30)))
    with counting(s3) as calls:
        copy(local.url, s3.url, dry_run=True)
    assert calls["list_page"] + calls["stat"] < 6
