"""Makes the plan. It changes nothing, except that it may write and remove a probe file."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from nbfileops.base.errors import MISSING, FileOpsError, error
from nbfileops.base.paths import folders_above, name_of, parent_of
from nbfileops.core.listing.access import require_acl
from nbfileops.core.listing.lookalikes import as_stored, is_absent
from nbfileops.core.listing.lookup import children, look_up_all, stat
from nbfileops.core.operations import attributes, done_files, envelopes, unseen
from nbfileops.core.operations.plan import (
    archives,
    collisions,
    local_times,
    new_names,
    openpgp_names,
    pinned,
    respelling,
    same_file_probe,
    waiting,
)
from nbfileops.core.operations.plan.conflicts import Conflicts
from nbfileops.core.operations.plan.expand_sources import Expansion
from nbfileops.core.operations.plan.identities import Identities
from nbfileops.core.operations.plan.keep_both import KeepBoth
from nbfileops.core.operations.plan.markers import Markers
from nbfileops.core.operations.plan.read_only import refuse_read_only
from nbfileops.core.operations.plan.untrusted_sizes import refuse_unverifiable_moves
from nbfileops.core.operations.properties import refuse_properties
from nbfileops.core.operations.steps import OperationRequest, Plan, Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.entries import ARCHIVE_CLASSES, Entry


async def make_plan(request: OperationRequest, run: Run) -> Plan:
    identities = Identities(run)
    if request.policy.verb == "mkdir":
        return await complete_plan(await _of_new_folders(request, run), request, identities, run)

    async def of_sources(request: OperationRequest) -> Plan:
        expansion = Expansion(request, identities, run)
        plan = await complete_plan(await expansion.plan(), request, identities, run)
        if expansion.waiting:
            plan.batches = expansion.waiting.batches(plan.steps, identities)
        return plan

    request = await respelling.with_stored_target(request, run)
    if local_times.needs_steps(request):
        request = replace(request, may_wait=False)
    return await waiting.with_or_without(of_sources, request)


async def complete_plan(
    plan: Plan, request: OperationRequest, identities: Identities, run: Run
) -> Plan:
    """Looks at the steps' targets, and fails or skips the steps that cannot run."""
    policy = request.policy
    run.progress.activity, run.progress.note = "Planning", "checking names"
    if request.allow_empty:
        plan.steps = [step for step in plan.steps if not (step.failure and is_absent(step.failure))]
    markers = Markers(request.done_file, request, run) if request.done_file else None
    if markers:
        await markers.take_out(plan)
    if request.name or request.match:
        new_names.apply(plan, request)
    if policy.secret_key or policy.public_key:
        openpgp_names.apply(plan, request)
    openpgp_names.refuse_without_key(plan, request)
    await respelling.respell_targets(plan.steps, policy, run)
    plan.steps = _distinct(plan.steps, request)
    for step in plan.steps if policy.removes else ():
        if not step.entry.path and step.pending:
            step.skip("A bucket, or the top folder of a server, is never removed.")
    if policy.has_targets:
        await envelopes.pair_up(plan, policy, run)
    await archives.refuse_changes(plan.pending(), policy, run)
    if policy.if_exists in ("overwrite", "update"):
        await archives.refuse_replacing(plan.pending(), identities)
    await archives.refuse_unreadable(plan.pending())
    await refuse_read_only(plan.pending(), policy, request.read_only, identities)
    await local_times.refuse_by_age(plan.pending(), request, run)
    if policy.has_targets:
        await _check_targets(plan, request, identities, run)
    else:
        request.hold_back(plan.steps)
    if policy.removes:
        await pinned.keep_earlier_hidden(plan.pending(), run)
    if markers:
        plan.markers = await markers.find(plan)
        await _add_markers(plan, request, identities, run)
    if (named := plan.named) and named.is_folder and (named.failure or named.changes_case):
        plan.steps, plan.markers = [named], {}
    await _check_bare_folders(plan, request, run)
    if request.acl:
        await _note_access(plan.steps, run)
    is_one_store = len({step.store for step in plan.steps}) == 1  # That spares a URL for each.
    plan.steps.sort(key=attrgetter("entry.path") if is_one_store else _url)
    run.progress.note = ""
    if request.dry_run and policy.has_targets:
        await attributes.preview(plan.pending(), policy, run)
    if request.dry_run and policy.removes:
        _show_kept_folders(plan.steps)
    return plan


