"""A query's rows, to a file between a header and a footer."""

from typing import Any

from tminus import ChunkStep, Delimited, Job
from tminus.parameters import RUN_ID
from tminus.readers import QueryReader
from tminus.writers import FileWriter

INFO = """
    SELECT 1 AS id, 'acquiring' AS name, 'card payments' AS description
    UNION ALL SELECT 2, 'payouts', 'bank transfers'
    UNION ALL SELECT 3, 'refunds', 'money sent back'
    ORDER BY id
"""


def upper_case(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"name": row["name"].upper(), "description": row["description"].upper()}


export_info = Job(
    "export_info",
    ChunkStep(
        "export",
        reader=QueryReader(INFO),
        processor=upper_case,
        writer=FileWriter("out/info.txt", Delimited(), header="HEADER", footer="FOOTER"),
    ),
    parameters=[RUN_ID],  # each run is a new instance
)
