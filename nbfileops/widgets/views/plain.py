"""The panel as plain text, for a terminal and for a notebook that is read without its kernel."""

from IPython.core.getipython import get_ipython

from nbfileops.api.options.quantities import readable_size
from nbfileops.widgets.state.browser import Browser
from nbfileops.widgets.state.lines import browse_line
from nbfileops.widgets.views.parts import described, unsigned, visible

MOST_ROWS = 40


def is_interactive() -> bool:
    """Whether somebody sits at a notebook. nbclient and papermill say that they take no input."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent().get("content", {}).get("allow_stdin", True))


def as_text(browser: Browser) -> str:
    with browser.lock:
        query, rows = browser.as_listed, browser.rows
        failure, partial = browser.error, browser.partial
    if failure:
        return f"{visible(query.text)}\nError ({failure.code}): {failure.message}"
    totals = "still being listed" if partial else described(rows.totals(rows.present))
    lines = [f"{visible(query.text)}  ({totals})"]
    for row in rows.records(rows.order[:MOST_ROWS]):
        time = f"{row['modified']:%Y-%m-%d %H:%M}" if row["modified"] else ""
        size = readable_size(row["size"]) if row["type"] in ("file", "link") else ""
        code = f"  ({row['error']})" if row["error"] else ""
        lines.append(f"  {time:16}  {size:>10}  {visible(row['relative_path'])}{code}")
    if len(rows) > MOST_ROWS and not partial:
        lines.append(f"  … and {len(rows) - MOST_ROWS:,} more")
    return "\n".join([*lines, f"As a DataFrame: {unsigned(browse_line(query))}"])
