"""Reads the history in a Spring Batch schema of version 4, 5 or 6."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from itertools import batched

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.importers.source import Source

_AT_ONCE = 200  # instances
_TYPES_OF_4 = {
    "STRING": ("java.lang.String", "string_val"),
    "DATE": ("java.util.Date", "date_val"),
    "LONG": ("java.lang.Long", "long_val"),
    "DOUBLE": ("java.lang.Double", "double_val"),
}
_DATE = re.compile(r"(\d{4})[-/.]?(\d\d)[-/.]?(\d\d)(?:[T ].*)?")


@dataclass
class OldExecution:
    instance: Json
    row: Json
    parameters: list[Json]  # as version 5 has them
    steps: list[Json]  # each with its `context`
    context: str | None

    @property
    def values(self) -> dict[str, str]:
        return {each["parameter_name"]: each["parameter_value"] for each in self.parameters}


def executions(source: Source, prefix: str, with_steps: bool) -> Iterator[list[OldExecution]]:
    """Some instances' at a time, the oldest first."""
    if f"{prefix}JOB_INSTANCE".lower() not in source.tables:
        found = [
            source.tables[name][: -len("job_instance")]
            for name in source.tables
            if name.endswith("job_instance")
        ]
        raise UsageError(
            f"{source.address} has no {prefix}JOB_INSTANCE; give --prefix, as in {(found or ['BATCH_'])[0]}"
        )
    if f"{prefix}TMINUS".lower() in source.tables:
        raise UsageError(
            f"the {prefix}* tables in {source.address} are tminus's own; name Spring Batch's with --prefix"
        )

    def by(table: str, key: str, numbers: list[int]) -> dict[int, list[Json]]:
        found = defaultdict(list)
        for some in batched(numbers, 5000, strict=False):
            for row in source.rows(prefix + table, key, some):
                found[row[key]].append(row)
        return found

    def contexts(table: str, numbers: list[int]) -> dict[int, str]:
        found = by(f"{table}_CONTEXT", f"{table.lower()}_id", numbers * with_steps)
        return {number: row["serialized_context"] or row["short_context"] for number, [row] in found.items()}

    everything = sorted(source.rows(f"{prefix}JOB_INSTANCE"), key=lambda row: row["job_instance_id"])
    for some in batched(everything, _AT_ONCE, strict=False):
        instances = {row["job_instance_id"]: row for row in some}
        rows = [
            row for own in by("JOB_EXECUTION", "job_instance_id", list(instances)).values() for row in own
        ]
        numbers = [row["job_execution_id"] for row in rows]
        parameters, steps = (
            by("JOB_EXECUTION_PARAMS", "job_execution_id", numbers),
            by("STEP_EXECUTION", "job_execution_id", numbers * with_steps),
        )
        of_jobs = contexts("JOB_EXECUTION", numbers)
        of_steps = contexts(
            "STEP_EXECUTION", [step["step_execution_id"] for own in steps.values() for step in own]
        )
        yield [
            OldExecution(
                instances[row["job_instance_id"]],
                row,
                list(map(_as_in_5, parameters[number])),
                [
                    step | {"context": of_steps.get(step["step_execution_id"])}
                    for step in sorted(steps[number], key=lambda step: step["step_execution_id"])
                ],
                of_jobs.get(number),
            )
            for number, row in sorted(zip(numbers, rows, strict=True), key=lambda pair: pair[0])
        ]


def business_date(text: str | None, zone: tzinfo | None) -> date | None:
    """A java.util.Date is stored as a moment, whose date depends on the zone."""
    text = (text or "").strip()
    try:
        if re.fullmatch(r"\d{12,13}", text):
            moment = datetime.fromtimestamp(int(text) / 1000, UTC)
        elif re.search(r"T.*(Z|[+-]\d\d:\d\d)$", text):
            moment = datetime.fromisoformat(text)
        else:
            return date(*map(int, found.groups())) if (found := _DATE.fullmatch(text)) else None
    except ValueError:
        return None
    if zone is None:
        raise UsageError(f"the business date is stored as a moment, {text}; say in which zone, with --zone")
    return moment.astimezone(zone).date()


def _as_in_5(row: Json) -> Json:
    if "key_name" in row:
        kind, column = _TYPES_OF_4[row["type_cd"].upper()]
        value = None if row[column] is None else str(row[column])
        row = row | {"parameter_name": row["key_name"], "parameter_type": kind, "parameter_value": value}
    return {
        name: row[name] for name in ("parameter_name", "parameter_type", "parameter_value", "identifying")
    }
