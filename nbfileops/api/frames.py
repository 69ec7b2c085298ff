"""Turns result tables into plain DataFrames."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

import nbfileops.api.accessor  # noqa: F401  Every result has `df.files`.
from nbfileops.stores.entries import TEXT

# The `str` of pandas 3, where comparing with a missing value gives False rather than NA.
STRING = (
    pd.StringDtype("pyarrow_numpy")  # type: ignore[call-overload,unused-ignore]
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", na_value=np.nan)
)
_DTYPES = {TEXT: STRING, pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def to_frame(rows: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = rows.to_pandas(types_mapper=_DTYPES.get)
    return frame


def pass_through(
    result: pd.DataFrame, origins: Sequence[int | None], given: pd.DataFrame | None
) -> pd.DataFrame:
    """Adds the input's columns. `origins` holds each result row's `Row.index`."""
    if given is None:
        return result
    carried = given.drop(columns="path").reindex([-1 if at is None else at for at in origins])
    taken = set(result.columns)
    names = []
    for name in carried.columns:
        while name in taken:
            name = f"original_{name}"
        taken.add(name)
        names.append(name)
    carried.columns = pd.Index(names)
    carried.index = result.index
    return pd.concat([result, carried], axis=1)
