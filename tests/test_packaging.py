"""What the package declares, and installs into empty environments, as users would make them."""

import ast
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from tests import ROOT

SESSION = """
%load_ext nbfileops
listed = %fbrowse in/*.csv
new = %fpoll in/ --timeout 0 --settle 0
moved = %fop move $listed out/
print("RESULT", *listed["name"], *new["status"], *moved["status"])
%fbrowse s3://bucket/
"""


# Folders that several distributions share.
NAMESPACES = {
    "azure.core": "azure-core",
    "azure.identity": "azure-identity",
    "azure.storage": "azure-storage-blob",
    "google.auth": "google-auth",
    "google.cloud": "google-cloud-storage",
    "google.oauth2": "google-auth",
}


def declared(*without):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = {"": project["dependencies"], **project["optional-dependencies"]}
    found = [Requirement(line) for name in groups.keys() - without for line in groups[name]]
    return [each for each in found if each.name != "nbfileops"]


def imported(folder):
    """The modules that its files import, also by `require` and `import_module`."""
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module, level=0):
                    yield module
                case ast.Call(ast.Name("require" | "import_module"), [ast.Constant(module), *_]):
                    yield module


@pytest.mark.parametrize(
    ("folder", "without"), [("nbfileops", ["test", "dev"]), ("tests", ["dev"]), ("benchmarks", [])]
)
def test_every_package_that_is_imported_is_declared(folder, without):
    own = {*sys.stdlib_module_names, "nbfileops", "tests", "benchmarks", "docs"}
    providers, needed = packages_distributions(), set()
    for module in imported(folder):
        parts = module.split(".")
        if parts[0] not in own:
            name = NAMESPACES.get(".".join(parts[:2])) or providers.get(parts[0], parts)[0]
            needed.add(canonicalize_name(name))
    assert "pyarrow" in needed
    assert needed - {canonicalize_name(each.name) for each in declared(*without)} == set()


def test_the_pinned_versions_are_within_the_declared_bounds():
    pinned = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().split())
    assert [str(each) for each in declared() if pinned[each.name] not in each.specifier] == []
    unbounded = [each for each in declared("test", "dev") if ">=" not in str(each.specifier)]
    assert unbounded == []


def run(*command, **keywords):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the working tree as it stands."""
    copy = tmp_path / "checkout"
    shutil.copytree(ROOT / "nbfileops", copy / "nbfileops")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    git = ("git", "-C", copy, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for step in (("init", "-q"), ("add", "."), ("commit", "-qm", "Test")):
        run(*git, *step)
    return copy


@pytest.mark.timeout(600)
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_the_base_install_runs_the_main_magics(form, checkout, tmp_path):
    uv, venv, work = find_uv_bin(), tmp_path / "venv", tmp_path / "work"
    source = f"nbfileops @ git+file://{checkout}"
    if form == "wheel":
        run(uv, "build", "--wheel", "-p", sys.executable, checkout, "-o", tmp_path / "dist")
        (source,) = (tmp_path / "dist").glob("*.whl")
    run(uv, "venv", "-p", sys.executable, venv)
    run(uv, "pip", "install", "-p", venv, "-c", ROOT / "constraints.txt", source, cwd=tmp_path)
    assert list(venv.glob("lib/*/site-packages/nbfileops/widgets/**/*.css"))

    (work / "in").mkdir(parents=True)
    (work / "in/a.csv").write_text("x")
    terminal = (venv / "bin/ipython", "--simple-prompt", "--no-banner", "--no-confirm-exit")
    shown = run(*terminal, input=SESSION, cwd=work)
    assert "RESULT a.csv new moved" in shown
    assert 'pip install ".[s3]"' in shown
    assert "Traceback" not in shown
    assert (work / "out/a.csv").read_text() == "x"
