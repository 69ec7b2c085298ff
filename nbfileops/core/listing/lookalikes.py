"""Finds how a store spells a path that may be stored in another Unicode form."""

from collections import defaultdict
from collections.abc import Container, Iterable

from nbfileops.base.errors import MISSING, FileOpsError, NotFoundError
from nbfileops.base.secrets import redact
from nbfileops.base.unicode_forms import composed, has_other_forms
from nbfileops.core.listing.lookup import stat, stored_names
from nbfileops.core.run import Run
from nbfileops.stores.contract import Store
from nbfileops.stores.locations import Location


class LookalikeError(NotFoundError):
    """The name is missing, but exists in another Unicode form."""


async def as_stored(
    locations: Iterable[Location],
    run: Run,
    *,
    fixed: Container[tuple[Store, str]] = (),
    look: bool = True,
) -> dict[Location, Location]:
    """The locations that change when each part is spelled like the look-alike that exists.

    Look-alikes of which none exists are spelled like the first. A part is left alone where the
    composed path up to it is in `fixed`.
    """
    parts = {each: each.path.split("/") for each in locations if has_other_forms(each.path)}
    for level in range(max(map(len, parts.values()), default=0)):
        names: dict[Store, dict[str, list[list[str]]]] = defaultdict(lambda: defaultdict(list))
        for location, split in parts.items():
            if level < len(split) and has_other_forms(split[level]):
                path = "/".join(split[: level + 1])
                if (location.store, composed(path)) not in fixed:
                    names[location.store][path].append(split)
        for store, users in names.items():
            stored = await stored_names(store, users, run) if look else {}
            first: dict[str, str] = {}
            for path, splits in users.items():
                spelling = stored.get(path) or first.setdefault(composed(path), path)
                for split in splits:
                    split[level] = spelling.split("/")[level]
    spelled = {each: each.at("/".join(split)) for each, split in parts.items()}
    return {old: new for old, new in spelled.items() if old != new}


async def lookalike_of(location: Location, run: Run) -> Location | None:
    """What exists under another spelling of a missing location."""
    other = (await as_stored([location], run)).get(location)
    if other and (await stat(other, run) or await stat(other.as_folder(), run)):
        return other
    return None


async def explained(failure: FileOpsError, location: Location, run: Run) -> FileOpsError:
    """The failure, naming the look-alike of a missing location if there is one."""
    other = await lookalike_of(location, run) if failure.has_code(*MISSING) else None
    if other is None:
        return failure
    message = (
        f"There is no {location}, but there is {other.url!a}, which looks the same in another "
        "Unicode form. Use that spelling, or a pattern, which matches both."
    )
    return LookalikeError(failure.code, redact(message))


def is_absent(failure: FileOpsError) -> bool:
    """Whether nothing is there, not even a look-alike."""
    return failure.has_code(*MISSING) and not isinstance(failure, LookalikeError)
