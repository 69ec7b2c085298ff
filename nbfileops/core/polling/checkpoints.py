"""A checkpoint: one SQLite file that holds the delivered version of each file.

Every method blocks and is one transaction, so a kill leaves the state before it or after it.
`rows` are Arrow tables with the columns of `versions.IDENTITY`, as every result has.
"""

import itertools
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.base.errors import FileOpsError, error
from nbfileops.core.polling import versions
from nbfileops.core.polling.versions import IDENTITY, KEYED, Mask
from nbfileops.stores.entries import TEXT, TIME, text

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"nbfo")
BUSY_SECONDS = 60.0
BUSY_STEP = 0.25  # Seconds of that for which one try keeps the file open.
FEW = 900  # Paths worth asking for by name; more are read as one range.
CHUNK = 100_000
LAST_CHARACTER = "\U0010ffff"

_TABLES = (
    """CREATE TABLE files (
        account TEXT NOT NULL, path TEXT NOT NULL, size INTEGER, etag TEXT, modified INTEGER,
        delivered INTEGER NOT NULL, PRIMARY KEY (account, path)) WITHOUT ROWID""",
    """CREATE TABLE offered (
        account TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (account, path)) WITHOUT ROWID""",
    "CREATE TABLE state (started INTEGER NOT NULL)",
    "INSERT INTO state VALUES (0)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
# Each column comes as one value, joined by a byte that UTF-8 never holds: several times faster
# than a Python tuple for each row.
_COLUMNS = ", ".join(
    f"CAST(group_concat(ifnull({name}, ''), x'ff') AS BLOB)" for name in IDENTITY.names[1:]
)


@dataclass
class _Shared:
    """What all users of one file in this process have in common."""

    # Closing any descriptor of a file drops the process's locks on it, so they take turns.
    file_lock: threading.RLock = field(default_factory=threading.RLock)
    # For the fields below. It is never held during I/O, so a locked file holds up nobody here.
    offers_lock: threading.RLock = field(default_factory=threading.RLock)
    first_own: int = 0  # Offers of commands with a lower number were made before a fork.
    # Not in the file: one kernel's commit must not record what another is still working on.
    offers: pa.Table = field(default_factory=lambda: _numbered(_offers(KEYED.empty_table()), 0))
    unparsed: pa.Table = field(default_factory=KEYED.empty_table)  # Offers that a read failed on.


_shared: dict[str, _Shared] = {}
_numbers = itertools.count()
_shared_lock = threading.RLock()  # Held to add to `_shared`, and through a fork.


def _before_fork() -> None:
    """SQLite must have no file open: a child would take the parent's locks for its own."""
    _shared_lock.acquire()
    for shared in _shared.values():
        shared.file_lock.acquire()


def _after_fork(in_child: bool = False) -> None:
    for shared in _shared.values():
        shared.file_lock.release()
        if in_child:
            shared.offers_lock, shared.first_own = threading.RLock(), next(_numbers)
    _shared_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=lambda: _after_fork(True)
    )


def note_reading(tried: pa.Table, failed: pa.Table) -> None:
    """Tell every checkpoint which of its offers were read, whether or not the read names it."""
    for shared in list(_shared.values()):
        with shared.offers_lock:
            if shared.offers.num_rows:
                earlier = versions.without(shared.unparsed, versions.keyed(tried))
                shared.unparsed = pa.concat_tables([earlier, versions.identities(failed)])


