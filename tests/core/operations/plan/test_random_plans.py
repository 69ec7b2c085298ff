"""Seeded moves and copies within a small, crowded tree, where most steps cross one another."""

import os
import random

import pandas as pd
import pytest

import nbfileops
from tests.core.operations.helpers import everything

ROUNDS = int(os.environ.get("NBFILEOPS_SCHEDULES", 120))


def some_path(chance):
    return "/".join(chance.choices("abc", k=chance.choice([1, 1, 2, 2, 3])))


def draw(chance, place, top):
    paths = {some_path(chance) + "/" * (chance.random() < 0.15) for _ in range(7)}
    if place.rig.name == "local":
        paths = {p for p in paths if not any(other.startswith(f"{p}/") for other in paths)}
    place.fill(*(top + path for path in paths))
    url, known = place.url + top, sorted(paths)
    options = {
        "if_exists": chance.choice(["error", "overwrite", "overwrite", "skip", "update"]),
        "recursive": chance.random() < 0.5,
        "flatten": chance.random() < 0.1,
    }
    target = url + some_path(chance) + chance.choice(["", "/"])
    match chance.choice(["name", "pattern", "list", "frame", "frame"]):
        case "name":
            return url + chance.choice(known)[: chance.choice([1, 2, 3, 9])], target, options
        case "pattern":
            pattern = chance.choice(["*", "**", "*/*", "a/**", "[ab]"])
            return url + pattern, target, options | {"glob": True}
        case "list":
            return [url + chance.choice(known)[:3] for _ in range(3)], target, options
    sources = chance.sample(known, min(3, len(known)))
    targets = [chance.choice([*known, some_path(chance)]) for _ in sources]
    return pd.DataFrame({"path": sources, "target": targets}).map(url.__add__), None, options


@pytest.mark.rigs("local", "moto")
def test_the_rows_account_for_every_byte(place):
    done = 0
    for seed in range(ROUNDS if place.rig.name == "local" else ROUNDS // 10):
        chance, place = random.Random(seed), place.rig.place()
        source, target, options = draw(chance, place, "top/")
        operate = chance.choice([nbfileops.move, nbfileops.move, nbfileops.copy])
        before, tree = place.files(), everything(place)
        plan = operate(source, target, dry_run=True, quiet=True, **options)
        assert everything(place) == tree, seed
        rows = operate(source, target, on_error="report", quiet=True, **options)
        assert rows["path"].tolist() == plan["path"].tolist(), seed
        files = rows[(rows["type"] == "file") & rows["status"].isin(["moved", "copied"])]
        pairs = [
            (row.path.removeprefix(place.url), row.target.removeprefix(place.url))
            for row in files.itertuples()
        ]
        gone = {path for path, _ in pairs} if operate is nbfileops.move else set()
        expected = {path: data for path, data in before.items() if path not in gone}
        expected |= {new: before[old] for old, new in pairs}
        after = place.files()
        if options["if_exists"] == "overwrite":  # A folder may take the place of a file.
            folders = rows[rows["type"] == "folder"]["target"].dropna()
            for name in {url.removeprefix(place.url)[:-1] for url in folders} - after.keys():
                expected.pop(name, None)
            after = {path: data for path, data in after.items() if not path.endswith(".old")}
        assert after == expected, f"{seed} {options}\n{rows.to_string()}"
        sources = {url.removeprefix(place.url) for url in rows["path"]} & before.keys()
        kept = before if options["if_exists"] in ("error", "skip") else sources
        assert {before[path] for path in kept} <= set(place.files().values()), seed
        surprises = (plan["status"] == "planned") & (rows["status"] == "failed")
        assert set(rows[surprises]["error"]) <= {"folder_not_empty"}, f"{seed}\n{rows.to_string()}"
        done += len(pairs)
    assert done > ROUNDS / 20
