"""What a copy keeps so that a later run can tell it: its source's time, and its source's tag."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from nbfileops.stores.contract import Store
from nbfileops.stores.entries import EPOCH, Entry

MTIME = "mtime"  # As rclone writes it: seconds on S3, RFC 3339 elsewhere.
COPY_OF = "copyof"  # The source's etag, on a copy from one object store to another.
# Reproducible builds and packages give all their files one time, in 1970, 1980, 1985 or 2000.
FIRST_TRUE_TIME = datetime(2000, 1, 3, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def noted_time(entry: Entry) -> datetime | None:
    """What the metadata of a stat or a read says."""
    if noted := entry.metadata.get(MTIME):
        with suppress(ValueError, ArithmeticError):
            if "T" in noted:
                time = datetime.fromisoformat(noted)
                return time if time.tzinfo else time.replace(tzinfo=UTC)
            return EPOCH + int(Decimal(noted[:32]).min(2**40).max(-(2**40)) * 10**6) * MICROSECOND
    return None


def kept_time(entry: Entry) -> datetime | None:
    return noted_time(entry) or entry.modified


def note_of(time: datetime, store: Store) -> str:
    if store.address.protocol == "s3":
        return f"{Decimal((time - EPOCH) // MICROSECOND).scaleb(-6):f}"
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def has_time_of(target: Entry, source: Entry, store: Store) -> bool:
    """Whether the target has the very time that a copy of the source would get in its store."""
    noted, wanted = noted_time(target), kept_time(source)
    if noted or wanted is None:
        return noted is not None and noted == wanted
    if target.modified is None or store.abilities.metadata or not store.abilities.keeps_time:
        return False
    step = timedelta(seconds=store.abilities.time_step)
    return (target.modified - EPOCH) // step == (wanted - EPOCH) // step


def lead(target: Entry, source: Entry, stores: tuple[Store, Store]) -> int | None:
    """1 if the target is newer, -1 if older, 0 if the stores cannot tell them apart."""
    new, old = kept_time(target), kept_time(source)
    if new is None or old is None:
        return None
    steps = [
        1e-6 if noted_time(entry) else store.abilities.time_step
        for entry, store in zip((target, source), stores, strict=True)
    ]
    gap = (new - old).total_seconds()
    return 0 if abs(gap) < max(steps) else 1 if gap > 0 else -1