class Checkpoint:
    """One command's use of a checkpoint file."""

    def __init__(self, file: str, *, create: bool = True) -> None:
        self.file = os.path.abspath(file)
        self.created = False
        self._number = next(_numbers)
        self._real = os.path.realpath(file)
        with _shared_lock:
            self._shared = _shared.setdefault(self._real, _Shared())
        with self._shared.file_lock, self._translating():
            if create and not os.path.lexists(self._real):
                Path(self._real).parent.mkdir(parents=True, exist_ok=True)
                Path(self._real).touch()
            is_empty = not os.path.getsize(self._real)
        with self._transaction(write=is_empty) as database:
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                for statement in _TABLES:
                    database.execute(statement)
                self.created = True
                self._shared.offers = _Shared().offers

    @property
    def own_files(self) -> list[str]:
        """What a listing of its folder should pass over."""
        return [name + suffix for name in (self.file, self._real) for suffix in ("", "-journal")]

    @property
    def offers(self) -> pa.Table:
        """What this process was handed and has not recorded."""
        return self._shared.offers

    def own_offers(self) -> tuple[pa.Table, int]:
        """Without a parent process's, and those on which the latest read failed. Counts these."""
        offers = self.offers
        own = offers.filter(pc.greater_equal(offers["command"], self._shared.first_own))
        parsed = versions.without(own, self._shared.unparsed)
        return parsed, own.num_rows - parsed.num_rows

    def recorded(self, rows: pa.Table) -> Mask:
        """Whether each row was delivered in just this version."""
        rows = versions.keyed(rows)
        parts = [KEYED.empty_table()]
        accounts = rows["account"].fill_null("")
        with self._transaction() as database:
            for account in pc.unique(accounts).to_pylist():
                paths = rows["path"].filter(pc.equal(accounts, text(account)))
                if len(paths) <= FEW:
                    test = f"delivered AND path IN ({','.join('?' * len(paths))})"
                    parts.append(_read(database, account, test, paths.to_pylist()))
                else:
                    first, last = pc.min_max(paths).as_py().values()
                    parts += _between(database, account, first, last, "delivered")
        return versions.same_version(rows, versions.counterparts(rows, pa.concat_tables(parts)))

    def under(self, account: str | None, prefix: str, *, noted: bool = False) -> pa.Table:
        """The delivered files whose path starts so; with `noted`, also those only noted."""
        last, test = prefix + LAST_CHARACTER, "TRUE" if noted else "delivered"
        with self._transaction() as database:
            return pa.concat_tables(_between(database, account or "", prefix, last, test))

    def record(self, rows: pa.Table) -> int:
        """Mark as delivered. Of several rows about a file the last counts; `deleted` forgets it."""
        rows = versions.latest(_offers(rows))
        gone = versions.as_mask(rows["gone"])
        with self._transaction(write=True) as database:
            _store(database, rows.filter(~gone), "REPLACE", delivered=True)
            for table, removed in (("files", rows.filter(gone)), ("offered", rows)):
                statement = f"DELETE FROM {table} WHERE account = ? AND path = ?"
                database.executemany(statement, _tuples(removed, "account", "path"))
        with self._shared.offers_lock:
            offers = self.offers
            matched = versions.counterparts(offers, rows)
            done = versions.same_version(offers, matched)
            done &= versions.as_mask(pc.equal(offers["gone"], matched["gone"]))
            self._shared.offers = versions.where(offers, ~done)
        return int(rows.num_rows)

    def note(self, rows: pa.Table) -> None:
        """Remember files that were not asked for, to tell later that they changed or went."""
        with self._transaction(write=True) as database:
            _store(database, rows, "IGNORE", delivered=False)

    def start(self, baseline: pa.Table) -> bool:
        """If nothing has used the checkpoint yet: record the baseline, and say so."""
        with self._transaction() as database:
            if database.execute("SELECT started FROM state").fetchone()[0]:
                return False
        with self._transaction(write=True) as database:
            first = database.execute("UPDATE state SET started = 1 WHERE NOT started").rowcount
            if first:
                _store(database, baseline, "REPLACE", delivered=True)
            return bool(first)

    def offer(self, rows: pa.Table) -> int:
        """Keep for `commit`. Gives how many had been offered before, here or in another kernel."""
        rows = _numbered(versions.latest(_offers(rows)), self._number)
        with self._transaction(write=True) as database:
            database.execute("UPDATE state SET started = 1")
            statement = "INSERT OR IGNORE INTO offered VALUES (?, ?)"
            new = database.executemany(statement, _tuples(rows, "account", "path")).rowcount
        with self._shared.offers_lock:
            self._shared.offers = pa.concat_tables([versions.without(self.offers, rows), rows])
            self._shared.unparsed = versions.without(self._shared.unparsed, rows)
        return int(rows.num_rows - max(new, 0))

    def withdraw(self, rows: pa.Table) -> None:
        """A new command has these files in hand, so earlier offers of them no longer stand."""
        with self._shared.offers_lock:
            if self.offers.num_rows:
                self._shared.offers = versions.without(self.offers, versions.keyed(rows))

    def supersede(self, rows: pa.Table) -> None:
        """Withdraw all that was offered along with these files, as when a pattern is narrowed."""
        with self._shared.offers_lock:
            if (offers := self.offers).num_rows:
                met = versions.where(offers, versions.among(offers, versions.keyed(rows)))
                self._withdraw_commands(pc.unique(met["command"]))

    def withdraw_own(self) -> None:
        self._withdraw_commands(pa.array([self._number]))

    def _withdraw_commands(self, numbers: pa.Array) -> None:
        with self._shared.offers_lock:
            theirs = versions.as_mask(pc.is_in(self.offers["command"], numbers))
            self._shared.offers = versions.where(self.offers, ~theirs)

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Waits for another program's lock with the file closed, so that a fork need not wait."""
        address = f"{Path(self._real).as_uri()}?mode=rw"
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            with self._shared.file_lock, self._translating():
                self._check_header()
                connection = sqlite3.connect(
                    address, timeout=BUSY_STEP, isolation_level=None, uri=True
                )
                with closing(connection) as database:
                    if _begin(database, write, deadline):
                        yield database
                        database.execute("COMMIT")
                        return
            time.sleep(BUSY_STEP / 10)

    def _check_header(self) -> None:
        """Without SQLite, which may write to a database merely by opening it."""
        if os.path.exists(self._real) and not os.path.isfile(self._real):
            raise self._refused("is not a file. Name a file such as orders.ckpt")
        with open(self._real, "rb") as file:
            header = file.read(100)
        if not header:
            return
        found = int.from_bytes(header[60:64])
        ours = header.startswith(b"SQLite format 3\0") and header[68:72] == b"nbfo"
        if not ours or not found:
            raise self._refused("is not a checkpoint, and was left as it is. Name another file")
        if found > FORMAT:
            raise self._refused(
                f"has checkpoint format {found}, and this nbfileops reads format {FORMAT}. "
                "It was left as it is. Upgrade nbfileops"
            )

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except FileOpsError:
            raise
        except FileNotFoundError:
            raise error(
                "source_not_found", f"There is no checkpoint {self.file}. Check the path."
            ) from None
        except OSError as failure:
            raise self._refused(f"cannot be used: {failure.strerror}. Name another file") from None
        except sqlite3.OperationalError as failure:
            raise self._refused(
                f"cannot be used: {failure}. "
                "Check its folder's permissions, and who else has it open"
            ) from None
        except sqlite3.DatabaseError as failure:
            raise self._refused(
                f"is damaged: {failure}. Restore a copy, or remove it to start afresh"
            ) from None

    def _refused(self, reason: str) -> FileOpsError:
        return error("bad_checkpoint", f"{self.file} {reason}.")


