"""Takes delivered files out of PGP, zip and gzip, which it knows by their endings."""

import gzip
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO

from tminus.core.errors import BadFile
from tminus.core.logs import log
from tminus.core.settings import Settings, SourceSettings
from tminus.files.damage import blaming
from tminus.files.packing import archives
from tminus.files.packing.pgp import KeyRing, key_ring
from tminus.files.pattern import Pattern
from tminus.store.fetches import Fetched

_PGP, _SIGNATURES = (".gpg", ".pgp", ".asc"), (".sig", ".asc")
_DEEPEST = 3
_MOST_GROWTH, _LEAST_ROOM, _MOST_ROOM = 500, 256 << 20, 64 << 30
_PIECE_BYTES = 1 << 20


class Unpacker:
    def __init__(
        self,
        settings: Settings,
        source: SourceSettings | None,
        members: str,
        folder: Callable[[], Path],
        check: Callable[[], None],
    ) -> None:
        self._settings, self._source, self._members = settings, source, Pattern("", members)
        self._new_folder, self._check = folder, check
        self._needs_signature = bool(source and source.pgp_signer_file)
        self._closing, self._numbers = ExitStack(), count()
        self._room = self._left = self._count = 0

    def has_work(self, names: Sequence[str]) -> bool:
        return self._needs_signature or any(
            name.lower().endswith((*_PGP, ".sig", ".zip", ".gz")) for name in names
        )

    def unpack(self, files: Sequence[Fetched]) -> list[Fetched]:
        names, found = {file.name for file in files}, list[Fetched]()
        signatures = {
            file.name[:-4]: file
            for file in files
            if file.name.lower().endswith(_SIGNATURES) and file.name[:-4] in names
        }
        with self._closing:
            for file in (file for file in files if file not in signatures.values()):
                self._room = self._left = min(max(file.size * _MOST_GROWTH, _LEAST_ROOM), _MOST_ROOM)
                self._count, signature = 0, signatures.get(file.name) if self._needs_signature else None
                is_signed = signature and self._ring.verify(file.name, _path(file), _path(signature))
                if not (inner := list(self._opened(file, bool(is_signed) or not self._needs_signature, 0))):
                    raise BadFile(file.name, f"holds no file that matches {self._members}")
                found += inner
        return found

    def _opened(self, file: Fetched, is_trusted: bool, depth: int) -> Iterator[Fetched]:
        name, path = file.name, _path(file)
        ending = PurePosixPath(name).suffix.lower()
        if not is_trusted and ending not in _PGP:
            cure = "have it sent signed, or let the pattern match its .sig too"
            raise BadFile(name, f"is not signed with the key in pgp_signer_file; {cure}")
        if ending not in (*_PGP, ".zip", ".gz") or not file.size:
            yield file
            return
        if depth == _DEEPEST:
            raise BadFile(name, f"is packed more than {_DEEPEST} times")
        for inner, is_signed in self._one_layer(name, path, ending):
            yield from self._opened(inner, is_trusted or is_signed, depth + 1)

    def _one_layer(self, name: str, path: Path, ending: str) -> list[tuple[Fetched, bool]]:
        bare = f"{name}/{PurePosixPath(name).stem}"
        with blaming(name, "is cut short or damaged"):
            if ending in _PGP:
                is_signed = self._ring.open(name, path, output := self._place(bare), self._left)
                self._left -= (size := output.stat().st_size)
                with output.open("rb") as content:
                    digest = hashlib.file_digest(content, "sha256").hexdigest()
                return [(Fetched(bare, size, None, digest, str(output)), is_signed)]
            if ending == ".gz":
                with gzip.open(path) as unzipped:
                    return [(self._copy(bare, unzipped), False)]  # type: ignore[arg-type]
            return [(each, False) for each in self._members_of(name, path)]

    def _members_of(self, name: str, path: Path) -> Iterator[Fetched]:
        password = self._source.zip_password if self._source else None
        with closing(archives.members(name, path, password, self._left)) as members:
            for member, content in members:
                if self._members.glob == "*" or self._members.matches(member.rpartition("/")[2]):
                    yield self._copy(f"{name}/{member}", content)
                else:
                    log.info("passed over a member", file=name, member=member)

    def _copy(self, name: str, content: IO[bytes]) -> Fetched:
        digest, path = hashlib.sha256(), self._place(name)
        with path.open("wb") as output:
            while piece := content.read(_PIECE_BYTES):
                self._check()
                self._left -= len(piece)
                if self._left < 0:
                    raise archives.too_large(name.partition("/")[0], self._room)
                digest.update(piece)
                output.write(piece)
        return Fetched(name[:1000], path.stat().st_size, None, digest.hexdigest(), str(path))

    def _place(self, name: str) -> Path:
        """In a numbered folder, under the last part of its name alone."""
        self._count += 1
        if self._count > archives.MOST_MEMBERS + _DEEPEST:
            raise BadFile(name.partition("/")[0], f"has more than {archives.MOST_MEMBERS:,} members")
        (folder := self._folder / str(next(self._numbers))).mkdir()
        last = name.rpartition("/")[2].encode()[-200:].decode(errors="ignore")
        return folder / (last if last.strip(".") else "member")

    @cached_property
    def _folder(self) -> Path:
        return self._new_folder()

    @cached_property
    def _ring(self) -> KeyRing:
        return self._closing.enter_context(key_ring(self._settings, self._source))


def _path(file: Fetched) -> Path:
    return Path(file.path or "")
