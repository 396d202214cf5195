"""A file with no header, a processor, a table with a generated id, and a listener."""

from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Column, Integer, MetaData, String, Table

from tminus import ChunkStep, Delimited, Job, MultiFileReader, TableWriter, log
from tminus.steps import JobContext

person = Table(
    "person",
    MetaData(),
    Column("id", Integer, primary_key=True),
    Column("first_name", String(40)),
    Column("last_name", String(40)),
)


@dataclass
class Person:
    first_name: str
    last_name: str


def upper_case(given: Person) -> Person:
    return Person(given.first_name.upper(), given.last_name.upper())


def after_job(job: JobContext) -> None:
    if job.status == "COMPLETED":
        [(count,)] = job.query("SELECT count(*) FROM person")
        log.info("people in the table", count=count)


import_people = Job(
    "import_people",
    ChunkStep(
        "load",
        reader=MultiFileReader(
            Path(__file__).with_name("people.csv"), Delimited(columns=["first_name", "last_name"])
        ),
        processor=upper_case,
        writer=TableWriter(person),
    ),
    parameters=[],  # so there is one instance, and a second run cannot double the people
    listeners=[after_job],
)
