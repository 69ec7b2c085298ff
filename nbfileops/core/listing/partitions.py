"""The `key=value` folders of paths, as Hive and Spark write them."""

from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.stores.entries import TEXT

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partition_columns(paths: pa.Array) -> dict[str, pa.Array]:
    """Text, so that `hour=03` and `hour=15` have one type. Of a repeated key the deepest counts."""
    halves = pc.split_pattern(paths.fill_null(""), "/", max_splits=1, reverse=True)
    folders = pc.list_element(halves, 0).dictionary_encode()
    parts = pc.split_pattern(folders.dictionary, "/")
    is_pair = pc.match_substring_regex(parts.flatten(), "^[^=]+=")
    owners = pc.list_parent_indices(parts).filter(is_pair).to_numpy()
    pairs = parts.flatten().filter(is_pair).dictionary_encode()
    split = [pair.split("=", 1) for pair in pairs.dictionary.to_pylist()]
    keys = pa.array([unquote(key) for key, _ in split], TEXT).dictionary_encode()
    values = pa.array([None if value == NO_VALUE else unquote(value) for _, value in split], TEXT)
    pair_numbers = pairs.indices.to_numpy()
    key_numbers = keys.indices.to_numpy()[pair_numbers]
    columns = {}
    for number, key in enumerate(keys.dictionary.to_pylist()):
        chosen = np.full(len(folders.dictionary), -1)
        chosen[owners[key_numbers == number]] = pair_numbers[key_numbers == number]
        columns[key] = values.take(pa.array(chosen, mask=chosen < 0)).take(folders.indices)
    return columns
