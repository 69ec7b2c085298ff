"""Ordinary slips, and commands that are used together."""

import pytest

from nbfileops import copy, delete, move, poll
from tests.core.operations.helpers import refused, statuses
from tests.wrapping import wrapped

pytestmark = pytest.mark.rigs("local", "moto")


@pytest.mark.parametrize("line", ["delete $rows --yes", "move $rows ${url}out/"])
def test_a_row_dropped_from_a_plan_stays_though_the_line_still_has_r(place, shell, line):
    place.fill("d/a", "d/s/keep", "d/t/b")
    plan = shell.run(f"%fop {line} -r --dry-run", rows=place.url + "d", url=place.url)
    shell.run(f"%fop {line} -r", rows=plan[plan["name"] != "keep"])
    assert {path for path in place.files() if path.startswith("d/")} == {"d/s/keep"}


def test_failed_rows_fed_back_with_r_do_not_take_what_was_left_out(place):
    place.fill("d/a", "d/keep")
    plan = delete(place.url + "d", exclude="keep", dry_run=True)
    place.put("d/a", b"changed")
    rows = delete(plan, yes=True, on_error="report")
    delete(rows[rows["status"] == "failed"], recursive=True, allow_changed=True, yes=True)
    assert set(place.files()) == {"d/keep"}


def test_a_dry_run_shows_the_folders_that_will_be_kept(place):
    place.fill("d/s/a", "d/t/b", "d/keep", "out/d/s/a")
    plan = move(place.url + "d", place.url + "out/", dry_run=True)
    folders = plan[plan["type"] == "folder"]
    assert statuses(folders) == {"d/": "skipped", "d/s/": "skipped", "d/t/": "planned"}
    move(plan[plan["name"] != "keep"], overwrite=True, recursive=True)
    assert {path for path in place.files() if path.startswith("d/")} == {"d/keep"}
    assert "will be kept if" in delete(place.url + "d", exclude="keep", dry_run=True)["message"][0]


def test_an_inbox_that_is_polled_with_its_done_folder_does_not_nest_it(place, capsys):
    place.fill("in/a", "in/done/b", "in/done2/c")
    rows = poll(place.url + "in/", recursive=True, timeout=0, settle=0)
    assert statuses(move(rows, place.url + "in/done/"))["done/b"] == "skipped"
    assert set(place.files()) == {"in/done/a", "in/done/b", "in/done/done2/c"}
    assert "--exclude" in capsys.readouterr().out


def test_a_success_marker_arrives_after_its_folder(place):
    place.fill("d/_SUCCESS", "d/day/_SUCCESS", "d/day/part-0", "d/part-0")
    there = {}

    async def note_what_is_there(name, path, call, data):
        if name in ("commit", "copy_from"):
            arrived = {each[4:] for each in place.files() if each.startswith("out/")}
            there[path.partition("/out/")[2]] = {each for each in arrived if each[-5:] != ".part"}
        return await call(data)

    with wrapped(note_what_is_there, place):
        copy(place.url + "d/", place.url + "out/")
    assert there["day/_SUCCESS"] == {"part-0", "day/part-0"}
    assert there["_SUCCESS"] == {"part-0", "day/part-0", "day/_SUCCESS"}


def test_a_success_marker_does_not_arrive_without_its_folder(place):
    place.fill("d/x/_SUCCESS", "d/x/part-0", "d/y/_SUCCESS", "d/y/part-0", "out/x/part-0")
    rows = copy(place.url + "d/", place.url + "out/", on_error="report")
    assert statuses(rows)["x/_SUCCESS"] == "folder_incomplete"
    assert {"out/x/_SUCCESS", "out/y/_SUCCESS"} & set(place.files()) == {"out/y/_SUCCESS"}
    copy(rows[rows["status"] == "failed"], overwrite=True)
    assert "out/x/_SUCCESS" in place.files()


def test_messages_name_the_slip(place):
    place.fill("a", "done/b")
    with refused("target_exists", place, match="End it in / to go into it"):
        move(place.url + "a", place.url + "done")
    rows = poll(place.url, timeout=0, settle=0)
    delete(rows, yes=True)
    with refused("source_not_found", place, match="gone since it was listed"):
        move(rows, place.url + "done/")


def test_a_plan_whose_targets_were_edited_to_another_store_runs(place, local):
    place.put("a")
    plan = copy(place.url + "a", place.url + "b", dry_run=True)
    copy(plan.assign(target=local.url + "b"))
    assert local.files() == {"b": b"a"}