def _show_kept_folders(steps: Sequence[Step]) -> None:
    """Not `failed`: fed back with -r, such a row would take what was dropped from the plan."""
    staying = (step for step in steps if not (step.pending or step.has_left))
    parents = {(step.store, parent_of(step.entry.path)) for step in staying}
    kept = {(store, above) for store, path in parents for above in (path, *folders_above(path))}
    for step in (step for step in steps if step.is_folder and step.pending):
        if (step.store, step.entry.path) in kept:
            step.skip("It will be kept, as a row in it is failed or skipped.")
        elif step.may_stay:
            step.add_message("It will be kept if anything that the plan leaves out is in it.")


def _url(step: Step) -> str:
    return step.store.url(step.entry.path)


async def _check_targets(
    plan: Plan, request: OperationRequest, identities: Identities, run: Run
) -> None:
    policy = request.policy
    if policy.moves:
        refuse_unverifiable_moves(plan.pending())
    steps = [step for step in plan.pending() if not (step.is_instruction and policy.key)]
    await identities.learn((step.store, step.entry.path) for step in steps)
    await identities.learn((step.destination.store, step.destination.path) for step in steps)
    case_variants = await asyncio.to_thread(
        lambda: collisions.Collisions(steps, policy, identities).check()
    )
    conflicts = Conflicts(plan, request, run)
    run.progress.note = "looking at the targets"
    await conflicts.look()
    run.progress.note = ""
    await conflicts.decide()
    await local_times.refuse_updates(steps, request, run)
    if policy.if_exists == "keep-both":
        await KeepBoth(steps, policy, identities, run).decide()
    request.hold_back(steps)
    collisions.guard_case_variants(case_variants)
    await _refuse_archived(steps, policy, run)
    writes = ((s, s.destination.store) for s in steps if s.pending and not s.is_folder)
    await refuse_properties(writes, policy.properties)
    will_stop = run.on_error == "stop" and any(step.failure for step in plan.steps)
    if policy.moves and not (request.dry_run or will_stop):
        await same_file_probe.refuse_same_files(
            [step for step in steps if step.pending], policy, run
        )
    envelopes.fail_together(plan, policy)
    conflicts.follow_chains()
    envelopes.fail_together(plan, policy)
    done_files.put_last(steps)
    if request.dry_run:
        done_files.released(plan.pending(), plan.steps)


async def _add_markers(
    plan: Plan, request: OperationRequest, identities: Identities, run: Run
) -> None:
    """They are checked after their files, on whose final names their own depend."""
    own = Plan(list(plan.markers))
    await refuse_read_only(own.pending(), request.policy, request.read_only, identities)
    if request.policy.has_targets:
        await _check_targets(own, request, identities, run)
        for marker, files in plan.markers.items():
            done_files.renew(marker, files)
    plan.steps += own.steps


async def _refuse_archived(steps: Sequence[Step], policy: Policy, run: Run) -> None:
    """A restored object keeps its class, so only a read tells whether it can be read."""

    async def read_one_byte(step: Step) -> None:
        async with step.store.read(step.entry.path, length=1):
            pass

    async def check(step: Step) -> None:
        if policy.moves and step.destination.store is step.store and step.store.abilities.rename:
            return
        try:
            await run.retrying(lambda: read_one_byte(step), step.store)
        except FileOpsError as failure:
            if failure.code == "archived":
                step.fail(failure)

    cold = (step for step in steps if step.entry.storage_class in ARCHIVE_CLASSES)
    await collisions.check_each([step for step in cold if step.pending and not step.arrived], check)


