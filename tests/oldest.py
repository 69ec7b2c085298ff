"""Writes a constraints file that pins each dependency to the oldest version declared."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
groups = [project["dependencies"], *project["optional-dependencies"].values()]
floors = (
    re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([\d.]+)(?:,<.*)?", each)
    for group in groups
    for each in group
)
output = Path(sys.argv[1])
output.parent.mkdir(exist_ok=True)
output.write_text("".join(sorted({f"{found[1]}=={found[2]}\n" for found in floors if found})))
