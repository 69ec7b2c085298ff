"""One action, from its target through its plan to its result. What runs is the plan as shown."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import pandas as pd

from nbfileops.api.background.job import Job
from nbfileops.base.errors import FileOpsError, error
from nbfileops.core.operations.verbs import WITHOUT_TARGET
from nbfileops.stores.locations import Location
from nbfileops.widgets.state.browser import Browser
from nbfileops.widgets.state.calls import Call, is_unfinished, one_name
from nbfileops.widgets.state.lines import Chosen
from nbfileops.widgets.state.tasks import Task
from nbfileops.widgets.state.uploads import Sent, Uploads

Stage = Literal["asking", "planning", "planned", "running", "ended"]


class Operation:
    """`action` is a verb of `%fop`, or upload."""

    def __init__(
        self,
        action: str,
        browser: Browser,
        on_change: Callable[[], None],
        files: Sequence[Sent] = (),
    ) -> None:
        self.action, self.chosen = action, Chosen(browser)
        self.stage: Stage = "asking"
        self.if_exists = "error"
        self.target: Location | None = None  # The folder that files go into.
        self.error: FileOpsError | None = None
        self.notices: list[str] = []
        self.plan: pd.DataFrame | None = None
        self.job: Job | None = None
        self.done_code = ""  # Repeats what has been run.
        self._browser, self._on_change = browser, on_change
        self._call: Call | None = None
        self._result: pd.DataFrame | None = None
        self._beside: list[pd.DataFrame] = []  # Rows of the result that the job does not hold.
        self._task: Task[None] | None = None
        self._stopping = False
        self._uploads = Uploads(files) if files else None
        count = len(self.chosen.frame)
        if self._uploads:
            self.target = self.chosen.folder
            self._make_plan(self._uploads.call(self.target))
        elif action != "mkdir" and (not count or (action == "rename" and count > 1)):
            raise error("bad_input", f"Select {'one row' if action == 'rename' else 'rows'} first.")
        elif action == "delete":
            self.aim(None)

    def aim(self, target: Location | None) -> None:
        self.target = target
        self._make_plan(Call.on_rows(self.action, self.chosen, target))

    def name(self, name: str) -> None:
        """For a rename or a new folder."""
        try:
            one_name(name)
        except FileOpsError as failure:
            self._ask_again(failure)
            return
        folder = self.chosen.folder
        if self.action == "mkdir":
            self._make_plan(Call.on_name("mkdir", folder.child(f"{name}/")))
        else:
            # With its slash a folder would stand for its contents, which merge into the target.
            url = self.chosen.frame["path"].iloc[0].removesuffix("/")
            old = folder.at(url.removeprefix(folder.store.url("")))
            self._make_plan(Call.on_name("rename", old, old.parent.child(name)))

    def set_if_exists(self, policy: str) -> None:
        if self._call and self.stage in ("planning", "planned"):
            self.if_exists = policy
            self._make_plan(self._call)

    def back(self) -> None:
        if self._task and self.stage in ("planning", "planned"):
            self._task.cancel()
            self._call = self.plan = self.target = None
            self._ask_again(None)

    def run(self) -> None:
        with self._browser.lock:
            if self.stage != "planned" or not self.steps:
                return
            self.job, self._stopping, self.done_code = None, False, self.code
            self._begin("running", self._carry_out, "ended")
        self._on_change()

    def cancel(self) -> None:
        self._stopping = True
        if self.job:
            self.job.cancel()

    def retry(self) -> None:
        """Plans again for the rows that failed or were cancelled."""
        if self.stage == "ended" and self._result is not None and self._call:
            self._make_plan(self._call.retrying(self._result, self._line(self._call)))

    def close(self) -> None:
        """A transfer that runs goes on."""
        if self._task and self.stage == "planning":
            self._task.cancel()
        if self._uploads and self.stage != "running":
            self._uploads.discard()

    @property
    def writes(self) -> bool:
        """Whether it writes files, which may be there already."""
        return self.action not in WITHOUT_TARGET

    @property
    def steps(self) -> int:
        return 0 if self.plan is None else int((self.plan["status"] == "planned").sum())

    @property
    def rows(self) -> pd.DataFrame | None:
        """The result so far, with that of earlier tries."""
        job = self.job
        return self._joined(job.frame) if job and self.stage == "running" else self._result

    @property
    def code(self) -> str:
        return "\n".join([*self._call.before, self._line(self._call)]) if self._call else ""

    def _line(self, call: Call) -> str:
        shown = self._result if self.stage == "ended" else self.plan
        goes_on = shown is not None and shown["status"].eq("failed").any()
        options = {name: value for name, value in self._options().items() if value != "error"}
        return call.line(**options, on_error="report" if goes_on else None)

    def _options(self) -> dict[str, Any]:
        if self.writes:
            return {"if_exists": self.if_exists}
        return {"yes": True} if self.action == "delete" else {}

    def _joined(self, rows: pd.DataFrame) -> pd.DataFrame:
        joined = pd.concat([rows, *self._beside])
        return joined.sort_values("path", kind="stable", ignore_index=True)

    def _make_plan(self, call: Call) -> None:
        options = self._options()

        def plan(task: Task[None]) -> None:
            job = call.start(dry_run=True, label=f"Panel: plan to {self.action}", **options)
            task.follow(job)
            frame = job.wait()
            with self._browser.lock:
                if not task.cancelled:
                    self.plan, self.notices = frame, job.notices

        with self._browser.lock:
            if self._task:
                self._task.cancel()
            self._call, self.plan = call, None
            self._begin("planning", plan, "planned")
        self._on_change()

    def _carry_out(self, task: Task[None]) -> None:
        assert self._call
        assert self.plan is not None
        status, earlier = self.plan["status"], self._result
        # Fed back, a skipped file would be judged afresh, and might go after all.
        left_out = (status == "failed") | ((status == "skipped") & (self.plan["type"] != "folder"))
        steps = self.plan[~left_out]
        self._beside = [self.plan[left_out]]
        if earlier is not None:
            self._beside.append(earlier[~is_unfinished(earlier)])
        rows = steps.assign(status=steps["status"].mask(steps["status"] == "planned", "cancelled"))
        try:
            call = self._call.carrying_out(steps)
            job = self.job = call.start(label=f"Panel: {self.action}", **self._options())
            if self._stopping:
                job.cancel()
            task.follow(job, self._on_change)
            self.notices = job.notices
            if len(frame := job.frame):  # It has no rows if it ended while checking the plan.
                rows = frame
            if job.error:
                raise job.error
        finally:
            self._result = self._joined(rows)
            self._browser.refresh()

    def _begin(self, stage: Stage, work: Callable[[Task[None]], None], then: Stage) -> None:
        def ended() -> None:
            with self._browser.lock:
                if not task.cancelled:
                    self.stage, self.error = then, task.error
                    self.done_code = self.code if then == "ended" else self.done_code
            self._on_change()

        self.stage, self.error = stage, None
        task = self._task = Task(work, self._browser.questions, ended)
        task.start()

    def _ask_again(self, failure: FileOpsError | None) -> None:
        self.stage, self.error = "asking", failure
        self._on_change()
