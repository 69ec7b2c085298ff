"""Finds out what is on a server, whose refusals seldom say whether a thing is missing."""

import ftplib
import re
from contextlib import suppress
from datetime import UTC
from zoneinfo import ZoneInfo

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.forks import cached_property
from nbfileops.base.paths import parent_of
from nbfileops.stores.contract import ListQuery, Page, Store
from nbfileops.stores.entries import Entry, to_batch
from nbfileops.stores.pooled.ftp.control import Control, encoded, reply_text
from nbfileops.stores.pooled.ftp.lines import Item, parse_facts, parse_list, parse_time
from nbfileops.stores.pooled.ftp.listing import NO_NAMES, Lister, names_of
from nbfileops.stores.servers import make_entry, misread_name, not_utf8

PAGE = 1000  # Files whose times are asked for one by one.
_PATTERN = re.compile(r"[*?\[\]{}\\]")
_LINK_MODE = 0o777
_MISSING = re.compile("no such|not found|not exist|cannot find", re.I)


class Lookup:
    def __init__(self, store: Store, control: Control) -> None:
        self.store, self.control = store, control
        zone = store.account.get("timezone")
        self.zone = ZoneInfo(zone) if zone else UTC  # Of the times that the server gives and takes.
        self._has_facts, self._lister = control.has_facts, Lister(store, control)
        self._has_answered = False  # It has described some file, so its "no" means something.

    def name(self, path: str) -> str:
        """For a command. It is absolute, so no leading dash, space or tilde can be misread."""
        if re.search("[\0\r\n]", path):
            raise misread_name(self.store, path, "a line break or NUL")
        bare = path.removesuffix("/")
        if bare[-1:] in (" ", "\t") and self._trims_names:
            raise misread_name(self.store, path, "a space at its end")
        if "\\" in bare and self._splits_at_backslash:
            raise misread_name(self.store, path, "a backslash")
        if re.search("[\1-\37\177]", bare) and self._replaces_controls:
            raise misread_name(self.store, path, "a control character")
        return encoded(f"/{bare}")

    def scan(self, query: ListQuery) -> Page:
        """The token is the items whose times are still to be asked for."""
        folder = query.folder
        items, failures = (query.token, []) if query.token else self._wanted(query)
        now, later = (items, []) if self._has_facts else (items[:PAGE], items[PAGE:])
        return Page(to_batch(self._entries(folder, now)), later or None, failures)

    def enter(self, folder: str) -> bool:
        return self.control.ask(f"CWD {self.name(folder)}") is not None

    def size(self, path: str) -> int | None:
        number = (self.control.ask(f"SIZE {self.name(path)}") or "")[4:].strip()
        self._has_answered |= number.isdecimal()
        return int(number) if number.isdecimal() else None

    def listed(self, path: str) -> Entry | None:
        """As its folder's listing has it. Some servers show a dangling link nowhere else."""
        return self._from_parent(path, may_exist=True)

    def mode(self, path: str) -> int | None:
        """A file's permission bits, if the server tells them."""
        item = self._facts(path)
        if not item or item.mode in (None, _LINK_MODE):
            item = self._own_line(path)
        return item.mode if item and item.kind == "file" else None

    def _own_line(self, path: str) -> Item | None:
        """What LIST says of one name that is no folder. A server may take it for a pattern."""
        lines = (_line_of(path, self._ask_list(each) or []) for each in _spellings(path))
        return next(filter(None, lines), None)

    def _ask_list(self, path: str) -> list[Item] | None:
        """Empty if the server has nothing of that name; None if it will not say."""
        lister = self._lister
        try:
            lister.lacks_line_end = False
            items, unread = parse_list(lister.fetch(f"LIST {self.name(path)}", parent_of(path)))
            may_be_cut = lister.lacks_line_end and not _line_of(path, items)
            return None if may_be_cut or (unread and not items) else items
        except PermissionError:
            return None
        except (ftplib.error_perm, ftplib.error_temp) as failure:
            if not str(failure).startswith(("5", "450")):
                raise
            return [] if _MISSING.search(str(failure).replace(self.name(path), "")) else None

    def followed(self, path: str) -> Entry | None:
        if not path:
            return Entry("", type="folder")
        if found := self._described(path, self._facts(path)):
            return found
        listed = self._from_parent(path, may_exist=False)
        return None if listed is None or listed.type == "link" else listed

    def unfollowed(self, path: str) -> Entry | None:
        """Only LIST tells a link from what it points to on every server."""
        facts = self._facts(path)
        if facts and facts.kind == "link" and facts.size is not None:
            return self._entry(path, facts)
        found = self._described(path, facts)
        if found is None:
            return self._from_parent(path, may_exist=False)
        line = self._own_line(path) if found.type == "file" else None
        if line:
            return self._entry(path, line) if line.kind == "link" else found
        try:
            listed = self.listed(path)
        except PermissionError:
            return found
        return listed if listed and listed.type == "link" else found

    def _facts(self, path: str) -> Item | None:
        if not self._has_facts:
            return None
        lines = (self.control.ask(f"MLST {self.name(path)}") or "").split("\n")[1:-1]
        return parse_facts(lines[0].lstrip().encode("latin-1")) if lines else None

    def _described(self, path: str, item: Item | None) -> Entry | None:
        """Through links. None means only that the server did not describe it."""
        name, control = self.name(path), self.control
        if item and item.kind != "link":
            if item.kind != "file" or self._has_true_size(path, item):
                self._has_answered = True
                return self._entry(path, item) if item.kind else None
        elif self._has_facts and item is None and self._has_answered:
            return None
        if self.enter(path):  # First, as some servers give a folder a size.
            return self._entry(path, Item(b"", "folder"))
        if (size := self.size(path)) is None:
            return None
        modified = parse_time((control.ask(f"MDTM {name}") or "")[4:])
        if modified is None and "MDTM" in control.features and self.size(path) is None:
            return None  # It went between the two questions.
        return self._entry(path, Item(b"", "file", size, modified))

    def _has_true_size(self, path: str, facts: Item) -> bool:
        """ProFTPD calls a link a file, and gives the link's own size and mode."""
        if facts.size is None:
            return False
        return facts.mode != _LINK_MODE or self.size(path) in (None, facts.size)

    def _from_parent(self, path: str, may_exist: bool) -> Entry | None:
        folder = parent_of(path)
        try:
            self._must_enter(folder)
        except (FileNotFoundError, NotADirectoryError):
            return None
        # A large folder is not read whole for each name that is missing from it.
        if self._has_answered and not may_exist and self._is_surely_missing(path):
            return None
        name = path.removeprefix(folder).encode()
        items, gaps = self._items(folder, name)
        found = self._entries(folder, [item for item in items if item.name == name and item.kind])
        if gaps and not (found or may_exist or self._is_surely_missing(path)):
            raise gaps[0]
        return found[0] if found else None

    def _is_surely_missing(self, path: str) -> bool:
        spellings = _spellings(path)
        if self.control.is_vsftpd:
            # It lists a folder that it may not enter as empty, but shows that folder for a pattern.
            spellings = [f"{_with_wildcards(path)}*"]
        elif len(spellings) == 1:
            return self._ask_list(path) == []
        listings = map(self._ask_list, spellings)
        return all(items is not None and not _line_of(path, items) for items in listings)

    def _must_enter(self, folder: str) -> None:
        if self.enter(folder):
            return
        found = self.followed(folder.removesuffix("/"))
        if found is None:
            raise self.store.not_found(folder)
        if found.type != "folder":
            raise self.store.not_a_folder(folder)
        if not self.enter(folder):  # It may have been made just now.
            raise self._lister.denied(folder)

    def _wanted(self, query: ListQuery) -> tuple[list[Item], list[tuple[str, FileOpsError]]]:
        folder, store = query.folder, self.store
        self._must_enter(folder)
        items, gaps = self._items(folder)
        wanted, failures = [], [(folder, gap) for gap in gaps]
        for item in items:
            if item.kind is None or item.name in NO_NAMES:
                continue
            try:
                name = item.name.decode()
                if "/" in name:
                    raise misread_name(store, folder + name, "a slash in its name")
                if name.startswith(query.prefix) and (
                    item.kind == "folder" or name.endswith(query.suffixes or "")
                ):
                    self.name(folder + name)
                    wanted.append(item)
            except UnicodeDecodeError:
                failures.append(not_utf8(store, folder, item.name))
            except FileOpsError as failure:
                failures.append((folder + name, failure))
        return wanted, failures

    def _items(self, folder: str, sought: bytes = b"") -> tuple[list[Item], list[FileOpsError]]:
        """With the reasons why there may be more.

        Nothing marks the end of a listing, and servers confirm one that was cut on its way. So
        it is compared with a listing in another form, whose lines end at other places.
        """
        items, unread, other_names = self._lister.read(folder, sought)
        if not (unread or self._lister.truncation or other_names in (None, names_of(items))):
            items, unread, _ = self._lister.read(folder, sought)
            self._check_complete(folder, items, other_names or set())
        texts = (reply_text(line.decode("latin-1")) for line in unread)
        gaps = [f"has a line of no known form: {text!r}" for text in texts]
        if self._lister.truncation:
            gaps.append(
                f"is incomplete ({self._lister.truncation}). "
                "Ask the server's owner to raise its limit, or move some files away"
            )
        url = self.store.url(folder)
        return items, [error("store_error", f"The listing of {url} {gap}.") for gap in gaps]

    def _check_complete(self, folder: str, items: list[Item], other_names: set[bytes]) -> None:
        """A name that was there before this listing, and is there after it, must be in it."""
        listed = names_of(items)
        for raw in sorted(other_names - listed):
            # Some servers hide dot files in one form only, and spaces may be lost to padding.
            if raw.startswith(b".") or raw.strip() in listed:
                continue
            with suppress(UnicodeDecodeError, FileOpsError):
                path = folder + raw.decode()
                if self._described(path, self._facts(path)):
                    raise ConnectionError("the listing ended early")

    def _entries(self, folder: str, items: list[Item]) -> list[Entry]:
        paths = [folder + item.name.decode() for item in items]
        untimed = [] if self._has_facts else [at for at, i in enumerate(items) if i.kind == "file"]
        replies = self.control.ask_all([f"MDTM {self.name(paths[at])}" for at in untimed])
        timed = list(items)
        for at, reply in zip(untimed, replies, strict=True):
            timed[at] = items[at]._replace(modified=parse_time((reply or "")[4:]))
        return list(map(self._entry, paths, timed))

    def _entry(self, path: str, item: Item) -> Entry:
        modified = item.modified and item.modified.replace(tzinfo=self.zone).astimezone(UTC)
        own_time = None if item.kind == "link" else modified  # No reply has a link's own time.
        return make_entry(path, item.kind or "file", item.size or 0, own_time)

    @cached_property
    def _trims_names(self) -> bool:
        """Then a command for "a " would act on "a"."""
        return self.control.ask("CWD /. ") is not None

    @cached_property
    def _replaces_controls(self) -> bool:
        """Then a command for "a<tab>b" would act on "a_b", which is the name in its refusal."""
        try:
            self.control.sendcmd("CWD /.nbfileops\tprobe")
        except ftplib.error_perm as failure:
            return ".nbfileops_probe" in str(failure)
        return False

    @cached_property
    def _splits_at_backslash(self) -> bool:
        """Then the name `..\\x` would lead out of its folder."""
        return self.control.ask("CWD /.\\.") is not None


def _spellings(path: str) -> list[str]:
    """Arguments of which one makes LIST show this name, whether or not it takes patterns."""
    return list(dict.fromkeys([path, _with_wildcards(path), _PATTERN.sub("?", path)]))


def _with_wildcards(path: str) -> str:
    """With ? for each character of its last part that a pattern could not hold."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + _PATTERN.sub("?", name)


def _line_of(path: str, items: list[Item]) -> Item | None:
    name = path.rpartition("/")[2].encode()
    own = (item for item in items if item.name in (name, f"/{path}".encode()))
    return next((item._replace(name=name) for item in own), None)
