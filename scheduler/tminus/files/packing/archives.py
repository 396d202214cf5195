"""Reads the members of a zip. No name that it holds becomes a path."""

import re
import struct
import zipfile
from collections.abc import Generator
from pathlib import Path
from typing import IO, Any

lazy import pyzipper

from tminus.core.errors import BadFile, UsageError
from tminus.core.names import repeated

MOST_MEMBERS = 10_000
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_LONGEST_DIRECTORY = 1000 * MOST_MEMBERS
_NOT_DATA = re.compile(r"(^|/)(__MACOSX/|\.DS_Store$|\._[^/]*$)|/$")


def members(name: str, path: Path, password: str | None, room: int) -> Generator[tuple[str, IO[bytes]]]:
    """In the order of their names."""
    _refuse_a_long_directory(name, path)
    with zipfile.ZipFile(path) as archive:
        is_encrypted = any(each.flag_bits & _ENCRYPTED for each in archive.infolist())
    if is_encrypted and not password:
        raise UsageError(f"{name} has a password; set zip_password for its source")
    with pyzipper.AESZipFile(path) if is_encrypted else zipfile.ZipFile(path) as archive:
        found = sorted(((_name_of(each), each) for each in archive.infolist()), key=lambda pair: pair[0])
        found = [(member, each) for member, each in found if not _NOT_DATA.search(member)]
        for member in repeated(member for member, _ in found):
            raise BadFile(name, f"holds {member} twice; have it sent again")
        if sum(each.file_size for _, each in found) > room:
            raise too_large(name, room)
        for member, each in found:
            try:
                content = archive.open(each, pwd=password.encode() if password else None)
            except RuntimeError as error:
                if "password" not in str(error):
                    raise
                raise UsageError(f"the zip_password of its source does not open {name}") from None
            with content:
                yield member, content


def too_large(name: str, room: int) -> BadFile:
    return BadFile(
        name, f"unpacks to over {room >> 20:,} MiB, more than a file of its size may; check it by hand"
    )


def _name_of(member: Any) -> str:
    """A zip seldom says how its names are written. Chinese Windows writes GBK, and most others UTF-8."""
    name: str = member.filename
    if not member.flag_bits & _UTF8_NAME:
        raw = member.orig_filename.encode("cp437")
        try:
            name = raw.decode()
        except UnicodeDecodeError:
            name = raw.decode("gb18030", "replace")
    return "".join(mark if mark.isprintable() else "?" for mark in name.replace("\\", "/"))[-500:]


def _refuse_a_long_directory(name: str, path: Path) -> None:
    """Before zipfile holds all of it in memory."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - (1 << 16) - 22, 0))
        end = file.read().rpartition(b"PK\x05\x06")
    count, size = struct.unpack_from("<HI", end[2], 6) if end[1] and len(end[2]) >= 12 else (0, 0)
    if count > MOST_MEMBERS or (size > _LONGEST_DIRECTORY and size != 0xFFFFFFFF):
        raise BadFile(name, f"has more than the {MOST_MEMBERS:,} members that tminus unpacks")
