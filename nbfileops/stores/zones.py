"""How far a server's times may be from the true ones, where it does not name its zone."""

from dataclasses import dataclass
from datetime import timedelta

FARTHEST_ZONE = timedelta(hours=14, minutes=5)


@dataclass(frozen=True)
class Offset:
    """The stated time less the true one lies between `least` and `most`."""

    least: timedelta
    most: timedelta
    finding: str = ""  # For the user: how it showed, and the cure.


ANY_ZONE = Offset(-FARTHEST_ZONE, FARTHEST_ZONE)
