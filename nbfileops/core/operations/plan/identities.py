"""One spelling for each place, as far as the stores can tell. Each folder is asked for once."""

from collections.abc import Iterable

from nbfileops.base.errors import FileOpsError
from nbfileops.base.paths import folder_of
from nbfileops.base.tasks import each
from nbfileops.core.run import Run
from nbfileops.stores.contract import Store
from nbfileops.stores.locations import Location

AT_ONCE = 32


class Identities:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._folders: dict[tuple[Store, str], str | FileOpsError] = {}
        self._unreachable: dict[Store, FileOpsError] = {}

    async def learn(self, places: Iterable[tuple[Store, str]]) -> None:
        folders = {(store, folder_of(path)) for store, path in places}
        await each(folders - self._folders.keys(), self._ask, AT_ONCE)

    def of(self, store: Store, path: str) -> str:
        """For a path that `learn` was given."""
        above = folder_of(path)
        folder = self._folders[store, above]
        if isinstance(folder, FileOpsError):
            raise folder.with_traceback(None)
        identity = folder + path[len(above) :]
        return identity.casefold() if store.abilities.case_blind else identity

    async def below(self, outer: Location, inner: Location) -> str | None:
        """The way from one folder down to another: empty if they are one, None if there is none."""
        if outer.store.address.protocol != inner.store.address.protocol:
            return None
        await self.learn([(outer.store, outer.path), (inner.store, inner.path)])
        start, whole = self.of(outer.store, outer.path), self.of(inner.store, inner.path)
        return whole[len(start) :] if whole.startswith(start) else None

    async def _ask(self, place: tuple[Store, str]) -> None:
        store, folder = place
        if store in self._unreachable:
            self._folders[place] = self._unreachable[store]
            return
        try:
            self._folders[place] = await self._run.retrying(lambda: store.identity(folder), store)
        except FileOpsError as failure:
            self._folders[place] = failure
            if failure.retryable or failure.code == "login_failed":
                self._unreachable[store] = failure
