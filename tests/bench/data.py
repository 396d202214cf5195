"""The days of files that are loaded. Each is made once."""

import json
import shutil
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from tminus.demo.files import write_day

DAY = date(2026, 1, 2)


@dataclass(frozen=True)
class Day:
    folder: Path  # what the source `bank` points to
    date: date
    counts: dict
    amount: Decimal
    files_of: date | None = None  # if the files are another date's

    @property
    def files(self):
        return sorted(self.folder.glob(f"{self.files_of or self.date:%Y%m%d}/*.csv"))

    @property
    def columns(self):
        with self.files[0].open(encoding="utf-8") as file:
            return file.readline().strip()

    def files_with_date(self):
        """Copies with business_date as their first column, for a loader that cannot add one."""
        copies = [file.with_suffix(".dated") for file in self.files]
        prefix = f"{self.date},".encode()
        for file, copy in zip(self.files, copies, strict=True):
            if not copy.exists():
                with file.open("rb") as lines, copy.with_suffix(".part").open("wb") as output:
                    output.writelines(prefix + line for line in lines)
                copy.with_suffix(".part").rename(copy)
        return copies


def make_day(cache, rows, day=DAY, duplicates=0.0, bad=0.0, seed=1, files=4):
    folder = cache / f"{day}-{rows}-{duplicates}-{bad}-{seed}-{files}"
    record = folder / "expected.json"
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        expected = write_day(folder, day, rows, files, duplicates=duplicates, bad=bad, seed=seed)
        counts = {name: getattr(expected, name) for name in ("read", "written", "duplicates", "rejected")}
        record.write_text(json.dumps([counts, str(expected.amount)]))
    counts, amount = json.loads(record.read_text())
    return Day(folder, day, counts, Decimal(amount))
