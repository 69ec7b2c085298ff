"""What a streamed copy keeps of its source besides the bytes."""

import mimetypes
from dataclasses import replace
from functools import lru_cache

from nbfileops.core.operations import attributes, times
from nbfileops.core.operations.compare.on_disk import SMALL
from nbfileops.core.operations.contents import Delivery
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.stores.contract import Notes, WriteOptions, has_room_for_notes
from nbfileops.stores.entries import Entry


def write_options(step: Step, entry: Entry, policy: Policy, delivery: Delivery) -> WriteOptions:
    if delivery.by_openpgp:  # Its type and encoding were those of other bytes.
        entry = replace(entry, content_type=None, content_encoding=None)
    target = step.destination
    time, content_type, metadata = times.kept_time(entry), None, {}
    if target.store.abilities.metadata:
        content_type = entry.content_type or _guessed_type(target.name.rpartition(".")[2])
        # Each service has its own rules for the names of metadata.
        if target.store.address.protocol == step.store.address.protocol:
            metadata = {
                name: value
                for name, value in entry.metadata.items()
                if not (delivery.is_converted and name.startswith(("x-amz-", times.COPY_OF)))
            }
        if time:
            metadata.setdefault(times.MTIME, times.note_of(time, target.store))
        if not delivery.is_converted and has_room_for_notes(metadata):
            metadata |= notes_for(step, policy)
    return WriteOptions(
        overwrite=step.overwrite,
        size=entry.size if step.store.abilities.true_sizes and not delivery.by_openpgp else None,
        modified=time,
        mode=attributes.mode_to_write(step, entry),
        content_type=content_type,
        content_encoding=entry.content_encoding,
        metadata=metadata,
        attributes=attributes.to_write(step, entry),
        durable=policy.moves,
        # A member of an encrypted archive comes decrypted from its store.
        decrypted=delivery.is_converted or policy.secret_key is not None,
    )


def notes_for(step: Step, policy: Policy) -> Notes:
    """A plain copy of a small file stays as it is: its checksum will tell it."""
    etag, is_compared = step.entry.etag, policy.if_exists == "update" or step.entry.size > SMALL
    if policy.moves or not (is_compared and etag and step.store.abilities.object_store):
        return {}
    return {times.COPY_OF: etag}


@lru_cache(maxsize=256)
def _guessed_type(extension: str) -> str | None:
    return mimetypes.guess_type(f"name.{extension}")[0]
