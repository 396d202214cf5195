"""Upload: delivers a finished file to a source, and then its marker."""

import os
from collections import ChainMap
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path, PurePosixPath

from tminus.batch.context import StepContext
from tminus.core.errors import TminusError
from tminus.core.logs import log
from tminus.files.pattern import check_template, fill_path
from tminus.files.sources import Source, open_source
from tminus.store.seats import seat_at

Moves = list[tuple[str, str]]  # from a hidden name to the real one, in order


@dataclass(frozen=True)
class Upload:
    """`path` and `marker` lie below the source's folder. In braces they may name parameters, and `name`."""

    source: str
    path: str = "{name}"
    _: KW_ONLY
    marker: str | None = None

    def __post_init__(self) -> None:
        for template in filter(None, (self.marker, self.path or "/")):
            check_template(template)

    def paths(self, step: StepContext, name: str) -> list[PurePosixPath]:
        step.job.repository.settings.source(self.source)  # is the name wrong?
        values = ChainMap({"name": name}, dict(step.values))
        return [
            fill_path(template, values, is_local=False) for template in (self.path, self.marker) if template
        ]

    def send(self, step: StepContext, file: Path, paths: list[PurePosixPath], hidden_name: str) -> Moves:
        """Under hidden names. Once those are committed, each is revealed only once, even after a crash."""
        moves = [
            (str(path.with_name(f"{hidden_name}-{number}.part")), str(path))
            for number, path in enumerate(paths)
        ]
        with self._open(step) as source:
            folder = "/".join(paths[0].parts[:-1])
            if (
                any(entry.name == paths[0].name for entry in source.list(folder))
                and not step.job.options.reload
            ):
                raise TminusError(
                    f"{paths[0]} is already at {source.address}, and may not have been collected; "
                    "restart once it is gone, or give each instance's file a name of its own"
                )
            for content, (hidden, _path) in zip((file, Path(os.devnull)), moves, strict=False):
                source.put(content, hidden)
        return moves

    def reveal(self, step: StepContext, moves: Moves) -> None:
        with self._open(step) as source:
            for hidden, path in moves:
                source.rename(hidden, path)
            log.info("uploaded", file=moves[0][1], to=source.address)

    @contextmanager
    def _open(self, step: StepContext) -> Iterator[Source]:
        repository = step.job.repository
        with (
            seat_at(repository, self.source, step.job.check),
            closing(open_source(self.source, repository.settings, repository.stop)) as source,
        ):
            yield source
