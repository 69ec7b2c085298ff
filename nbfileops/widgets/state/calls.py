"""What an action calls, and the same as a line."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from nbfileops.api.background.job import Job
from nbfileops.api.commands import operate
from nbfileops.api.options.quoting import Variable, magic_line
from nbfileops.base.errors import error
from nbfileops.stores.locations import NO_ACCOUNT, Location
from nbfileops.widgets.state.lines import Chosen, naming
from nbfileops.widgets.state.query import has_special, login


def is_unfinished(rows: pd.DataFrame) -> "pd.Series[bool]":
    """A move's row is `copied` where it stopped before removing the source."""
    moves = rows["operation"].isin(["move", "rename"])
    return rows["status"].isin(["failed", "cancelled"]) | (moves & (rows["status"] == "copied"))


@dataclass(frozen=True, eq=False)
class Call:
    verb: str
    sources: Any
    word: object = None  # What stands for the sources on the line.
    target: Location | None = None
    options: dict[str, Any] = field(default_factory=dict)
    line_options: dict[str, Any] = field(default_factory=dict)  # They replace `options` there.
    before: tuple[str, ...] = ()  # Lines that must come first.

    @classmethod
    def on_rows(cls, verb: str, chosen: Chosen, target: Location | None) -> "Call":
        """The rows themselves go in, so that a file changed since it was listed is not removed."""
        before, word, reach = chosen.as_source()
        whole = {"recursive": bool(chosen.totals.folders)}
        source = chosen.folder
        if target and source.account and not target.account:
            # On a line, a target beside its source would take the source's account.
            is_beside = source.store.address == target.store.address
            reach = reach | ({"target_account": NO_ACCOUNT} if is_beside else {})
        return cls(verb, chosen.frame, word, target, whole, whole | reach, before)

    @classmethod
    def on_name(cls, verb: str, place: Location, target: Location | None = None) -> "Call":
        reach = {"account": place.account or NO_ACCOUNT, "anon": place.store.account.anon}
        return cls(verb, place.url, place.url, target, reach, naming(place))

    def retrying(self, result: pd.DataFrame, line: str) -> "Call":
        """For the rows that `line` left unfinished."""
        again = result[is_unfinished(result)]
        # A folder that failed as a whole has no rows for its contents.
        folders = again["path"][(again["type"] == "folder") & (again["status"] == "failed")]
        parents = set(result["path"].str.replace(r"[^/]+/?$", "", regex=True))
        whole = {"recursive": not parents.issuperset(folders)}
        statuses = sorted({"failed", "cancelled", *again["status"]})
        unfinished = f'result = result[result["status"].isin({statuses!r})]'
        before = (*self.before, f"result = {line}", unfinished)
        reach = self._target_login
        is_remote = again["target"].str.contains("://", regex=False, na=False).any()
        on_line = reach if NO_ACCOUNT in reach.values() and is_remote else {}
        return Call(
            self.verb, again, Variable("result"), None, whole | reach, whole | on_line, before
        )

    def carrying_out(self, plan: pd.DataFrame) -> "Call":
        return Call(self.verb, plan, options=self._target_login)

    @property
    def _target_login(self) -> dict[str, Any]:
        """Every row goes through the account of the folder that was chosen."""
        if self.target:
            return {"target_account": self.target.account or NO_ACCOUNT}
        return {name: value for name, value in self.options.items() if name == "target_account"}

    def start(self, **more: Any) -> Job:
        given = [self.sources, self.target.url] if self.target else [self.sources]
        options = self.options | self._target_login
        always = {"background": True, "quiet": True, "on_error": "report"}
        job: Job = getattr(operate, self.verb)(*given, **options, **always, **more)
        return job

    def line(self, **more: Any) -> str:
        words, options = [self.word], dict(self.line_options)
        if self.target:
            words.append(self.target.url)
            options["literal"] = options.get("literal") or has_special(self.target.url)
            options.setdefault("target_account", login(self.target).get("account"))
        return magic_line("fop", self.verb, *words, **options, **more)


def one_name(name: str) -> str:
    if name.strip() in ("", ".", "..") or "/" in name or "\0" in name:
        raise error("bad_input", "Give one name, without a slash. It cannot be . or .. either.")
    return name
