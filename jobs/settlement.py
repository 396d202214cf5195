"""What the settlement job does: fetch the day's files from the bank and load them."""

from sqlalchemy import Column, Date, DateTime, MetaData, Numeric, String, Table

from tminus import ChunkStep, Delimited, Fetch, Job, MultiFileReader, TableWriter

# The table states the types once; the reader takes them from it.
settlement_table = Table(
    "settlement",
    MetaData(),
    Column("business_date", Date, primary_key=True),  # filled from the job's date
    Column("txn_id", String(32), primary_key=True),
    Column("merchant_id", String(16)),
    Column("order_no", String(32)),
    Column("txn_time", DateTime),
    Column("txn_type", String(8)),
    Column("currency", String(3)),
    Column("amount", Numeric(18, 2)),
    Column("fee", Numeric(18, 2)),
    Column("status", String(16)),
    Column("memo", String(200)),
)

files = Fetch("bank", "{date:%Y%m%d}/settlement_*.csv", marker="{date:%Y%m%d}/settlement_{date:%Y%m%d}.ok")

settlement = Job(
    "settlement",
    ChunkStep(
        "load",
        listeners=[files],
        reader=MultiFileReader(files, Delimited()),
        writer=TableWriter(settlement_table),
        chunk_size=5000,
    ),
)
