"""The rows that a poll has gathered."""

import threading

import pyarrow as pa

from nbfileops.core.polling.poller import ROWS

MOST_PIECES = 64


class History:
    """Written by the poll and read from any thread. Keeps the latest `most` rows."""

    def __init__(self, most: int | None) -> None:
        self.count = 0  # With those that were dropped.
        self.dropped = 0
        self._most = most
        self._rows = ROWS.empty_table()
        self._lock = threading.Lock()

    def add(self, rows: pa.Table, keep_from: int | None = None) -> None:
        """No row from the position `keep_from` on is dropped."""
        with self._lock:
            self.count += rows.num_rows
            first = self.count - (self._most or self.count)
            first = max(self.dropped, first if keep_from is None else min(first, keep_from))
            kept = pa.concat_tables([self._rows, rows]).slice(first - self.dropped)
            self.dropped = first
            # Each piece has an overhead, and a slice holds on to all that it was cut from.
            self._rows = kept.combine_chunks() if kept["path"].num_chunks > MOST_PIECES else kept

    def since(self, start: int = 0) -> tuple[pa.Table, int]:
        """The kept rows from that position on, and the position after them."""
        with self._lock:
            return self._rows.slice(max(0, start - self.dropped)), self.count
