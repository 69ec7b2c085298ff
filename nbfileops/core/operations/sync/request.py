"""What a sync was asked to do, and its plan."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from nbfileops.core.operations.steps import Batch, OperationRequest, Plan, Policy, Step, with_begun
from nbfileops.core.operations.verbs import Verb
from nbfileops.stores.locations import Location
from nbfileops.stores.properties import Properties


@dataclass(frozen=True, kw_only=True)
class SyncRequest:
    operation: OperationRequest
    source: Location
    target: Location
    delete: bool = False
    max_delete: int | None = None
    backup_dir: Location | None = None

    def as_verb(self, verb: Verb) -> OperationRequest:
        """For the part of the work that another verb does. It replaces nothing."""
        policy = replace(self.operation.policy, verb=verb, if_exists="error", checksum=False)
        policy = replace(policy, properties=Properties())  # A backup keeps its own.
        policy = replace(policy, for_sync=True)
        return replace(self.operation, policy=policy, target=self.backup_dir)


@dataclass(frozen=True)
class Phase:
    policy: Policy
    plan: Plan


@dataclass(kw_only=True)
class SyncPlan:
    # As columns, with the schema `ENTRIES`:
    unchanged: pa.Table  # The sources, with the further columns `target` and `verdict`.
    kept: pa.Table  # What only the target has, where there is no --delete.
    batches: Sequence[Batch] = ()  # Copies of files that the target lacks.
    # As steps:
    copies: list[Step]  # Those with `target_is_free` come after the `obstacles` have gone.
    unlisted: list[Step]  # Failed: paths of either side that could not be listed.
    extras: list[Step] = field(default_factory=list)  # To delete, or to move to --backup-dir.
    obstacles: set[Step] = field(default_factory=set)  # The extras that are in a copy's way.
    backups: dict[Step, Step] = field(default_factory=dict)  # For each copy that replaces a file.
    suspects: set[str] = field(default_factory=set)  # Sources whose equal times would show nothing.
    implied: set[Step] = field(default_factory=set)  # Folders that their contents' rows stand for.

    @property
    def steps(self) -> list[Step]:
        """Those that may have a row."""
        return [*self.unlisted, *with_begun(self.copies, self.batches), *self.extras]