def _begin(database: sqlite3.Connection, write: bool, deadline: float) -> bool:
    """Takes all the locks that the transaction will need. False if it is worth another try."""
    try:
        database.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
        database.execute("PRAGMA user_version").fetchall()
    except sqlite3.OperationalError as failure:
        if failure.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
            raise
        return False
    return True


def _offers(rows: pa.Table) -> pa.Table:
    """The identities, and whether each row reports a deletion."""
    if "gone" in rows.column_names:
        return rows
    gone = pa.repeat(False, rows.num_rows)
    if "status" in rows.column_names:
        gone = pc.equal(rows["status"], text("deleted")).fill_null(False)
    return versions.identities(rows).append_column("gone", gone)


def _numbered(offers: pa.Table, command: int) -> pa.Table:
    return offers.append_column("command", pa.repeat(command, offers.num_rows))


def _tuples(rows: pa.Table, *names: str) -> Iterator[tuple[Any, ...]]:
    for batch in rows.to_batches(CHUNK):
        stored = {
            "account": batch["account"].fill_null(""),
            "modified": batch["modified"].cast(pa.int64()),
        }
        yield from zip(*(stored.get(name, batch[name]).to_pylist() for name in names), strict=True)


def _store(database: sqlite3.Connection, rows: pa.Table, clash: str, *, delivered: bool) -> None:
    database.execute("UPDATE state SET started = 1")
    statement = f"INSERT OR {clash} INTO files VALUES (?, ?, ?, ?, ?, {int(delivered)})"
    database.executemany(statement, _tuples(rows, *IDENTITY.names))


def _between(
    database: sqlite3.Connection, account: str, first: str, last: str, test: str
) -> Iterator[pa.Table]:
    """In pieces, as SQLite limits the length of a value."""
    within = f"{test} AND path BETWEEN ? AND ?"
    skip = f"SELECT path FROM files WHERE account = ? AND {within} ORDER BY path LIMIT 2 OFFSET ?"
    while len(edge := database.execute(skip, [account, first, last, CHUNK - 1]).fetchall()) == 2:
        (end,), (following,) = edge
        yield _read(database, account, within, [first, end])
        first = following
    yield _read(database, account, within, [first, last])


def _read(database: sqlite3.Connection, account: str, test: str, values: list[str]) -> pa.Table:
    query = f"SELECT count(*), {_COLUMNS} FROM files WHERE account = ? AND {test}"
    count, *joined = database.execute(query, [account, *values]).fetchone()
    if not count:
        return KEYED.empty_table()
    paths, sizes, etags, times = map(_split, joined)
    accounts = pa.repeat(text(account or None), count)
    columns = [accounts, paths, sizes.cast("int64"), etags, times.cast("int64").cast(TIME)]
    return versions.keyed(pa.Table.from_arrays(columns, schema=IDENTITY))


def _split(joined: bytes | None) -> pa.Array:
    values = pc.split_pattern(pa.array([joined or b""], pa.large_binary()), b"\xff")
    texts = values.values.view(TEXT)
    empty = pc.equal(pc.binary_length(texts), 0)
    return pc.if_else(empty, text(None), texts) if empty.true_count else texts