def _distinct(steps: list[Step], request: OperationRequest) -> list[Step]:
    """Each step once, within the limit. Where one of its repeats is refused, so is the step."""
    if len(request.sources) > 1 or any(step.failure for step in steps):
        kept: dict[object, Step] = {}
        for step in steps:
            key = (step.store, step.entry.path, step.target)
            first = kept.setdefault(key, step)
            if not first.failure and (
                step.failure or (first.contents_unlisted and not step.contents_unlisted)
            ):
                kept[key] = step
        steps = list(kept.values())
    if request.flatten and not request.policy.moves:
        steps = [step for step in steps if not (step.is_folder and step.pending)]
    if limit := request.selection.limit:
        matches = (step for step in steps if step.message != new_names.NO_MATCH)
        files = sorted((s for s in matches if not s.failure and not s.is_folder), key=_url)
        beyond = set(files[limit:])
        steps = [step for step in steps if step not in beyond]
    return steps


async def _check_bare_folders(plan: Plan, request: OperationRequest, run: Run) -> None:
    """A bare folder can be removed only if the plan takes all that it holds."""
    bare = [step for step in plan.steps if step.contents_unlisted and step.pending]
    bare = [step for step in bare if not (step.stays or step.changes_case)]
    if not bare:
        return
    inside: dict[object, dict[str, Step]] = defaultdict(dict)
    for step in plan.steps:
        inside[step.store, parent_of(step.entry.path)][step.entry.path] = step
    if not request.policy.removes:
        if any((s.store, s.entry.path) not in inside and not s.may_stay for s in bare):
            run.notify("Folders were taken without their contents; -r takes those too.")
        return

    cure = "Add -r to take its contents too."
    if request.selection.descends:
        cure = "Not all in it was copied; name the folder itself to delete it anyway."

    async def check(step: Step) -> None:
        planned = inside.get((step.store, step.entry.path), {})
        held = await children(step.source, run, limit=len(planned) + 1)
        if any(entry.path not in planned for entry in held):
            step.fail(error("folder_not_empty", f"{step.source} is not empty. {cure}"))

    await collisions.check_each([step for step in bare if not step.may_stay], check)


async def _of_new_folders(request: OperationRequest, run: Run) -> Plan:
    steps, looks = [], not request.policy.no_check
    stored = await as_stored((source.location for source in request.sources), run, look=looks)
    for source in request.sources:
        folder = stored.get(source.location, source.location).as_folder()
        entry = Entry(folder.path, type="folder")
        steps.append(Step(folder.store, entry, name_of(folder.path), source.origin))
    seen = await look_up_all((s.source for s in steps if looks), run, confirm=True)

    async def decide(step: Step) -> None:
        there = seen.get(step.store, {}).get(step.entry.path)
        if isinstance(there, Entry) and there.type == "link":
            there = await stat(step.source, run) or there
        if unseen.is_hidden(step.store, there):
            step.add_message(unseen.FOLDER)
        elif isinstance(there, FileOpsError):
            step.fail(there)
        elif there and there.type != "folder":
            step.fail(step.store.not_a_folder(step.entry.path))
        elif there:
            step.skip("The folder exists.")

    await collisions.check_each(steps, decide)
    return Plan(steps)


async def _note_access(steps: Sequence[Step], run: Run) -> None:
    async def look(step: Step) -> None:
        try:
            step.access = await run.retrying(lambda: step.store.access(step.entry.path), step.store)
        except FileOpsError as failure:
            if not (step.is_folder and failure.has_code(*MISSING)):
                step.fail(failure)

    steps = [step for step in steps if not step.failure and not step.entry.virtual]
    for store in {step.store for step in steps}:
        require_acl(store)
    await collisions.check_each(steps, look)
