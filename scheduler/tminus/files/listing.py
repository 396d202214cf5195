"""Decides which files make up an instance's day, and where each comes from."""

from dataclasses import dataclass, replace
from pathlib import Path

from tminus.core.errors import NotYet, TminusError, UsageError
from tminus.core.logs import log
from tminus.files.kept import KeptFiles, is_whole
from tminus.files.pattern import Pattern
from tminus.files.sources.base import Entry, Source
from tminus.store.fetches import Fetched


@dataclass(frozen=True)
class Listed:
    """A file with neither an entry nor a local path is already whole."""

    file: Fetched
    entry: Entry | None = None
    local: Path | None = None


def list_day(
    source: Source,
    pattern: Pattern,
    marker: Pattern | None,
    earlier: list[Fetched],
    kept: KeptFiles,
    by_hand: dict[str, Path],
) -> list[Listed]:
    # The marker first: a list made before it appeared could lack files.
    is_marked = marker is None or any(marker.matches(entry.name) for entry in source.list(marker.folder))
    entries = {entry.name: entry for entry in source.list(pattern.folder) if pattern.matches(entry.name)}
    if marker and marker.folder == pattern.folder:
        entries = {name: entry for name, entry in entries.items() if not marker.matches(name)}
    known = {file.name: file for file in earlier}
    is_new = [
        name not in known or known[name].stamp != entry.stamp
        for name, entry in entries.items()
        if name not in by_hand
    ]
    if not is_marked and (any(is_new) or not (known or by_hand)):
        raise NotYet(f"the marker {marker} is not at {source.address} yet")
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
        raise NotYet(f"no file matches {pattern} at {source.address} yet")
    return day


def files_by_hand(folder: Path, pattern: Pattern, marker: Pattern | None) -> dict[str, Path]:
    """The files of --files DIR, which may hold them directly or as the source does."""
    if not folder.is_dir():
        raise UsageError(f"--files needs a folder, and {folder} is none")
    found = {}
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
    copy = old if old.path and is_whole(Path(old.path), old.size) else None if old.by_hand else kept.find(old)
    if copy is None:
        raise TminusError(
            f"{old.name} was part of this date, but neither the source nor this machine has that file now; "
            "give it with --files DIR (a file with only the header drops it)"
        )
    log.info("using the kept copy", file=old.name)
    return replace(copy, faulty=False)
