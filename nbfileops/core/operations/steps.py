"""What an operation was asked to do, and its steps: one for each file and each folder."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from nbfileops.base.columns import Places
from nbfileops.base.errors import FileOpsError
from nbfileops.core.files.decryption import Key
from nbfileops.core.files.key_files import Keys
from nbfileops.core.files.openpgp import PublicKey, SecretKey
from nbfileops.core.listing.found import Found
from nbfileops.core.listing.markers import MarkerName
from nbfileops.core.listing.selection import Selection
from nbfileops.core.listing.sources import Row, Source
from nbfileops.core.operations.compare.listings import History
from nbfileops.core.operations.compare.verdicts import Trust, Verdict
from nbfileops.core.operations.naming import Expression, Template
from nbfileops.core.operations.outcome import Outcome
from nbfileops.core.operations.verbs import WITHOUT_TARGET, Verb
from nbfileops.stores.accounts import Account
from nbfileops.stores.contract import Access, Store
from nbfileops.stores.entries import Entry
from nbfileops.stores.locations import Location
from nbfileops.stores.properties import NO_PROPERTIES, Properties

IfExists = Literal["error", "overwrite", "skip", "update", "keep-both"]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """All that running a step needs to know."""

    verb: Verb
    if_exists: IfExists = "error"
    no_check: bool = False
    checksum: bool = False  # Equal times do not show that two files are equal.
    for_sync: bool = False  # Another verb does a part of a sync, such as its backups.
    jobs: int | None = None
    properties: Properties = NO_PROPERTIES  # For the targets, or for `set`.
    key: Key | None = None  # Opens the envelopes of S3's encryption clients.
    secret_key: SecretKey | None = None
    public_key: PublicKey | None = None

    def with_keys(self, keys: Keys) -> "Policy":
        return replace(self, key=keys.envelope, secret_key=keys.secret, public_key=keys.public)

    @property
    def moves(self) -> bool:
        return self.verb in ("move", "rename")

    @property
    def removes(self) -> bool:
        return self.moves or self.verb == "delete"

    @property
    def changes_source(self) -> bool:
        return self.removes or self.verb in ("mkdir", "set", "restore", "undelete")

    @property
    def source_wins(self) -> bool:
        """Also over a newer target."""
        return self.verb == "sync"

    @property
    def trust(self) -> Trust:
        """A move removes the source on the strength of its comparison."""
        return "proofs" if self.moves else "checksums" if self.checksum else "times"

    @property
    def has_targets(self) -> bool:
        return self.verb not in WITHOUT_TARGET


@dataclass(frozen=True, kw_only=True)
class OperationRequest:
    policy: Policy
    sources: Sequence[Source]
    collection: bool  # A frame or list was given.
    target: Location | str | None  # Text is a path from each source's own folder.
    row_target: Callable[[Source], Location | str]  # Reads a row's `target` column.
    row_time: Callable[[Row], datetime | None]
    selection: Selection
    name: Template | None = None
    match: Expression | None = None
    done_file: MarkerName | None = None
    flatten: bool = False
    sanitize: bool = False
    allow_changed: bool = False
    allow_empty: bool = False
    acl: bool = False
    dry_run: bool = False
    may_wait: bool = False  # Files may wait in a `Batch`, with no step of their own.
    read_only: Sequence[Account] = ()
    history: History = field(default_factory=History)
    # Fails or skips the steps that go beyond a plan which a user has seen. See `confirmed.py`.
    hold_back: Callable[[Sequence["Step"]], None] = lambda steps: None


@dataclass(slots=True, eq=False)
class Step(Outcome):
    """What the plan decided for one file or folder. `Outcome` holds what came of it."""

    store: Store
    entry: Entry  # The version of the source that the plan saw.
    relative: str
    origin: int | None = None  # `Row.index`.
    target: Location | None = None
    target_root: str = ""  # The target folder, which nothing may leave.
    # From the plan:
    old: Entry | None = None  # What is at the target.
    new_folder: str = ""  # The outermost folder above the target that does not exist yet.
    verdict: Verdict = Verdict.UNKNOWN  # Whether `old` is the same as the source.
    target_is_free: bool = False  # Nothing will be at the target by its turn, whatever is now.
    # The refusal of a look at the target, or for a delete at the source. See `unseen.py`.
    unseen: FileOpsError | None = None
    before_write: Entry | None = None  # The source, where only the write can tell it from `old`.
    overwrite: bool = False
    changes_case: bool = False  # The target is the source's own name in another letter case.
    waits_for: tuple["Step", ...] = ()  # These must be done first, as they read what it replaces.
    wave: int = 0
    is_done_file: bool = False  # A done file, which waits for the rest of its folder.
    instruction: "Step | None" = None  # For the envelope of an encrypted object.
    is_instruction: bool = False  # It is another step's `instruction`.
    contents_unlisted: bool = False  # A folder whose contents were not looked for.
    siblings_listed: bool = False  # All its neighbours were listed with it.
    may_stay: bool = False  # A folder that was not meant to be emptied.
    stays: bool = False  # A source folder that is also a target folder.
    access: Access | None = None
    earlier_verb: str | None = None  # A refused row keeps it, so that it is refused again.
    uses_openpgp: bool = False  # The policy's OpenPGP keys apply to it, as they do to no marker.
    # For its transfer:
    encrypted: str | None = None  # The SHA-256 of the message that was made of it.
    # The source's attributes that the target lacks, if known.
    missing_attributes: Collection[str] | None = None
    target_etag: str | None = None  # Of the moved file, where it was looked at.
    counted: int = 0  # Bytes that the progress shows for it.

    @property
    def source(self) -> Location:
        return Location(self.store, self.entry.path)

    @property
    def destination(self) -> Location:
        assert self.target, "only steps with a target get this far"
        return self.target

    @property
    def is_folder(self) -> bool:
        return self.entry.type == "folder"


@dataclass(slots=True, eq=False)
class Batch:
    """Files that wait as columns, each planned like its folder's sample. See `backlog.py`."""

    files: Found
    samples: Sequence[Step]
    places: Places  # Each file's sample.
    steps: Sequence[Step] = ()  # While it runs, one for each file. Later, some that failed.
    outcomes: dict[str, Any] | None = None  # Once it has run, the columns that say how.


def with_begun(steps: Sequence[Step], batches: Sequence[Batch]) -> list[Step]:
    return [*steps, *(step for batch in batches for step in batch.steps)]


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)  # Sorted by the source's URL.
    named: Step | None = None  # The one source that was given an exact new name.
    is_bulk: bool = False  # It comes from a pattern, a folder, a list or a frame.
    # The steps for `--done-file`, each with those of the files that it marks.
    markers: dict[Step, list[Step]] = field(default_factory=dict)
    batches: Sequence[Batch] = ()  # Further files, also sorted. Their samples are among `steps`.

    def pending(self) -> list[Step]:
        return [step for step in self.steps if step.status == "planned"]
