"""`df.files`. Each method imports its work, so that registering the accessor costs nothing."""

from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pyarrow.dataset import Dataset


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
        It finds files with equal S3 tags, and reads them unless the tags are Amazon's. `verify`
        also gets checksums for the other files of equal size, reading them if need be.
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

    def tree(self, depth: int = 3) -> str:
        """The folders down to `depth` levels, each with the count and size of all files in it."""
        from nbfileops.api.analysis.tree import tree

        return tree(self._frame, depth)

    def schema(self) -> pd.DataFrame:
        """`path`, `rows`, `column` and `type` for each column of each Parquet file's footer."""
        from nbfileops.api.datasets.schemas import schema_rows

        return schema_rows(self._frame)

    def dataset(
        self, format: Any = None, partitions: bool = True, *, loose_files: bool = False
    ) -> "Dataset":
        """A lazy Arrow dataset of exactly these files, for DuckDB, polars, Dask or pyarrow.

        It has the columns of all files, and a text column for each `key=value` folder. `format` is
        "parquet", "csv", "tsv", "jsonl", "orc", "feather" or a pyarrow `FileFormat`; by default
        each name tells. `loose_files` takes the files of a Delta, Iceberg or Hudi table.
        """
        from nbfileops.api.datasets.dataset import dataset

        return dataset(self._frame, format, partitions, loose_files)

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
