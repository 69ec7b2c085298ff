"""The one error type. Its code picks the builtin that it also is."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from nbfileops.base.secrets import redact

if TYPE_CHECKING:
    import pandas as pd


class FileOpsError(Exception):
    """A cause and its cure, in a line or two.

    `code` names the kind, `result` holds the rows so far, and `passing` says that trying again
    may help. Make one with `error()`.
    """

    def __init__(self, code: str, message: str, passing: bool = False) -> None:
        Exception.__init__(self, message)
        self.code = code
        self.message = message
        self.passing = passing
        self.result: pd.DataFrame | None = None

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message, self.passing), {"result": self.result}

    def _render_traceback_(self) -> list[str]:
        """IPython prints this in place of a traceback."""
        return [f"\x1b[31mFileOpsError\x1b[0m ({self.code}): {self.message}"]


class NotFoundError(FileOpsError, FileNotFoundError):
    pass


class ExistsError(FileOpsError, FileExistsError):
    pass


class NotAFolderError(FileOpsError, NotADirectoryError):
    pass


class DeniedError(FileOpsError, PermissionError):
    pass


class TimedOutError(FileOpsError, TimeoutError):
    pass


class UnreachableError(FileOpsError, ConnectionError):
    pass


class BadInputError(FileOpsError, ValueError):
    pass


class MissingLibraryError(FileOpsError, ImportError):
    pass


_TYPES: dict[str, type[FileOpsError]] = {
    "source_not_found": NotFoundError,
    "folder_not_found": NotFoundError,
    "bucket_not_found": NotFoundError,
    "target_exists": ExistsError,
    "target_not_empty": ExistsError,
    "target_newer": ExistsError,
    "not_a_folder": NotAFolderError,
    "access_denied": DeniedError,
    "login_failed": DeniedError,
    "read_only": DeniedError,
    "timeout": TimedOutError,
    "connection_failed": UnreachableError,
    "bad_option": BadInputError,
    "bad_pattern": BadInputError,
    "bad_location": BadInputError,
    "bad_account": BadInputError,
    "bad_input": BadInputError,
    "missing_library": MissingLibraryError,
}


def error(code: str, message: str, *, passing: bool = False) -> FileOpsError:
    """Raise it `from None` where the cause may hold a secret."""
    return _TYPES.get(code, FileOpsError)(code, redact(message), passing)


def suggestion(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """A sentence that names the closest choice, with a leading space; or nothing."""
    close = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {prefix}{close[0]}?" if close else ""


def require(module: str, purpose: str, packages: str) -> ModuleType:
    """Import an optional library, or say what to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as missing:
        raise error(
            "missing_library",
            f"{purpose} needs the module {missing.name}. Run: pip install {packages}",
        ) from None
