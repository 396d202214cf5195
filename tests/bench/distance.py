"""A bank and a database that are not on this machine."""

import shutil

from sqlalchemy import make_url

from tests.bench import native
from tests.bench.link import slow_link
from tests.bench.stopwatch import BenchError, Timing
from tests.support.sshd import Sshd

_FETCH_JOB = """
from jobs.settlement import files
from tminus import Job, Tasklet
job = Job("fetch", Tasklet("wait", lambda step: files.paths(step)))
"""
_CHUNK = 5000
_TRIPS_FOR_THE_DATA = 2  # to begin a COPY or a LOAD DATA, and to end it


def fetch(files, bench):
    day = bench.day(files=files)
    with Sshd() as sshd, slow_link(sshd.port, 0.05) as link, bench.site() as site:
        (site.folder / "jobs/fetch.py").write_text(_FETCH_JOB)
        baseline = native.fetch(day, sshd, site.folder / "fetched", link.port)
        shutil.rmtree(site.folder / ".tminus/files")
        source = {
            name: value.replace(f":{sshd.port}/", f":{link.port}/")
            for name, value in sshd.environment(day.folder).items()
        }
        ours = site.run(day, job="fetch", source=source)
        if sum(1 for _ in site.folder.glob(".tminus/files/**/*.csv")) != files:
            raise BenchError("not every file is kept")
        return ours, baseline


def round_trips(bench):
    """Not seconds: what one more chunk costs in trips, over all connections, against 1."""

    def trips(rows):
        with bench.site() as site, slow_link((url := make_url(site.url)).port, 0.002) as link:
            far = url.set(port=link.port).render_as_string(hide_password=False)
            day = bench.day_of(rows)
            site.run(
                day, source={"TMINUS_SOURCES__BANK__URL": day.folder.as_uri(), "TMINUS_DATABASE_URL": far}
            )
            site.check_table(day)
            return link.round_trips

    if hasattr(bench.server, "set_local_infile"):
        bench.server.set_local_infile(True)
    each = (trips(bench.rows + _CHUNK) - trips(_CHUNK)) / (bench.rows / _CHUNK)
    return Timing(each - _TRIPS_FOR_THE_DATA, 0), Timing(1, 0)
