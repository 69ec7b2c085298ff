"""The few SMB2 requests that smbclient lacks, or parses too slowly."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from smbprotocol.exceptions import NoMoreFiles, NoSuchFile
from smbprotocol.file_info import FileInformationClass, FileRenameInformation, InfoType
from smbprotocol.open import Open, SMB2QueryInfoRequest, SMB2SetInfoRequest

FILETIME_EPOCH = 116_444_736_000_000_000  # 1970, in steps of 100 ns since 1601.
FILE, VOLUME = InfoType.SMB2_0_INFO_FILE, InfoType.SMB2_0_INFO_FILESYSTEM
SECURITY = InfoType.SMB2_0_INFO_SECURITY
DACL = 4
LISTING = FileInformationClass.FILE_ID_FULL_DIRECTORY_INFORMATION

# FILE_ID_FULL_DIR_INFORMATION of MS-FSCC, without the fields that are of no use here.
_RECORD = struct.Struct("<I20xq8xq8xIII4xQ")


class Record(NamedTuple):
    name: str
    micros: int
    size: int
    attributes: int
    reparse_tag: int
    file_id: int


def records(response: Any) -> Iterator[Record]:
    data, at = _output(response), 0
    while at < len(data):
        step, written, size, attributes, length, tag, file_id = _RECORD.unpack_from(data, at)
        start = at + _RECORD.size
        name = data[start : start + length].decode("utf-16-le", "backslashreplace")
        yield Record(name, (written - FILETIME_EPOCH) // 10, size, attributes, tag, file_id)
        at = at + step if step else len(data)


def listing(folder: Open) -> Iterator[Record]:
    """All entries of an open folder, . and .. included."""
    while True:
        try:
            response = exchange(folder, folder.query_directory("*", LISTING, send=False)[0])
        except (NoMoreFiles, NoSuchFile):
            return
        yield from records(response)


def query(file: Open, kind: int, number: int, extra: int = 0) -> bytes:
    request = _about(SMB2QueryInfoRequest(), file, kind, number, extra)
    request["output_buffer_length"] = 1 << 16
    return _output(exchange(file, request))


def change(file: Open, kind: int, number: int, value: Any, extra: int = 0) -> None:
    request = _about(SMB2SetInfoRequest(), file, kind, number, extra)
    request["buffer"] = value
    exchange(file, request)


def rename(file: Open, name: str, overwrite: bool) -> None:
    renaming = FileRenameInformation()
    renaming["replace_if_exists"], renaming["file_name"] = overwrite, name
    change(file, FILE, renaming.INFO_CLASS, renaming)


def normalized_name(file: Open) -> str:
    name = query(file, FILE, FileInformationClass.FILE_NORMALIZED_NAME_INFORMATION)
    return name[4:].decode("utf-16-le", "backslashreplace")


def exchange(file: Open, request: Any) -> Any:
    tree = file.tree_connect
    sent = file.connection.send(request, tree.session.session_id, tree.tree_connect_id)
    return file.connection.receive(sent)


def _about(request: Any, file: Open, kind: int, number: int, extra: int) -> Any:
    request["info_type"], request["file_info_class"] = kind, number
    request["file_id"], request["additional_information"] = file.file_id, extra
    return request


def _output(response: Any) -> bytes:
    body: bytes = response["data"].get_value()
    offset, length = struct.unpack_from("<2xHI", body)
    start = offset - 64  # It counts from the start of the header.
    return body[start : start + length]
