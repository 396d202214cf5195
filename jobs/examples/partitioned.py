"""A partition for each file, two at a time, each in a process of its own."""

from pathlib import Path

from sqlalchemy import Column, MetaData, Numeric, String, Table

from tminus import ChunkStep, Job, MultiFileReader, TableWriter
from tminus.steps import ByFile, PartitionedStep
from tminus.writers import Param

shop = Table(
    "shop",
    MetaData(),
    Column("shop_id", String(8), primary_key=True),
    Column("takings", Numeric(18, 2)),
    Column("source_file", String(100)),
)

files = Path(__file__).with_name("regions") / "*.csv"
load = ChunkStep(
    "load", reader=MultiFileReader(files), writer=TableWriter(shop, columns={"source_file": Param("file")})
)

partitioned = Job(
    "partitioned", PartitionedStep("regions", load, by=ByFile(files), grid_size=2), parameters=[]
)
