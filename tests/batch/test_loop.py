"""Whatever the chunk size, the timing and the crashes, the result is that of a serial load."""

import itertools
from datetime import date, timedelta

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import Column, Date, Integer, MetaData, String, Table

from tests.support.sql import query
from tminus import ChunkStep, Fetch, Job, MultiFileReader, TableWriter
from tminus.batch.context import Options, Watcher
from tminus.batch.launcher import launch
from tminus.core.settings import Settings, SourceSettings
from tminus.store.repository import Repository

TABLE = Table(
    "t",
    MetaData(),
    Column("business_date", Date, primary_key=True),
    Column("id", String(4), primary_key=True),
    Column("n", Integer),
)
FILES = Fetch("bank", "{date}/*.csv", allow_repeats=True)
JOB = Job("t", ChunkStep("load", reader=MultiFileReader(FILES), writer=TableWriter(TABLE), skip_limit=99))
days = (date(2000, 1, 1) + timedelta(number) for number in itertools.count())
rows = st.lists(st.tuples(st.sampled_from("abcdefgh"), st.sampled_from("1112x")), max_size=15)


class Crashing(Watcher):
    def __init__(self, every):
        self._countdown = every

    def progress(self, step, counts, done):
        self._countdown -= 1
        if not self._countdown:
            raise RuntimeError("crash")


def serial(files):
    stored, duplicates, rejects = {}, 0, []
    for number, file in enumerate(files):
        for line, (key, value) in enumerate(file, 2):
            if value == "x" or stored.get(key, value) != value:
                rejects.append((f"{number}.csv", line))
            else:
                duplicates += key in stored
                stored[key] = value
    return stored, duplicates, rejects


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(
    st.lists(rows, min_size=1, max_size=3, unique_by=tuple),
    st.integers(1, 6),
    st.integers(2, 12),
    st.booleans(),
)
def test_a_load_equals_a_serial_one(database_url, tmp_path, files, chunk_size, crash_every, as_reload):
    day = next(days)
    (tmp_path / str(day)).mkdir()
    for number, file in enumerate(files):
        (tmp_path / f"{day}/{number}.csv").write_text("id,n\n" + "".join(f"{k},{v}\n" for k, v in file))
    sources = {"bank": SourceSettings(url=tmp_path.as_uri())}
    with Repository(
        Settings(workspace=str(tmp_path), database_url=database_url, sources=sources)
    ) as repository:
        for crashes in (crash_every, crash_every, -1):
            options = Options("test", reload=as_reload, watcher=Crashing(crashes))
            result = launch(JOB, {"date": day, "chunk_size": chunk_size}, repository, options)
            if result.is_complete:
                break
    stored, duplicates, rejects = serial(files)
    assert result.is_complete, result.error
    assert vars(result.counts) == {
        "read": sum(map(len, files)),
        "written": len(stored),
        "duplicates": duplicates,
        "filtered": 0,
        "rejected": len(rejects),
    }
    found = query(database_url, f"SELECT id, n FROM t WHERE business_date = '{day}'")
    assert {key: str(value) for key, value in found} == stored
    assert sorted(query(database_url, "SELECT file_name, line FROM tminus_reject")) == rejects
    query(database_url, "DELETE FROM tminus_reject")
