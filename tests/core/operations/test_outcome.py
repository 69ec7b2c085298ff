"""A step's outcome has one owner, so that its row is true whenever it is read."""

import ast
from pathlib import Path

import nbfileops
from nbfileops.core.operations import outcome

OWNED = {"status", "failure", "message", "verified", "arrived", "unanswered"}


def test_no_other_module_assigns_to_an_outcome():
    paths = set(Path(nbfileops.__file__).parent.rglob("*.py")) - {Path(outcome.__file__)}
    users = [path for path in paths if "Step" in path.read_text()]
    assignments = [
        f"{path.name}:{node.lineno}"
        for path in users
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if node.attr in OWNED and ast.unparse(node.value) != "self"
    ]
    assert users
    assert assignments == []
