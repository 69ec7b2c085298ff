"""Fetches a folder's listing, in the forms that the server has."""

import ftplib
import re
from collections import Counter

from nbfileops.base.errors import FileOpsError, error
from nbfileops.stores.contract import Store
from nbfileops.stores.pooled.ftp.control import Control, reply_text
from nbfileops.stores.pooled.ftp.lines import Item, parse_facts, parse_list, split

Listing = tuple[list[Item], list[bytes], set[bytes] | None]

NO_NAMES = {b".", b".."}


class Lister:
    def __init__(self, store: Store, control: Control) -> None:
        self.store, self.control = store, control
        self.truncation = ""  # What the server said of the last listing, if it did not finish it.
        self.lacks_line_end = False  # Set by `fetch`. Either it was cut, or the server ends so.
        self._failed_options: Counter[str] = Counter()

    def read(self, folder: str, sought: bytes) -> Listing:
        """The items, the lines that could not be read, and the names in the other form, if any.

        It is of the folder that was entered last; an argument might be taken for a pattern.
        """
        self.truncation, self.lacks_line_end = "", False
        if self.control.has_facts:
            items, unread, other_names = self._with_facts(folder)
        else:
            items, unread = parse_list(self._list(folder))
            is_found = sought in names_of(items) and not self.lacks_line_end
            other_names = None if is_found else self._bare_names(folder)
        if self.lacks_line_end and (unread or other_names != names_of(items)):
            raise ConnectionError("the listing ended in the middle of a line")
        return items, unread, other_names

    def _with_facts(self, folder: str) -> Listing:
        lines = split(self.fetch("MLSD", folder))
        parsed = [parse_facts(line) for line in lines]
        items = {item.name: item for item in parsed if item}
        # Many servers' facts describe what a link points to, and a delete would go through it.
        try:
            listed, unparsed = parse_list(self._list(folder))
            other_names = None if unparsed else names_of(listed)
        except ftplib.error_perm:
            listed, other_names = [], None
        for item in listed:
            known = items.get(item.name)
            if item.kind == "link" or (known and item.kind is None):
                items[item.name] = item
            elif known and known.size is None:
                items[item.name] = known._replace(size=item.size)
        unread = [line for line, item in zip(lines, parsed, strict=True) if item is None]
        return list(items.values()), unread, other_names

    def _bare_names(self, folder: str) -> set[bytes] | None:
        try:
            lines = split(self._list(folder, "NLST"))
        except (ftplib.error_perm, ftplib.error_temp) as failure:
            if not str(failure).startswith(("5", "450")):
                raise
            return None
        return {line.removesuffix(b"/").rpartition(b"/")[2] for line in lines} - NO_NAMES

    def _list(self, folder: str, verb: str = "LIST") -> bytes:
        """With dot files. A server that takes -a for a name refuses it, or finds nothing."""
        if self._failed_options[verb] < 2:  # Once may have been a listing cut to nothing.
            try:
                if (listing := self.fetch(f"{verb} -a", folder)) or self.control.is_vsftpd:
                    return listing
            except ftplib.error_perm:
                pass
        listing = self.fetch(verb, folder)
        self._failed_options[verb] += bool(listing)
        return listing

    def fetch(self, command: str, folder: str) -> bytes:
        try:
            listing, verdict = self.control.fetch(command)
        except (ftplib.error_perm, ftplib.error_temp) as failure:
            if re.match(r"[45]50.*(no files found|directory (is )?empty)", str(failure), re.I):
                return b""
            if command in ("LIST -a", "NLST -a") and str(failure).startswith("450"):
                return b""
            raise
        if "failed to open directory" in verdict:  # vsftpd calls that a success.
            raise self.denied(folder)
        if cut := re.search("Output truncated.*", verdict):  # And so does Pure-FTPd with this.
            self.truncation = reply_text(cut[0])
        if listing and not listing.endswith(b"\r\n" if b"\r\n" in listing else b"\n"):
            self.lacks_line_end = True
        return listing

    def denied(self, folder: str) -> FileOpsError:
        url = self.store.url(folder)
        return error("access_denied", f"The server will not list {url}. Check its permissions.")


def names_of(items: list[Item]) -> set[bytes]:
    return {item.name for item in items} - NO_NAMES
