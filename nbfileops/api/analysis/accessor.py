"""`df.files`. Each method imports its work, so that registering the accessor costs nothing."""

from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Files:
    """Answers about a listing. Blank and failed rows are left out, and a file counts once."""

    def __init__(self, frame: pd.DataFrame) -> None:
        if "path" not in frame.columns:
            raise AttributeError("df.files needs a listing: a frame with a column named path.")
        self._frame = frame

    def counts(self) -> "pd.Series[int]":
        """The numbers of files and folders, their total, and the files' bytes."""
        from nbfileops.api.analysis.usage import counts

        return counts(self._frame)

    def usage(self, by: str = "folder", depth: int = 1) -> pd.DataFrame:
        """Files, bytes and share by "folder", "extension", "storage_class", "age" or any column.

        Folders are cut `depth` levels below the one that was listed.
        """
        from nbfileops.api.analysis.usage import usage

        return usage(self._frame, by, depth)

    def plot(
        self, by: str = "folder", depth: int = 1, *, top: int = 15, ax: "Axes | None" = None
    ) -> "Axes":
        """`usage` as bars. Past the `top` largest, the rest share one bar."""
        from nbfileops.api.analysis.plots import plot

        return plot(self.usage(by, depth), top, ax)

    def duplicates(self, *, verify: bool = False) -> pd.DataFrame:
        """The files that are known to have the same bytes as another, most wasteful first.

        Adds `group`, `compared`, and `redundant`, which is set for all but a group's oldest file.
        Only S3's tags can show equal bytes; `verify` gets checksums for the other files of equal
        size, reading them if need be.
        """
        from nbfileops.api.analysis.duplicates import duplicates

        return duplicates(self._frame, verify)

    def diff(
        self, other: pd.DataFrame, *, on: str = "relative_path", verify: bool = False
    ) -> pd.DataFrame:
        """A row for each file of either listing, with its `difference` and what was `compared`.

        `missing` is only here, `extra` only in the other. Two files are `same`, `different` or,
        where size and tags cannot tell, `unknown`, which `verify` settles by checksum. One file
        that was listed twice is `unchanged` or `changed`.
        """
        from nbfileops.api.analysis.differences import diff

        return diff(self._frame, other, on, verify)

    def partitions(self) -> pd.DataFrame:
        """The frame, with a text column for each `key=value` folder."""
        from nbfileops.api.analysis.views import with_partitions

        return with_partitions(self._frame)

    def show(self) -> pd.DataFrame:
        """A short form for people, with readable sizes and ages."""
        from nbfileops.api.analysis.views import readable

        return readable(self._frame)


def _get(frame: pd.DataFrame) -> Any:
    if "files" in frame.columns:
        return frame["files"]
    return vars(frame)["files"] if "files" in vars(frame) else Files(frame)


def _set(frame: pd.DataFrame, value: Any) -> None:
    (frame if "files" in frame.columns else vars(frame))["files"] = value


# Every frame gets it, so anybody's column of that name must work as before. A registered accessor
# would swallow `df.files = ...`, and pandas 2 would cache the column.
pd.DataFrame.files = property(_get, _set, doc=Files.__doc__)  # type: ignore[attr-defined]
