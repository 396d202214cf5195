"""Imports a workspace's jobs and handlers. One that is broken does not harm the others."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from tminus.batch.job import Job
from tminus.core.errors import UsageError, locate, suggest
from tminus.core.parameters import BUSINESS_DATE
from tminus.schedule.handlers import Handler, Schedule, labels
from tminus.schedule.run import Run

FOLDERS = ("jobs", "handlers")


@dataclass
class Plugins:
    folder: Path
    jobs: dict[str, Job] = field(default_factory=dict)
    handlers: dict[str, Handler] = field(default_factory=dict)
    broken: dict[Path, str] = field(default_factory=dict)
    doubled: dict[str, str] = field(default_factory=dict)  # by name

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys([*self.broken.values(), *self.doubled.values()]))

    def handler(self, name: str) -> Handler:
        """The handler of that name, or one that only launches the job of that name."""
        if name in self.handlers and name not in self.doubled:
            return self.handlers[name]
        # Its handler may do more than launch it, so the job must not stand in for one that is broken.
        for path, problem in self.broken.items():
            if path.stem == name or any(
                f"handler({quote}{name}{quote}".encode() in path.read_bytes() for quote in "'\""
            ):
                raise UsageError(f"{name} cannot be imported: {problem}")
        return launching(self.job(name))

    def job(self, name: str) -> Job:
        if name in self.doubled:
            raise UsageError(self.doubled[name])
        if name in self.jobs:
            return self.jobs[name]
        broken = f"; it may be in a plugin that cannot be imported: {self.problems[0]}" if self.broken else ""
        nearest = suggest(name, {*self.handlers, *self.jobs})
        raise UsageError(f"{self.folder} has no handler or job {name!r}; {nearest}{broken}")


def launching(job: Job) -> Handler:
    """A handler that only launches the job."""

    def launch(run: Run) -> None:
        run.launch(job, {BUSINESS_DATE.name: run.business_date} if run.business_date else {})

    return Handler(job.name, launch, Schedule())


def load_plugins(folder: Path) -> Plugins:
    plugins = Plugins(folder)
    homes: dict[tuple[str, str], Path] = {}

    def add(known: dict[str, Any], kind: str, found: Job | Handler, path: Path) -> None:
        home = homes.setdefault((kind, found.name), path)
        if known.setdefault(found.name, found) is not found:
            plugins.doubled[found.name] = (
                f"two {kind}s are named {found.name!r}, in {home} and {path}; rename one"
            )

    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    for path in _plugin_files(folder):
        try:
            module = import_module(
                ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
            )
        except (Exception, SystemExit) as error:
            where = locate(error)
            plugins.broken[path] = where if where.startswith(str(folder)) else f"{path}: {where}"
            continue
        for value in list(vars(module).values()):
            if isinstance(value, Job):
                add(plugins.jobs, "job", value, path)
            for found in labels(value):
                add(plugins.handlers, "handler", found, path)
    return plugins


def _plugin_files(folder: Path) -> Iterator[Path]:
    for name in FOLDERS:
        for path in sorted((folder / name).rglob("*.py")):
            if not any(part.startswith(".") for part in path.relative_to(folder).parts):
                yield path
