"""Files from the browser wait in a private folder, from which they are copied like any others."""

import os
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from nbfileops.base.errors import error
from nbfileops.stores.locations import Location
from nbfileops.widgets.state.calls import Call, one_name


class Sent(NamedTuple):
    name: str
    content: memoryview
    modified: datetime


class Uploads:
    def __init__(self, files: Sequence[Sent]) -> None:
        names = [one_name(file.name) for file in files]
        self._folder = tempfile.TemporaryDirectory(prefix="nbfileops-upload-")
        self._paths = [Path(self._folder.name, name) for name in names]
        try:
            for path, file in zip(self._paths, files, strict=True):
                with path.open("xb") as stream:
                    stream.write(file.content)
                os.utime(path, (file.modified.timestamp(),) * 2)
        except OSError as failure:
            self.discard()
            raise error("bad_input", f"{path.name} cannot be taken: {failure.strerror}.") from None

    def call(self, folder: Location) -> Call:
        """A browser does not tell where its files came from, so the line cannot either."""
        beside = [f"./{path.name}" for path in self._paths]
        note = "# With the files in the notebook's folder:"
        return Call("copy", self._paths, beside, folder, before=(note,))

    def discard(self) -> None:
        self._folder.cleanup()
