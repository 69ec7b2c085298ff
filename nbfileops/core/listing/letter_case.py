"""For --ignore-case: the folders that a pattern's typed folders stand for."""

from dataclasses import replace

from nbfileops.base.errors import Codes, FileOpsError
from nbfileops.base.unicode_forms import composed
from nbfileops.core.listing.patterns import Pattern, Token, escape_regex
from nbfileops.core.listing.selection import Selection
from nbfileops.core.listing.sources import Interpretation
from nbfileops.core.listing.walk import Walk
from nbfileops.core.run import Progress, Run
from nbfileops.stores.locations import Location

_UNLISTABLE: Codes = ("folder_not_found", "not_a_folder", "access_denied", "unsafe_name")


async def folders_in_any_case(meaning: Interpretation, run: Run) -> list[Location]:
    """Where no folder is found, gives the one that was typed."""
    # A name that cannot be listed beside the wanted one is no concern of the command.
    uncounted = replace(run, on_error="report", progress=Progress(), pages=0)
    folders = [meaning.top]
    for name in meaning.typed:
        folders = [each for folder in folders for each in await _named(folder, name, uncounted)]
        run.pages, uncounted.pages = run.pages + uncounted.pages, 0
    return folders


async def _named(parent: Location, name: str, run: Run) -> list[Location]:
    typed = parent.child(f"{name}/")
    if name.swapcase() == name:
        return [typed]
    selection = Selection(type="any", markers=False)
    try:
        found = await Walk(parent, selection, run, _in_any_case(composed(name))).found()
    except FileOpsError as failure:
        if not failure.has_code(*_UNLISTABLE):
            raise
        return [typed]
    if unlisted := dict(found.failures).get(parent.path):
        raise unlisted
    entries = found.to_entries()
    folders = [parent.at(entry.path) for entry in entries if entry.type == "folder"]
    links = [parent.at(entry.path).as_folder() for entry in entries if entry.type == "link"]
    # A link beside a folder of its name mostly leads there, and would give each file twice.
    return folders + [link for link in links if link == typed or not folders] or [typed]


def _in_any_case(name: str) -> Pattern:
    """With the first letter spelled out in both cases, so that a server lists only those."""
    start = next(at for at, character in enumerate(name) if character.swapcase() != character)
    heads = {
        name[:start] + each for each in (name[start], name[start].lower(), name[start].upper())
    }
    choices = tuple(Pattern.literal(head).tokens for head in sorted(heads))
    head = Token(f"(?:{'|'.join(map(escape_regex, sorted(heads)))})", choices=choices)
    return Pattern((head, Token(f"(?i:{escape_regex(name[start + 1 :])})")))
