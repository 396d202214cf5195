"""A job for each processor, reader and writer. This file is copied into a workspace's jobs/."""

import csv

import pyarrow as pa
import pyarrow.compute as pc

from jobs.settlement import files, settlement_table
from tminus import ChunkStep, Delimited, Job, MultiFileReader, TableWriter
from tminus.layouts import FixedWidth, JsonLines, Parquet, Xlsx
from tminus.readers import QueryReader
from tminus.steps import ByFile, PartitionedStep
from tminus.writers import FileWriter, RoutingWriter, SqlWriter

WIDTHS = {"txn_id": 32, "merchant_id": 16, "order_no": 32, "txn_time": 19, "txn_type": 8, "currency": 3}
WIDTHS |= {"amount": 12, "fee": 12, "status": 16, "memo": 40}
LAYOUTS = {"csv": Delimited(), "fixed": FixedWidth(WIDTHS), "jsonl": JsonLines(), "parquet": Parquet()}
QUERY = f"SELECT {', '.join(WIDTHS)} FROM settlement WHERE business_date = :date"
INSERT = f"INSERT INTO settlement VALUES (:date, {', '.join(f':{name}' for name in WIDTHS)})"

reader, table = MultiFileReader(files), TableWriter(settlement_table)


def per_item(item):
    item["status"] = item["status"].lower()
    return item


def per_batch(batch: pa.RecordBatch):
    return batch.set_column(batch.schema.get_field_index("status"), "status", pc.utf8_lower(batch["status"]))


def dicts(step):
    for path in files.paths(step).values():
        with path.open(encoding="utf-8", newline="") as file:
            yield from csv.DictReader(file)


def define(name, partitioned=False, **parts):
    step = ChunkStep("step", **{"reader": reader, "writer": table} | parts)
    globals()[f"job {name}"] = Job(
        name, PartitionedStep("all", step, by=ByFile(files), grid_size=2) if partitioned else step
    )


define("per-item", processor=per_item)
define("per-batch", processor=per_batch)
define("partitions", processor=per_item, partitioned=True)
define("iterable", reader=dicts)
define("upsert", writer=TableWriter(settlement_table, upsert=True))
define("sql-writer", writer=SqlWriter(INSERT))
define("function", writer=len)
define("several", writer=[table, FileWriter("copy.csv")])
define("routing", writer=RoutingWriter(lambda item: item["amount"] < 0, {False: table, True: table}))
define("paged", reader=QueryReader(QUERY, key="txn_id"), writer=FileWriter("out.csv"))
define("read-xlsx", reader=MultiFileReader("in.xlsx", Xlsx()))
for kind, layout in LAYOUTS.items():
    define(f"write-{kind}", reader=QueryReader(QUERY), writer=FileWriter(f"out.{kind}", layout))
    define(f"read-{kind}", reader=MultiFileReader(f"out.{kind}", layout))
