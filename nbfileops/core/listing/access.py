"""Who may read the files of a listing, for --acl."""

from nbfileops.base.errors import FileOpsError
from nbfileops.base.tasks import each
from nbfileops.core.listing.found import Found
from nbfileops.core.run import Run
from nbfileops.stores.contract import Store
from nbfileops.stores.entries import Entry


def require_acl(store: Store) -> None:
    if not store.abilities.acl:
        raise store.unsupported("report access rights. Leave out --acl")


async def access_columns(found: Found, run: Run) -> dict[str, list[object]]:
    """`public` and `owner` for each entry, and the failure where they could not be read."""
    store = found.folder.store
    require_acl(store)

    async def look(entry: Entry) -> tuple[object, ...]:
        status = "virtual" if entry.virtual else "exists"
        if entry.virtual or not store.address.bucket:
            return None, None, status, None, None
        try:
            access = await run.retrying(lambda: store.access(entry.path), store)
        except FileOpsError as failure:
            if run.on_error == "stop":
                raise
            return None, None, "failed", failure.code, failure.message
        return access.public, access.owner, status, None, None

    rows = await each(found.to_entries(), look, store.abilities.concurrency)
    names = ("public", "owner", "status", "error", "message")
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}
