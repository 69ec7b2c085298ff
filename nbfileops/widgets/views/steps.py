"""A plan or a result as HTML: the line that sums it up, and its rows with the worst first."""

from typing import Any

import numpy as np
import pandas as pd

from nbfileops.api.background.job import Job
from nbfileops.api.options.quantities import counted, readable_size
from nbfileops.api.output.progress import amount_done
from nbfileops.widgets.state.calls import is_unfinished
from nbfileops.widgets.state.operation import Operation
from nbfileops.widgets.views.parts import cut, grid, message, meter, span

MOST_ROWS = 100


def tally(rows: pd.DataFrame | None) -> str:
    counts = {} if rows is None else rows["status"].value_counts().to_dict()
    return ", ".join(f"{count:,} {status}" for status, count in counts.items()) or "nothing to do"


def outcome(rows: pd.DataFrame, operation: Operation) -> str:
    status = rows["status"]
    if operation.stage == "ended":
        text = " ".join([f"{tally(rows)}.", str(operation.error or ""), *operation.notices])
        return message(text, "bad" if operation.error or is_unfinished(rows).any() else "good")
    planned = rows[status == "planned"]
    folders = int((planned["type"] == "folder").sum())
    parts = [counted(folders, "folder")] if folders else []
    if files := len(planned) - folders:
        parts.insert(0, f"{counted(files, 'file')} ({readable_size(int(planned['size'].sum()))})")
    verb = "create" if operation.action == "mkdir" else operation.action
    sentences = [f"Will {verb} {' and '.join(parts)}." if parts else f"Nothing to {verb}."]
    if skipped := int((status == "skipped").sum()):
        sentences.append(f"{skipped:,} skipped.")
    if conflicts := int((status == "failed").sum()):
        sentences.append(f"{counted(conflicts, 'conflict')} will be left out.")
    if operation.action == "delete":
        sentences.append("This cannot be undone.")
    is_risky = conflicts or operation.action == "delete" or operation.if_exists == "overwrite"
    return message(" ".join([*sentences, *operation.notices]), "warn" if is_risky else "good")


def progress_text(job: Job | None) -> str:
    if job is None or job.progress.total_files is None:
        return "starting…"
    text, note = amount_done(job.progress), job.progress.note
    return f"{text}. {note}" if note else text


def progress(job: Job | None) -> str:
    share = 0.0
    if job is not None:
        done = job.progress
        share = done.bytes / done.total_bytes if done.total_bytes else 0.0
        share = share or done.files / (done.total_files or 1)
    return message(progress_text(job), "busy") + meter(share)


def table(rows: pd.DataFrame, operation: Operation, is_plan: bool) -> str:
    status = rows["status"]
    worst = [status == "failed", is_unfinished(rows), status == "skipped"]
    rank = np.select(worst, range(len(worst)), len(worst))
    first = rows.iloc[np.argsort(rank, kind="stable")[:MOST_ROWS]]
    records = first.astype(object).where(first.notna(), None).to_dict("records")
    has_target = operation.writes
    head = ["Status", "Source" if has_target else "Name", *["Target"] * has_target]
    cells = [_cells(record, operation, is_plan) for record in records]
    if more := len(rows) - len(first):
        rest = span(f"… and {more:,} more", "nbf-why")
        cells.append(["", rest, *[""] * has_target, ""])
    return grid([*head, span("Size", "nbf-number")], cells, "nbf-steps")


def _cells(row: dict[Any, Any], operation: Operation, is_plan: bool) -> list[str]:
    status = "conflict" if is_plan and row["status"] == "failed" else row["status"]
    folder, into = operation.chosen.folder, operation.target or operation.chosen.folder
    source = row["name"] if operation.action == "upload" else row["path"].removeprefix(folder.url)
    reason = "The target exists already." if row["error"] == "target_exists" else row["message"]
    why = span(reason, "nbf-why") if reason else ""
    cells = [span(status, f"nbf-is-{status}"), cut(source or row["path"])]
    if operation.writes:
        target = row["target"] or ""
        short = target.removeprefix(into.parent.url) if operation.target else target
        cells.append(span(short.removeprefix(folder.url), "nbf-cut", tip=target))
    cells[-1] += why
    size = "" if row["size"] is None or row["type"] == "folder" else readable_size(row["size"])
    return [*cells, span(size, "nbf-number")]
