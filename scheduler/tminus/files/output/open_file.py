"""An output file while its step runs. Its length commits with each chunk, and so does each later stage."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import Connection

from tminus.batch.chunks import ChangedInput, Chunk, OpenWriter, Outcome, Output
from tminus.batch.context import StepContext
from tminus.batch.listeners import taking_any
from tminus.batch.values.fields import ANYTHING
from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.logs import log
from tminus.files.disk import sync
from tminus.files.layouts.base import TextLayout
from tminus.files.layouts.delimited import Delimited
from tminus.files.layouts.fixed_width import FixedWidth
from tminus.files.output.encoders import Encoder
from tminus.files.output.parquet import ParquetEncoder, write_parquet
from tminus.files.output.parts import Parts
from tminus.files.sources.base import Entry
from tminus.store.checkpoints import digest
lazy from tminus.files.output.writer import FileWriter, Lines

_GROWING, _WHOLE, _PLACED, _SENT, _DELIVERED = "growing", "whole", "placed", "sent", "delivered"


class OpenFile(OpenWriter):
    uses_database, begins_late = False, True

    def __init__(self, writer: FileWriter, step: StepContext, path: Path, encoder: Encoder) -> None:
        self._writer, self._step, self._path, self._encoder = writer, step, path, encoder
        self._remote = writer.upload.paths(step, path.name) if writer.upload else []
        self._family = digest(step.job.name, step.parameters.key, step.name, path.name)[:16]
        self._parts = Parts(path.parent, self._family, step.job.execution.epoch if step.job.execution else 0)
        self.shape = replace(ANYTHING, wants_text=isinstance(writer.layout, Delimited | FixedWidth))
        self._part: BinaryIO | None = None
        self._pending = b""
        self._state: Json = {}

    @property
    def outputs(self) -> Sequence[Output]:
        return [self]

    def prepare(self, chunk: Chunk) -> tuple[bytes, Outcome]:
        data, problems = self._encoder.encode(chunk.rows)
        return data, Outcome(written=len(chunk.rows) - len(problems), refused=problems)

    def write_with_care(self, connection: Connection, prepared: tuple[bytes, Outcome]) -> Outcome:
        self._pending = prepared[0]  # until `flush`: the chunk may yet be refused, or written again
        return prepared[1]

    def resume(self, state: Json | None) -> None:
        if state and state["path"] != str(self._path):
            raise ChangedInput(
                f"the step began to write {state['path']}, but now writes {self._path}; "
                "to begin again, add --reload --reason TEXT"
            )
        self._pending = b""
        self._state = dict(
            state or {"path": str(self._path), "stage": _GROWING, "size": 0, "is_titled": False}
        )
        self._encoder.names = self._encoder.names or self._state.get("names", [])
        if not self.is_finished:
            self._part = self._parts.begin(self._state.get("part"), self._state["size"])
            self._state["part"] = Path(self._part.name).name
            if not state and isinstance(layout := self._writer.layout, TextLayout):
                byte_order_mark = "".encode(layout.encoding)  # if the encoding has one
                self._part.write(byte_order_mark + self._lines(self._writer.header))

    def flush(self) -> Json:
        if self._part:
            if self._encoder.names and not self._state["is_titled"]:
                self._part.write(self._encoder.title() if self._writer.header is None else b"")
                self._state |= {"is_titled": True, "names": self._encoder.names}
            self._part.write(self._pending)
            self._part.flush()
            os.fsync(self._part.fileno())
            self._pending, self._state["size"] = b"", self._part.tell()
        return dict(self._state)

    @property
    def is_finished(self) -> bool:
        return bool(self._state["stage"] != _GROWING)

    def finish(self, commit: Callable[[], None]) -> None:
        def reach(stage: str, **more: Any) -> None:
            self._state |= {"stage": stage, **more}
            commit()

        if self._state["stage"] == _GROWING:
            name = self._complete()
            reach(_WHOLE, part=name, stamp=_stamp(self._parts.folder / name))
        if self._state["stage"] == _WHOLE:
            self._place()
            reach(_PLACED)
        self._parts.remove_all_but(None)
        if upload := self._writer.upload:
            if self._state["stage"] == _PLACED:
                reach(
                    _SENT, moves=upload.send(self._step, self._path, self._remote, f".tminus-{self._family}")
                )
            if self._state["stage"] == _SENT:
                upload.reveal(self._step, self._state["moves"])
                reach(_DELIVERED)

    def close(self) -> None:
        if self._part:
            self._part.close()
            self._part = None

    def _place(self) -> None:
        if (part := self._parts.folder / self._state["part"]).exists():
            part.replace(self._path)
        elif not self._path.is_file() or _stamp(self._path) != self._state["stamp"]:
            raise ChangedInput(
                f"{self._path} was whole when the step was interrupted, but is not there; go on where it was "
                "written, or unless it has been collected, write it again with --reload --reason TEXT"
            )
        sync(self._parts.folder)
        log.info("wrote a file", file=self._path, size=self._state["size"])

    def _complete(self) -> str:
        """Returns the name of the part that is whole."""
        self._pending = self._lines(self._writer.footer)
        name: str = self.flush()["part"]
        self.close()
        if isinstance(self._encoder, ParquetEncoder):
            waiting, name = self._parts.folder / name, self._parts.new_name()
            write_parquet(waiting, self._parts.folder / name)
            self._state["size"] = (self._parts.folder / name).stat().st_size
            sync(self._parts.folder / name)
            sync(self._parts.folder)
        return name

    def _lines(self, given: Lines) -> bytes:
        lines = taking_any(given)(self._step) if callable(given) else given
        if lines is None or lines == "" or not isinstance(layout := self._writer.layout, TextLayout):
            return b""
        listed = list(lines) if isinstance(lines, Iterable) and not isinstance(lines, str) else [lines]
        if not all(isinstance(line, str) for line in listed):
            raise UsageError(
                f"a header or a footer is a line of text, or a list of them, found {lines!r:.80}"
            )
        return "".join(line.rstrip("\r\n") + self._writer.line_end for line in listed).encode(layout.codec)


def _stamp(path: Path) -> str:
    """A rename keeps it, and yesterday's file of the same name has another."""
    found = path.stat()
    return Entry(path.name, found.st_size, found.st_mtime_ns, bytes(path)).stamp
