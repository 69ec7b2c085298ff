"""Checks that a row's account still fits its path, which the user may have edited.

A stale account may lead to another server, and a row does not show whether its account was chosen
on purpose. So this kernel remembers where its commands have used each account.
"""

from os.path import commonprefix

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import folder_of
from nbfileops.stores.accounts import ANONYMOUS
from nbfileops.stores.locations import NO_ACCOUNT, Location, Resolver

# By account and store: the folder that holds every place where a command named the two together.
_used: dict[tuple[str, str], str] = {}


def note_use(location: Location) -> Location:
    """For a place whose account the command itself decided, not a row."""
    key, path = _key(location), location.path
    if f"{path}/" == location.store.account.path:
        path += "/"
    if key not in _used or not path.startswith(_used[key]):
        shared = commonprefix([_used.get(key, path), path])
        _used[key] = folder_of(shared)
    return location


def was_used(account: str, location: Location) -> bool:
    """Whether a command has reached a folder above this file through that account."""
    address = location.store.address
    folder = _used.get((account, address.root))
    return address.protocol != "local" and folder is not None and location.path.startswith(folder)


def check_account(location: Location, resolver: Resolver, column: str) -> None:
    """Refuses the account that `column` gave, where the URL alone could mean another server."""
    address, account = location.store.address, location.store.account
    row_account, _ = key = _key(location)
    if address.protocol == "local" or was_used(row_account, location):
        return
    own = account.address
    is_its_store = own is None or (own.bucket in ("", address.bucket) and _same_user(location))
    try:
        usual = resolver.resolve(location.url).account
    except FileOpsError as failure:
        is_among_equals = own and is_its_store and location.path.startswith(account.path)
        if failure.code == "ambiguous" and is_among_equals:
            return
        raise
    if usual == account.name or (usual is None and (is_its_store or key in _used)):
        return
    raise ambiguous_account(location, row_account, usual, column)


def ambiguous_account(
    location: Location, row_account: str, usual: str | None, column: str
) -> FileOpsError:
    cure = f"--{column.replace('_', '-')} {row_account or repr(row_account)}"
    return error(
        "ambiguous",
        f"{location} belongs to {_title(usual)}, but its row has {_title(row_account)}. "
        f"Drop the {column} column for the first, or add {cure} for the second.",
    )


def _same_user(location: Location) -> bool:
    account = location.store.account
    user = (account.address and account.address.user) or account.settings.get("username")
    return not user or location.store.address.user in ("", user)


def _key(location: Location) -> tuple[str, str]:
    name = location.account
    return name if name and name != ANONYMOUS else NO_ACCOUNT, location.store.address.root


def _title(account: str | None) -> str:
    return f"the account {account}" if account else "the default login"
