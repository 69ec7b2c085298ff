"""Resolves the many paths of a frame or a list, at the cost of one for each folder."""

from collections.abc import Callable

from nbfileops.stores.contract import Store
from nbfileops.stores.locations import Location, Resolver


class Locator:
    """`resolve` takes a path and its account. It is asked about the first file of each folder."""

    def __init__(
        self, resolve: Callable[[object, str | None], Location], resolver: Resolver
    ) -> None:
        self._resolve = resolve
        self._folders: dict[tuple[str, str | None], tuple[Store, str]] = {}
        # These may lead elsewhere than the names beside them, as an account's own folder does.
        self._odd_names = {"", ".", "..", "~"} | {
            account.url[:-1].rpartition("/")[2].lower() for account in resolver.accounts.values()
        }

    def locate(self, path: object, account: str | None) -> Location:
        if not isinstance(path, str):
            return self._resolve(path, account)
        folder, _, name = path.rpartition("/")
        if "\\" in name or not name.isprintable() or name.lower() in self._odd_names:
            return self._resolve(path, account)
        if known := self._folders.get((folder, account)):
            return Location(known[0], known[1] + name)
        location = self._resolve(path, account)
        if folder[-1:] not in ("", "/") and location.path.rpartition("/")[2] == name:
            self._folders[folder, account] = location.store, location.path.removesuffix(name)
        return location
