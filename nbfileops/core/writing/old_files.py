"""What the names in a target folder say: data, parts, partitions, or none of these."""

import re

from nbfileops.base.paths import name_of
from nbfileops.core.writing.formats import named_by
from nbfileops.stores.entries import Entry

# As Spark, Hadoop, Arrow and Dask number them. Not partners.csv.
_PART = re.compile(r"part[-.]([mr]-)?\d")
_PACKED = r"(\.(gz|bz2|zst|lz4|snappy|deflate))?"
# Some writers give their files a number, and no format's extension.
_DATA = re.compile(
    rf"part-([mr]-)?\d{{5}}.*|[^.]*\d[^.]*{_PACKED}|.*\.(orc|avro|feather|arrow)", re.I
)
_GENERATED = re.compile(
    r"(0\d{5}_\d+(_copy_\d+)?"  # Hive
    r"|\d{8}_\d{6}_\d{5}_[^.]+"  # Athena and Trino
    r"|run-[^.]+-part-[^.]*\d{5}"  # Glue
    r"|data_\d+\.(parquet|csv|json)"  # DuckDB
    r"|[^.]*\d{4}_part_\d+"  # Redshift
    r"|[^.]*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # Firehose
    rf"){_PACKED}"
)
# In these, any file of a partition is rows. JSON files and workbooks are as often notes.
_ROW_FORMATS = ("parquet", "csv", "tsv", "jsonl")


def is_hidden(entry: Entry) -> bool:
    name = name_of(entry.path)
    return name.startswith(("_", ".")) or name.endswith("_$folder$")


def holds_data(entry: Entry) -> bool:
    """It may hold rows, unlike a marker or a README."""
    if entry.type == "folder" or is_hidden(entry):
        return False
    name = name_of(entry.path)
    return bool(named_by(name)[0] or _DATA.fullmatch(name))


def is_part(entry: Entry) -> bool:
    return bool(_PART.match(name_of(entry.path)))


def is_replaced_by(entry: Entry, part_name: str) -> bool:
    """Whether a file that `holds_data` surely holds the rows that such a part takes over."""
    name = name_of(entry.path)
    kind = named_by(name)[0]
    has_its_format = kind in _ROW_FORMATS and kind == named_by(part_name)[0]
    return has_its_format or is_part(entry) or bool(_GENERATED.fullmatch(name))


def is_partition(entry: Entry) -> bool:
    return entry.type == "folder" and "=" in name_of(entry.path)
