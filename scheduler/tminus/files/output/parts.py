"""The hidden files in which an output grows. Each attempt has its own, so a replaced owner can harm none."""

import uuid
from pathlib import Path
from typing import BinaryIO

from tminus.batch.chunks import ChangedInput
from tminus.files.disk import sync

_PIECE_BYTES = 1 << 20


class Parts:
    def __init__(self, folder: Path, family: str, epoch: int) -> None:
        self.folder, self._family, self._epoch = folder, f".tminus-{family}", epoch

    def new_name(self) -> str:
        return f"{self._family}-{self._epoch}-{uuid.uuid4().hex[:8]}.part"

    def begin(self, earlier: str | None, size: int) -> BinaryIO:
        """A new part, with the committed bytes of an earlier one."""
        if earlier and not (
            (self.folder / earlier).is_file() and (self.folder / earlier).stat().st_size >= size
        ):
            raise ChangedInput(
                f"the unfinished file {self.folder / earlier} is gone or cut; go on where it was written, "
                "or begin again with --reload --reason TEXT"
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        self.remove_all_but(earlier)
        part = (self.folder / self.new_name()).open("xb")
        sync(self.folder)
        if earlier:
            with (self.folder / earlier).open("rb") as committed:
                while piece := committed.read(min(_PIECE_BYTES, size - part.tell())):
                    part.write(piece)
        return part

    def remove_all_but(self, kept: str | None) -> None:
        """Nor those of a later owner."""
        for path in self.folder.glob(f"{self._family}-*.part"):
            if path.name != kept and int(path.name.split("-")[2]) <= self._epoch:
                path.unlink(missing_ok=True)
