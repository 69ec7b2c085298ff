"""Joins the files' columns by name."""

from collections import Counter
from collections.abc import Sequence

from nbfileops.base.errors import error, suggestion
from nbfileops.core.parsing.columns import Notify
from nbfileops.core.parsing.options import ParseOptions, name_key
from nbfileops.core.parsing.parsed_file import Column, FilesFailedError, ParsedFile, quoted

Pieces = dict[str, list[Column | None]]


def by_name(files: Sequence[ParsedFile], options: ParseOptions, notify: Notify) -> Pieces:
    """Names that differ only in case are one, as first spelled, unless some file has both."""
    layouts = {tuple(parsed.columns) for parsed in files}
    clashing = {
        name for layout in layouts for name, n in Counter(map(name_key, layout)).items() if n > 1
    }
    spellings: dict[str, str] = {}
    pieces: Pieces = {}
    for at, parsed in enumerate(files):
        for name, column in parsed.columns.items():
            key = name_key(name)
            joined = name if key in clashing else spellings.setdefault(key, name)
            if joined not in pieces:
                pieces[joined] = [None] * len(files)
            pieces[joined][at] = column
    _check_headers(files, options)
    _check_names(files, options)
    _warn_of_gaps(pieces, files, notify)
    order = [name_key(options.renamed(name)) for name in options.columns]
    ranks = {
        name: order.index(key) if (key := name_key(name)) in order else len(order)
        for name in pieces
    }
    return {name: pieces[name] for name in sorted(pieces, key=ranks.__getitem__)}


def _check_headers(files: Sequence[ParsedFile], options: ParseOptions) -> None:
    """Among files of text alone, first rows that disagree show that they are data."""
    layouts = [{name_key(options.renamed(name)) for name in parsed.names} for parsed in files]
    uses = Counter(name for layout in layouts for name in layout)
    widths = Counter(len(parsed.names) for parsed in files)
    failures = {
        at: parsed.failure(
            f"its first row ({quoted(parsed.names[0])}) differs from that of other files as "
            "wide, so it may be data. Give --no-header or --names if so, and else --skip-rows 0."
        )
        for at, (parsed, layout) in enumerate(zip(files, layouts, strict=True))
        if parsed.header_may_be_data
        and widths[len(parsed.names)] > 1
        and 2 * sum(uses[name] == 1 for name in layout) >= len(layout)
    }
    if failures:
        raise FilesFailedError(failures)


def _check_names(files: Sequence[ParsedFile], options: ParseOptions) -> None:
    if not any(parsed.count for parsed in files):
        return
    names = list(
        dict.fromkeys(name for parsed in files for name in (*parsed.names, *parsed.columns))
    )
    known = {name_key(each) for name in names for each in (name, options.renamed(name))}
    given = {"--columns": options.columns, "--rename": options.rename, "--dtype": options.dtype}
    for option, wanted in given.items():
        for name in wanted:
            if name and not {name_key(name), name_key(options.renamed(name))} & known:
                hint = (
                    suggestion(name, names) or f" There are: {', '.join(map(quoted, names[:20]))}."
                )
                raise error(
                    "bad_option", f"{option} names {quoted(name)}, which no file has.{hint}"
                )


def _warn_of_gaps(pieces: Pieces, files: Sequence[ParsedFile], notify: Notify) -> None:
    gaps = {
        name: lacking
        for name, columns in pieces.items()
        if (lacking := [p.url for p, c in zip(files, columns, strict=True) if p.count and not c])
    }
    if gaps:
        name, lacking = next(iter(gaps.items()))
        more = f" and {len(lacking) - 1:,} more" if len(lacking) > 1 else ""
        others = f" So are: {', '.join(map(quoted, list(gaps)[1:9]))}." if len(gaps) > 1 else ""
        notify(
            f"Column {quoted(name)} is absent from some files, and empty there: {lacking[0]}{more}."
            f"{others} --rename old=new joins two spellings."
        )
