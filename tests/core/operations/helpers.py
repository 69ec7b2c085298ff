from contextlib import contextmanager

import pytest

from nbfileops import FileOpsError


def everything(place):
    """Files with their bytes, and folders, marked or implied, with None."""
    tree = place.rig.tree(place.folder)
    folders = (path[: at + 1] for path in tree for at, char in enumerate(path) if char == "/")
    return dict.fromkeys(folders) | tree


def statuses(rows):
    """Each row's error, or else its status, by relative path."""
    return dict(zip(rows["relative_path"], rows["error"].fillna(rows["status"]), strict=True))


@contextmanager
def refused(code, *places, match=None):
    """The block raises this code, and changes nothing in the places."""
    before = [everything(place) for place in places]
    with pytest.raises(FileOpsError, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert [everything(place) for place in places] == before
