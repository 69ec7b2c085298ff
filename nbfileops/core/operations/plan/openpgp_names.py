"""Marks the files that OpenPGP keys apply to, and drops or adds their targets' endings."""

from nbfileops.base.errors import error
from nbfileops.base.paths import is_openpgp_name, without_openpgp_ending
from nbfileops.core.operations.done_files import MARKER
from nbfileops.core.operations.plan import rows, targets
from nbfileops.core.operations.steps import OperationRequest, Plan


def apply(plan: Plan, request: OperationRequest) -> None:
    policy = request.policy
    for step in plan.steps:
        if step.is_folder or step.target is None:
            continue
        if step.entry.type == "link":
            if step.pending:
                step.skip(rows.LINK)
            continue
        if policy.public_key and step.source.name == step.target.name == MARKER:
            if not step.entry.size and step.store.abilities.true_sizes:
                continue  # It has nothing to hide, and its readers wait for this very name.
            step.add_message(f"It may hold text, so only --done-file {MARKER} sends it plain.")
        step.uses_openpgp = True
        path, source = step.target.path, step.source.name
        is_renamed = step.target.name != source
        if request.target is None and is_renamed and not request.name:
            is_given = True  # By its row, which may come from a plan that has the ending right.
        else:
            is_given = bool(request.name) or (is_renamed and step is plan.named)
        if policy.secret_key and is_openpgp_name(source) and not is_given:
            path = without_openpgp_ending(path)
        if policy.public_key and not (is_given and is_openpgp_name(path)):
            path += ".pgp"
        folder, step.target = step.target.at(step.target_root), None
        targets.place(step, folder, path[len(folder.path) :], request)


def refuse_without_key(plan: Plan, request: OperationRequest) -> None:
    """A plan's rows keep their targets but not their keys: plain text must not go out as `.pgp`."""
    policy = request.policy
    if request.target is not None or request.name or policy.verb not in ("copy", "move"):
        return
    planned = {one.row.index for one in request.sources if one.row and one.row.operation}
    for step in plan.pending() if planned else ():
        if step.is_folder or step.target is None or step.origin not in planned:
            continue
        source, target = step.source.name, step.target.name
        stays_encrypted = is_openpgp_name(source) and not policy.secret_key
        if target.endswith(".pgp") and not (stays_encrypted or policy.public_key):
            change, option = "encrypted", "--encrypt-to"
        elif stays_encrypted and target == without_openpgp_ending(source):
            change, option = "decrypted", "--decrypt-key"
        else:
            continue
        cause = f"{step.source} would become {step.target} without being {change}."
        step.fail(error("bad_option", f"{cause} Give {option} again, or name the target."))
