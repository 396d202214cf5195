"""What a step has done to the job's context, so that it can be done again, or beside another step's."""

from dataclasses import dataclass, field

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.tagged import from_json, to_json


@dataclass(frozen=True)
class Changes:
    written: Json = field(default_factory=dict)  # in stored form
    removed: list[str] = field(default_factory=list)

    @classmethod
    def between(cls, before: Json, after: Json) -> Changes:
        written = {key: value for key, value in after.items() if key not in before or before[key] != value}
        return cls(written, sorted(before.keys() - after.keys()))

    def applied_to(self, stored: Json) -> Json:
        return {key: value for key, value in (stored | self.written).items() if key not in self.removed}

    def __bool__(self) -> bool:
        return bool(self.written or self.removed)


def stored_form(context: Json) -> Json:
    for key in context:
        if not isinstance(key, str):
            raise UsageError(f"the keys of a context are text, found {key!r}")
    return {key: to_json(value) for key, value in context.items()}


def living_form(stored: Json) -> Json:
    return {key: from_json(value) for key, value in stored.items()}


def refill(context: Json, stored: Json) -> None:
    """In place, as a user's code may hold the dict."""
    context.clear()
    context.update(living_form(stored))
