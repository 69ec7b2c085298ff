"""What a Dask worker does with one batch of steps, and how a batch travels."""

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from nbfileops.core import engine
from nbfileops.core.decryption import load_key
from nbfileops.core.operations.runner import Runner
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import OnError, Run
from nbfileops.stores import signed_urls
from nbfileops.stores.accounts import SECRETS, Account, known_accounts
from nbfileops.stores.addresses import Address
from nbfileops.stores.contract import Store
from nbfileops.stores.errors import FileOpsError, error, require
from nbfileops.stores.registry import open_store
from nbfileops.stores.secrets import remember

OUTCOME = ("status", "fault", "message", "verified", "arrived", "in_doubt", "vanished", "spare")


@dataclass(frozen=True)
class Place:
    """How a worker reaches a store, and what it must find there."""

    address: Address
    account: Account
    timeout: float
    identity: str
    has_secrets: bool


@dataclass(frozen=True, kw_only=True)
class Order:
    name: str  # Of the operation, and of the Dask event that stops it.
    key: str  # Of the batch, and of the Dask event that says it was begun.
    steps: bytes = field(repr=False)
    signatures: Mapping[str, signed_urls.Signature] = field(repr=False)
    policy: Policy
    key_file: str | None
    run: tuple[OnError, int, float]


@dataclass(frozen=True)
class Receipt:
    outcomes: list[tuple[Any, ...]]
    notices: list[str]


def with_instructions(steps: Sequence[Step]) -> list[Step]:
    return [*steps, *(step.instruction for step in steps if step.instruction)]


def event(name: str, client: object = None) -> Any:
    """A flag that the scheduler keeps."""
    return require("distributed", "--on", "'dask[distributed]'").Event(name, client=client)


def pack(steps: list[Step], places: Mapping[Store, Place]) -> bytes:
    class Packer(pickle.Pickler):
        def persistent_id(self, value: object) -> Place | None:
            return places[value] if isinstance(value, Store) else None

    packed = io.BytesIO()
    Packer(packed).dump(steps)
    return packed.getvalue()


def do_batch(order: Order) -> Receipt:
    signed_urls.adopt(order.signatures)
    run, places = Run(*order.run), _Unpacker(order.steps)
    steps: list[Step] = places.load()
    # Dask gives a dead worker's batch to another, which must find out how far that one came.
    begun, stop = event(order.key), event(order.name)
    repeated = begun.is_set()
    begun.set()
    for step in with_instructions(steps):
        step.in_doubt = repeated and step.pending
    if not stop.is_set():
        work = engine.Work(_do(order, steps, places, run))
        while not work.wait(engine.TICK):
            if stop.is_set():
                work.cancel()
        if isinstance(fault := work.outcome.exception(), Exception):
            raise fault
    outcomes = [tuple(getattr(step, name) for name in OUTCOME) for step in with_instructions(steps)]
    return Receipt(outcomes, list(run.notices))


async def _do(order: Order, steps: list[Step], places: "_Unpacker", run: Run) -> None:
    try:
        if places.fault:
            raise places.fault
        for store, identity in places.identities.items():
            if await run.retrying(partial(store.identity, ""), store) != identity:
                raise error(
                    "bad_account",
                    f"{store.url('')} is another place than it is for the kernel. "
                    "Give the workers the same account, or add --send-secrets.",
                )
        key = load_key(order.key_file) if order.key_file else None
    except FileOpsError as fault:
        for step in with_instructions(steps):
            if step.pending:
                step.fail(error(fault.code, f"On a Dask worker: {fault}"))
        return
    await Runner(replace(order.policy, key=key), run).run_files(steps)


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes) -> None:
        super().__init__(io.BytesIO(packed))
        self.identities: dict[Store, str] = {}
        self.fault: FileOpsError | None = None
        self._stores: dict[int, Store | None] = {}

    def persistent_load(self, place: Place) -> Store | None:
        if id(place) not in self._stores:
            try:
                store = self._stores[id(place)] = _open(place)
                self.identities[store] = place.identity
            except FileOpsError as fault:
                self._stores[id(place)], self.fault = None, fault
        return self._stores[id(place)]


def _open(place: Place) -> Store:
    account = place.account
    if place.has_secrets:
        for name in SECRETS & account.settings.keys():
            remember(account.settings[name])
        remember(place.address.password)
    elif account.name and not account.anon:
        own = known_accounts().get(account.name)
        # A password is never sent to another server than the one it was given for.
        account = own if own and own.url == account.url else account
    return open_store(place.address, account, place.timeout)
