"""Decides which files make up an instance's day, and where each comes from."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from tminus.core.errors import NotYet, TminusError, UsageError
from tminus.core.logs import log
from tminus.files.kept import KeptFiles
from tminus.files.pattern import Pattern
from tminus.files.sources.base import Entry, Source
from tminus.store.fetches import Fetched

_UPLOADING = re.compile(r"\.(part|partial|filepart|tmp)$", re.IGNORECASE)


@dataclass(frozen=True)
class Listed:
    """A file with neither an entry nor a local path is already whole."""

    file: Fetched
    entry: Entry | None = None
    local: Path | None = None


@dataclass(frozen=True)
class Wanted:
    """Which files make a day, and what shows that they are all there."""

    pattern: Pattern
    marker: Pattern | None = None
    marker_of: Callable[[str], Pattern] | None = None  # if each file has its own
    expect: int | None = None
    wait: Callable[[], None] | None = None  # for as long as the files must stay as they are

    def entries(self, listed: Iterable[Entry]) -> dict[str, Entry]:
        marker = self.marker if self.marker and self.marker.folder == self.pattern.folder else None
        found = {each.name: each for each in listed if self.pattern.matches(each.name)}
        return {
            name: entry
            for name, entry in found.items()
            if not (marker and marker.matches(name))
            if not _UPLOADING.search(name) or _UPLOADING.search(self.pattern.glob)
        }

    def uploading(self, listed: Iterable[Entry], done: Collection[str]) -> list[str]:
        """Files that will have one of the day's names once they are whole."""
        renamed = ((each.name, _UPLOADING.sub("", each.name)) for each in listed if each.name not in done)
        return [
            now for now, then in renamed if now != then and self.pattern.matches(then) and then not in done
        ]


def list_day(
    source: Source,
    wanted: Wanted,
    earlier: list[Fetched],
    kept: KeptFiles,
    by_hand: dict[str, Path],
) -> list[Listed]:
    pattern, marker = wanted.pattern, wanted.marker
    # The marker first: a list made before it appeared could lack files.
    marks = [each.name for each in source.list(marker.folder) if marker.matches(each.name)] if marker else []
    entries = wanted.entries(listed := source.list(pattern.folder))
    known = {file.name: file for file in earlier}
    new = [
        name
        for name, entry in entries.items()
        if name not in by_hand and (name not in known or known[name].stamp != entry.stamp)
    ]
    for its_own in map(wanted.marker_of, new) if wanted.marker_of else ():
        if not any(map(its_own.matches, marks)):
            raise NotYet(f"the marker {its_own} is not at {source.address} yet")
    if marker and not marks and (new or not (known or by_hand)):
        raise NotYet(f"the marker {marker} is not at {source.address} yet")
    for name in wanted.uploading(listed, {*entries, *by_hand}):
        raise NotYet(f"{name} is still being uploaded to {source.address}")
    if wanted.wait and new:
        wanted.wait()
        if wanted.entries(source.list(pattern.folder)) != entries:
            raise NotYet(f"the files {pattern} at {source.address} are still changing")
    day = []
    for name in sorted({*entries, *known, *by_hand}):
        entry, old = entries.get(name), known.get(name)
        if path := by_hand.get(name):
            stamp = entry.stamp if entry else old.stamp if old else None
            day.append(Listed(Fetched(name, path.stat().st_size, stamp, by_hand=True), local=path))
        elif entry and not (old and old.by_hand and old.stamp == entry.stamp):
            day.append(Listed(Fetched(name, entry.size, entry.stamp), entry))
        elif old and (entry or not (old.faulty and entries)):  # a faulty file that was withdrawn is dropped
            day.append(Listed(_kept_copy(old, kept)))
    if not day:
        source.refuse_nothing(pattern)
    if wanted.expect and len(day) != wanted.expect:
        figures = f"{len(day)} files match {pattern} at {source.address}, and the job expects {wanted.expect}"
        raise (
            NotYet(figures) if len(day) < wanted.expect else TminusError(f"{figures}; see which is too many")
        )
    return day


def checked_folder(folder: Path) -> Path:
    if not folder.is_dir():
        raise UsageError(f"--files needs a folder, and {folder} is none")
    return folder.resolve()


def files_by_hand(folder: Path, pattern: Pattern, marker: Pattern | None) -> dict[str, Path]:
    """The files of --files DIR, which may hold them directly or as the source does."""
    folder, found = checked_folder(folder), {}
    for place in dict.fromkeys((folder, folder / pattern.folder)):
        for path in sorted(place.iterdir()) if place.is_dir() else ():
            if path.is_file() and not (marker and marker.matches(path.name)):
                if pattern.matches(path.name):
                    found[path.name] = path
                else:
                    log.warning(
                        "passed over a file whose name does not match", file=path, pattern=pattern.glob
                    )
    return found


def _kept_copy(old: Fetched, kept: KeptFiles) -> Fetched:
    copy = (old.path and kept.with_content_of(old)) or (None if old.by_hand else kept.find(old))
    if copy is None:
        raise TminusError(
            f"{old.name} was part of this date, but neither the source nor this machine has that file now; "
            "give it with --files DIR (a file with only the header drops it)"
        )
    log.info("using the kept copy", file=old.name)
    return replace(copy, faulty=False)
