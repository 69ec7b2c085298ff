"""Rules for permission bits that hold wherever a file is written."""

OWN = 0o600  # A new file's owner may always read and rewrite it.


def is_private(mode: int) -> bool:
    return mode & 0o044 != 0o044


def for_another_machine(mode: int | None) -> int | None:
    """None for an ordinary file, which gets what is usual there, as its recipients expect."""
    if mode is None or not (is_private(mode) or mode & 0o100):
        return None
    return mode & ~0o002 | OWN  # Not every server applies a umask.


def for_another_group(mode: int) -> int:
    """People change places between the group and the others, so both get what both had."""
    shared = mode & (mode >> 3) & 0o7
    return mode & 0o700 | shared << 3 | shared
