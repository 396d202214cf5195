"""What the manual's Python examples take as given."""

from dataclasses import dataclass

from jobs import settlement as _shipped
from tminus import Job, Tasklet

files, settlement = _shipped.files, _shipped.settlement
table = settlement_table = _shipped.settlement_table
load = load_step = settlement.step("load")
job = Job("job", Tasklet("step", prepare := lambda: None))
warn, archive, alert, report, to_bank, summary, to_auditor = (Tasklet(f"step{n}", prepare) for n in range(7))


@dataclass
class Order:
    id: int
