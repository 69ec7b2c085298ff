"""One operation, from its inputs to its rows."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

import pandas as pd

from nbfileops.api.dask.cluster import Cluster
from nbfileops.api.frames import pass_through, to_frame
from nbfileops.api.inputs.gather import Inputs, gather, make_resolver
from nbfileops.api.inputs.keys import load_keys
from nbfileops.api.operations.stoppable import Stoppable
from nbfileops.api.operations.summary import amount, summary_of
from nbfileops.api.operations.targets import Targets, refuse_unless_folder
from nbfileops.api.options.names import template
from nbfileops.api.options.operate import OperationOptions
from nbfileops.api.options.quantities import counted
from nbfileops.api.options.settings import settings
from nbfileops.api.output.foreground import make_run
from nbfileops.base.bandwidth import Bandwidth
from nbfileops.base.errors import error
from nbfileops.core.files.key_files import Keys
from nbfileops.core.listing.markers import MarkerName
from nbfileops.core.listing.sources import Row
from nbfileops.core.operations.changes import note_target_etags
from nbfileops.core.operations.confirmed import Confirmed
from nbfileops.core.operations.plan.make import make_plan
from nbfileops.core.operations.report import Report, stop_at_failure
from nbfileops.core.operations.run.runner import Runner
from nbfileops.core.operations.run.settling import let_times_settle
from nbfileops.core.operations.steps import OperationRequest, Policy, Step, with_begun
from nbfileops.core.operations.verbs import Verb
from nbfileops.core.run import Run
from nbfileops.stores.addresses import BUCKET_SCHEMES
from nbfileops.stores.locations import Location


def begin_run(verb: Verb, options: OperationOptions) -> Run:
    options.check_for(verb)
    if settings().read_only and not (options.dry_run or verb in ("check", "link")):
        raise error("read_only", f"FileOps.read_only is set, so {verb} is refused. Unset it.")
    run = make_run(options)
    run.bandwidth = Bandwidth(options.bwlimit) if options.bwlimit else None
    return run


class Operation(Stoppable):
    def __init__(
        self,
        verb: Verb,
        sources: Sequence[object],
        target: object | None,
        options: OperationOptions,
    ) -> None:
        """Refuses bad input, on the caller's thread and before any I/O."""
        self.verb, self.options, self.run = verb, options, begin_run(verb, options)
        resolver = make_resolver()
        self._inputs = inputs = gather(
            sources,
            options,
            resolver,
            self.run,
            glob_strings=options.glob,
            with_gone=verb == "undelete",
        )
        _refuse_idle_options(inputs, options)
        targets = Targets(verb, options, resolver, inputs, sources)
        new_names = sources if verb == "mkdir" else [target]
        self._like_patterns = [found for name in new_names if (found := targets.like_pattern(name))]
        keys = load_keys(options.key_files(), self.run)
        _refuse_idle_key(inputs, keys)
        policy = Policy(
            verb=verb,
            if_exists="update" if verb == "sync" else options.choice,
            checksum=options.checksum,
            no_check=options.no_check,
            jobs=options.jobs,
            properties=options.properties(may_remove=verb == "set"),
        ).with_keys(keys)
        self._report = Report([], policy, options.acl)
        for source in inputs.sources if policy.changes_source and verb != "mkdir" else ():
            refuse_everything(source.location, verb)
        marker = options.done_file
        self._request = OperationRequest(
            policy=policy,
            sources=inputs.sources,
            collection=inputs.collection,
            target=targets.of_command(target) if policy.has_targets else None,
            row_target=targets.of_row,
            row_time=self._time_of,
            selection=options.selection(),
            name=template(options.name, options.match),
            match=options.match,
            done_file=MarkerName(marker, options.ignore_case) if marker else None,
            flatten=options.flatten,
            sanitize=options.sanitize,
            allow_changed=options.allow_changed,
            allow_empty=options.if_empty == "ignore",
            acl=options.acl,
            dry_run=options.dry_run,
            may_wait=options.on is None,
            read_only=[account for account in resolver.accounts.values() if account.read_only],
        )
        self._key_files = options.key_files().absolute()

    @property
    def title(self) -> str:
        sources = self._request.sources
        what = str(sources[0]) if len(sources) == 1 else counted(len(sources), "source")
        target = self._request.target
        return self.options.label or (f"{what} → {target}" if target else what)

    @property
    def steps(self) -> Sequence[Step]:
        return self._report.steps

    def keep_steps(self) -> None:
        """Gives each row of a large plan its place in `steps`."""
        self._request = replace(self._request, may_wait=False)

    def keep_to(self, plan: Confirmed) -> None:
        self.keep_steps()
        self._request = replace(self._request, hold_back=plan.hold_back)

    async def complete(self) -> None:
        options, policy = self.options, self._request.policy
        for text, folder in self._like_patterns:
            await refuse_unless_folder(text, folder, self.run)
        plan = await make_plan(self._request, self.run)
        if not plan.steps and options.if_empty == "error":
            raise error("source_not_found", f"Nothing to {self.verb}, and --if-empty is error.")
        self._report = await asyncio.to_thread(
            Report, plan.steps, policy, options.acl, plan.batches
        )
        self.is_planned = True
        cluster = None
        if options.on is not None:
            cluster = Cluster(options, policy, self._key_files, self.run)
            await cluster.prepare(plan)
        if options.dry_run:
            return
        stop_at_failure(plan.steps, self.run, " Nothing was changed.")
        if self.verb == "delete" and plan.is_bulk and plan.pending() and not options.yes:
            for_good = ", versions and uploads for good" * any(
                bool(s.store.pin) for s in plan.steps
            )
            planned = amount(self._report.totals(ended=False), "planned")
            cause = f"This would delete {planned}{for_good}."
            raise error("needs_confirmation", f"{cause} Add --yes (yes=True) to go ahead.")
        runner = self._begin(Runner(policy, self.run))
        if policy.if_exists == "update" and policy.trust == "times":
            await let_times_settle(plan.steps, plan.batches)
        await runner.run_plan(plan, cluster.carry if cluster else None)
        await note_target_etags(plan.steps, self.run)
        stop_at_failure(with_begun(plan.steps, plan.batches), self.run, "")

    def frame(self, ended: bool = True) -> pd.DataFrame:
        report = self._report
        frame = to_frame(report.rows(ended and self._runner is not None))
        if not self.options.pass_through:
            return frame
        return pass_through(frame, [step.origin for step in report.steps], self._inputs.frame)

    def summary(self) -> str:
        ended = self._runner is not None
        return summary_of(self._report.totals(ended), self.verb, self.options.dry_run)

    def _time_of(self, row: Row) -> datetime | None:
        time = None if row.index is None else self._times.get(row.index)
        return None if time is None or pd.isna(time) else time.to_pydatetime(warn=False)

    @cached_property
    def _times(self) -> "pd.Series[pd.Timestamp]":
        frame = self._inputs.frame
        times = frame["modified"] if frame is not None and "modified" in frame else pd.Series()
        return pd.to_datetime(times, utc=True, errors="coerce", format="ISO8601")


