"""The zone of a server's times. The standard says UTC, but no reply tells what it really is."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from nbfileops.stores.contract import Store
from nbfileops.stores.pooled.ftp.quirks import Quirks
from nbfileops.stores.zones import FARTHEST_ZONE, Offset

NEAREST_ZONE = timedelta(minutes=25)  # Less is a clock that is merely wrong.
SUMMER_TIME = timedelta(hours=1)  # By which an older file's offset may differ from today's.


class Clock:
    """It notes an offset, but corrects no time. One that was learnt by some commands, and not
    by others, would give a file two times, and `update` would trust the wrong one.
    """

    def __init__(self, store: Store, quirks: Quirks) -> None:
        self._store, self._quirks = store, quirks
        zone = store.account.get("timezone")
        self._zone = ZoneInfo(zone) if zone else UTC

    def from_server(self, stated: datetime) -> datetime:
        return stated.replace(tzinfo=self._zone).astimezone(UTC)

    def to_server(self, moment: datetime) -> str:
        return f"{moment.astimezone(self._zone):%Y%m%d%H%M%S}"

    def check_new_file(self, stated: datetime) -> None:
        """Of a file that was written this moment."""
        offset = self.from_server(stated) - datetime.now(UTC)
        if NEAREST_ZONE < abs(offset) < 2 * FARTHEST_ZONE:
            self._note(
                offset - SUMMER_TIME, offset + SUMMER_TIME, f"dated a new file {_span(offset)}"
            )
        else:
            self._quirks.offset = None  # What a listing suggested was one file's own time.
        self._quirks.clock_is_checked = True

    def check_listed(self, newest: datetime) -> None:
        """Only a zone to the east shows, and only while some file is new enough."""
        offset = newest - datetime.now(UTC)
        if NEAREST_ZONE < offset < FARTHEST_ZONE:
            self._note(timedelta(0), FARTHEST_ZONE, f"lists a file that is dated {_span(offset)}")

    def _note(self, least: timedelta, most: timedelta, seen: str) -> None:
        quirks = self._quirks
        if quirks.clock_is_checked:
            return
        finding = (
            f"{self._store.address.root} {seen}. If it gives local times, all ages are off: "
            'give the account its zone, such as timezone = "Europe/Paris", or else "UTC".'
        )
        quirks.offset = Offset(least, most, finding)
        if not quirks.clock_is_told:
            quirks.clock_is_told = True
            self._store.notices.append(finding)


def _span(offset: timedelta) -> str:
    hours = round(abs(offset) / timedelta(minutes=15)) / 4
    return f"{hours:g} h in the {'future' if offset > timedelta(0) else 'past'}"
