"""The pandas types of Arrow columns."""

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfileops.stores.entries import TEXT

# The `str` of pandas 3, where comparing with a missing value gives False rather than NA.
STRING = (
    pd.StringDtype("pyarrow_numpy")  # type: ignore[call-overload,unused-ignore]
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", na_value=np.nan)
)
# Integers and truth values keep their type whether or not a value is missing.
_DTYPES = {TEXT: STRING, pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}
pandas_dtype = _DTYPES.get
