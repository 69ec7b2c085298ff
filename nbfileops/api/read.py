"""`read`, the function behind `%fread`."""

import os
from typing import Any

import pandas as pd

from nbfileops.api.checkpoints import hand_over
from nbfileops.api.inputs import Locations
from nbfileops.api.options import takes
from nbfileops.api.read_options import ReadOptions
from nbfileops.api.reading import Reading
from nbfileops.api.running import execute, print_notices, remember
from nbfileops.core import engine
from nbfileops.stores.errors import error
from nbfileops.stores.prompts import ASKER

__all__ = ["ReadOptions", "preview", "read"]


@takes(ReadOptions)
def read(*sources: Locations, **options: Any) -> pd.DataFrame:
    """Parse files into one frame of their contents, in path order, with columns joined by name.

    A column has one type for all files. What can be read in two ways is refused with the option
    that decides it. `last_result()` has a row for each file.
    """
    chosen = ReadOptions.parse(options)
    if not sources:
        raise error("bad_input", "Name what to read, as in read('data/*.csv').")
    reading = Reading(sources, chosen)
    frame = execute(reading.contents(), reading.run, chosen, lambda: reading.outcomes("cancelled"))
    remember(reading.outcomes("read"))
    if reading.checkpoint and not chosen.fields:
        hand_over(reading.checkpoint, reading.parsed_rows(), chosen, reading.run)
        print_notices(reading.run)
    return frame


def preview(
    location: str | os.PathLike[str], account: str | None = None, rows: int = 20
) -> pd.DataFrame:
    """The first rows of one file, as text. It prints nothing and leaves `last_result()` alone."""
    lenient = {"dtype": "string", "unit_rows": 0, "skip_footer": 0, "pad_rows": True}
    options = {"rows": rows, "account": account, "on_error": "stop", "loose_files": True}
    reading = Reading([[location]], ReadOptions.parse(options | lenient), is_preview=True)
    return engine.run(reading.contents(), asker=ASKER.get())
