"""What the reconcile job does: match the bank's rows against our own books."""

from jobs.settlement import settlement, settlement_table
from tminus import Job
from tminus.steps import Reconcile, Side

reconcile = Job(
    "reconcile",
    Reconcile(
        "match",
        statement=Side(settlement_table, time="txn_time", loaded_by=settlement),
        # Your table, with order_no, paid_at, currency, amount, fee and status. It may be a query too.
        ledger=Side("ledger", time="paid_at"),
        key="order_no",
        zone="Asia/Shanghai",
    ),
)
