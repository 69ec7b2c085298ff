"""`jobs`, which lists the watches and transfers that run in the background."""

from nbfileops.api.background.work import BackgroundWork, listed
from nbfileops.api.output.live_view import NO_MATH, html_text, printable

COLUMNS = ("kind", "label", "status", "summary")


class Jobs(list[BackgroundWork]):
    def __repr__(self) -> str:
        lines = [f"[{at}] " + "  ".join(_cells(job)) for at, job in enumerate(self)]
        return printable("\n".join(lines)) or "No watches or transfers."

    def _repr_html_(self) -> str | None:
        rows = "".join(
            f"<tr><th>{at}</th>{''.join(f'<td>{html_text(c)}</td>' for c in _cells(job))}</tr>"
            for at, job in enumerate(self)
        )
        head = "".join(f"<th>{name}</th>" for name in ("", *COLUMNS))
        return f"<table {NO_MATH}><tr>{head}</tr>{rows}</table>" if rows else None


def _cells(job: BackgroundWork) -> list[str]:
    return [getattr(job, name) for name in COLUMNS]


def jobs() -> Jobs:
    """The background watches and transfers, oldest first: all that run, and the latest ended."""
    return Jobs(listed)


def cancel_all() -> None:
    for job in jobs():
        if job.status == "running":
            job.cancel()
