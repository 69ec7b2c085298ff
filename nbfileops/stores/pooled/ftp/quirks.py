"""What the connections of one store have learnt about its server."""

from dataclasses import dataclass, field

from nbfileops.stores.zones import Offset


@dataclass
class Quirks:
    refuses_mlsd: bool = False  # Although it names the command among its features.
    refuses_mlst: bool = False
    needs_active_mode: bool = False
    omits_close_notify: bool = False  # At the end of a listing under TLS.
    # By top folder: whether every missing path below it passes for an empty folder.
    invents_folders: dict[str, bool] = field(default_factory=dict)
    clock_is_checked: bool = False  # A new file was asked for its time.
    clock_is_told: bool = False
    offset: Offset | None = None  # If its times were seen to be off.