def _refuse_idle_key(inputs: Inputs, keys: Keys) -> None:
    protocols = {each.location.store.address.protocol for each in inputs.sources if keys.envelope}
    if protocols and "s3" not in protocols:
        cause = f"An AES or RSA key in --decrypt-key opens objects on S3, which {inputs.sources[0]}"
        raise error("bad_option", f"{cause} is not. Other stores take an OpenPGP key.")


def _refuse_idle_options(inputs: Inputs, options: OperationOptions) -> None:
    sources = inputs.sources
    if not sources:
        return
    for name, value in (("--on", options.on), ("--done-file", options.done_file)):
        if value is not None and any(each.location.store.pin for each in sources):
            raise error("bad_option", f"{name} takes no rows that name a version or an upload.")
    has_patterns = options.glob or options.filter or options.exclude
    patterns = (each.may_be_pattern or each.filter for each in sources)
    by_name = options.match or options.done_file
    if options.ignore_case and not (has_patterns or by_name or any(patterns)):
        raise error("bad_option", "--ignore-case is for patterns. A name is taken as it is.")


def refuse_everything(location: Location, verb: Verb) -> None:
    """An empty variable in a path easily gives `s3:///` or `/`."""
    address = location.store.address
    if address.protocol in BUCKET_SCHEMES and not address.bucket:
        raise error("bad_location", f"{verb} does not take all of {address.root}. Name one bucket.")
    if address.protocol == "local" and location.url == "/":
        raise error("bad_location", f"{verb} does not take the whole disk. Name a folder.")
