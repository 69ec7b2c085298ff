"""botocore's descriptions of services, loaded once and with less work than by its own loader."""

import json
import os
from collections.abc import Callable, Container
from typing import IO, Any

from botocore.loaders import JSONFileLoader, Loader


class _Files(JSONFileLoader):  # type: ignore[misc]
    def _load_file(self, full_path: str, open_method: Callable[[str, str], IO[bytes]]) -> Any:
        """Into plain dicts, which takes half the time of ordered ones."""
        if not os.path.isfile(full_path):
            return None
        with open_method(full_path, "rb") as file:
            return json.load(file)


class _AnyService:
    def __contains__(self, name: object) -> bool:
        return True


class _Loader(Loader):  # type: ignore[misc]
    def list_available_services(self, type_name: str) -> Container[str]:
        """It would look into some 400 folders, only to have a message for a misspelled name."""
        return _AnyService()


MODELS = _Loader(file_loader=_Files())
