"""The manual and the notebooks are current, and their examples run in a real kernel."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from docs.generate import pages
from nbfileops.magics.commands import COMMANDS
from tests import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def named(path):
    return str(path.relative_to(ROOT))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_generated_pages_are_current():
    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make docs`."


def test_links_lead_somewhere():
    for page in PAGES:
        for link, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")
        ):
            target = page.parent / link if link else page
            assert target.exists(), f"{named(page)} links to {link}"
            assert not anchor or anchor in anchors(target), f"{named(page)}: {link}#{anchor}"


def test_every_option_in_the_manual_exists():
    flags = {each.flag for command in COMMANDS.values() for each in command.options.values()}
    lines = [example for command in COMMANDS.values() for example in command.examples]
    for page in PAGES:
        lines += re.findall(r"%f(?:browse|poll|op|read) [^`\n]*|`--[^`]*", page.read_text("utf-8"))
    mentioned = {flag for line in lines for flag in re.findall(r"--[a-z][a-z-]*", line)}
    assert mentioned - flags <= {"--help", "--rigs"}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=named)
def test_examples_run(page, kernel):
    kernel.ok("nbfileops.demo()")
    for block in blocks(page, "python"):
        cell = kernel.run(block)
        assert cell.status == "ok", f"{block}\n{cell.error}"


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=named)
def test_notebooks_run_unattended(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Store it without outputs."
    NotebookClient(notebook, timeout=150, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("text/html" in output.get("data", {}) for output in outputs)
    assert [output["text"] for output in outputs if "Warning" in output.get("text", "")] == []
    assert list(tmp_path.iterdir()) == []
