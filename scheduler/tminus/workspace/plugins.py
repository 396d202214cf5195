"""Imports a workspace's jobs and handlers. One that is broken does not harm the others."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from tminus.batch.job import Job
from tminus.core.errors import UsageError, locate, suggest
from tminus.core.parameters import BUSINESS_DATE
from tminus.schedule.handlers import Handler, labels
from tminus.schedule.holds import impossible
from tminus.schedule.policy import Schedule
from tminus.schedule.run import Run
from tminus.workspace.places import FOLDERS, plugin_modules


@dataclass
class Plugins:
    folder: Path
    jobs: dict[str, Job] = field(default_factory=dict)
    handlers: dict[str, Handler] = field(default_factory=dict)
    modules: dict[tuple[str, str], str] = field(default_factory=dict)  # by kind and name
    broken: dict[Path | str, str] = field(default_factory=dict)  # by file or installed module
    refused: dict[str, str] = field(default_factory=dict)  # by name

    @property
    def names(self) -> list[str]:
        return sorted({*self.handlers, *self.jobs})

    @cached_property
    def parameter_names(self) -> dict[str, list[str]]:
        """By job."""
        return {name: [each.name for each in job.parameters] for name, job in self.jobs.items()}

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys([*self.broken.values(), *self.refused.values()]))

    def handler(self, name: str) -> Handler:
        """The handler of that name, or one that only launches the job of that name."""
        if name in self.handlers and name not in self.refused:
            return self.handlers[name]
        # Its handler may do more than launch it, so the job must not stand in for one that is broken.
        for place, problem in self.broken.items():
            if isinstance(place, Path) and (place.stem == name or _mentions_handler(place, name)):
                raise UsageError(f"{name} cannot be imported: {problem}")
        return launching(self.job(name))

    def job(self, name: str) -> Job:
        if name in self.refused:
            raise UsageError(self.refused[name])
        if name in self.jobs:
            return self.jobs[name]
        broken = f"; it may be in a plugin that cannot be imported: {self.problems[0]}" if self.broken else ""
        nearest = suggest(name, self.names)
        raise UsageError(f"{self.folder} has no handler or job {name!r}; {nearest}{broken}")

    def add_module(self, module: str, place: Path | str) -> None:
        if str(self.folder) not in sys.path:
            sys.path.insert(0, str(self.folder))
        try:
            values = list(vars(import_module(module)).values())
        except (Exception, SystemExit) as error:
            where = locate(error)
            self.broken[place] = where if where.startswith(str(self.folder)) else f"{place}: {where}"
            return
        for value in values:
            if isinstance(value, Job):
                self._add(self.jobs, "job", value, module)
            for found in labels(value):
                self._add(self.handlers, "handler", found, module)

    def _add(self, known: dict[str, Any], kind: str, found: Job | Handler, module: str) -> None:
        home = self.modules.setdefault((kind, found.name), module)
        if known.setdefault(found.name, found) is not found:
            first, second = (sys.modules[name].__file__ for name in (home, module))
            self.refused[found.name] = (
                f"two {kind}s are named {found.name!r}, in {first} and {second}; rename one"
            )


def launching(job: Job) -> Handler:
    """A handler that only launches the job."""

    def launch(run: Run) -> None:
        run.launch(job, {BUSINESS_DATE.name: run.business_date} if run.business_date else {})

    return Handler(job.name, launch, Schedule(is_a_job=True))


def load_plugins(folder: Path) -> Plugins:
    plugins = Plugins(folder)
    places = plugin_modules(folder)
    if any(isinstance(place, Path) for place in places.values()):
        _refuse_a_second_workspace(folder)
    for module, place in places.items():
        plugins.add_module(module, place)
    needs = {name: found.schedule.after for name, found in plugins.handlers.items() if found.schedule.after}
    named = {name for names in needs.values() for name in names}
    known = named if plugins.broken else set(plugins.handlers)  # an unknown one may be in a broken file
    plugins.refused |= impossible(needs, known)
    for name, found in plugins.handlers.items():
        try:
            if found.schedule.calendar:
                found.schedule.calendar.check_name()
        except UsageError as error:
            plugins.refused[name] = f"the handler {name!r} has an {error}"
    return plugins


def load_handler(folder: Path, name: str, module: str | None) -> Handler:
    """Imports only `module`, if the handler is still there."""
    if module:
        (plugins := Plugins(folder)).add_module(module, module)
        if name in plugins.handlers:
            return plugins.handler(name)
    return load_plugins(folder).handler(name)


def _refuse_a_second_workspace(folder: Path) -> None:
    """Python would hand it the first one's modules, and so its jobs or its helpers."""
    for name in (name for name in list(sys.modules) if name.partition(".")[0] in FOLDERS):
        home, file = folder / name.partition(".")[0], getattr(sys.modules[name], "__file__", None)
        if file and home.resolve() not in map(Path.resolve, Path(file).parents):
            raise UsageError(
                f"cannot import the plugins of {folder}, as this process has {name} from {file}; "
                "give each workspace a process of its own"
            )


def _mentions_handler(path: Path, name: str) -> bool:
    with suppress(OSError):
        text = path.read_bytes()
        return b"handler(" in text and any(f"{quote}{name}{quote}".encode() in text for quote in "'\"")
    return False
