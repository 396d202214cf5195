"""Each database's own loader: one connection, one statement a file, no checks."""

from dataclasses import replace

from sqlalchemy import make_url

from tests.bench.stopwatch import measure
from tests.support.server import find_program
from tests.support.sql import query
from tests.support.workspace import environment


def load(site, day):
    loader = {"postgresql": _psql, "mysql": _mysql, "sqlite": _sqlite3}[make_url(site.url).drivername]
    timing = loader(site, day)
    site.check_table(day)
    return timing


def fetch_and_load(site, day, sshd):
    fetched = replace(day, folder=site.folder / "fetched")
    return fetch(day, sshd, fetched.folder / day.files[0].parent.name, sshd.port) + load(site, fetched)


def fetch(day, sshd, target, port):
    target.mkdir(parents=True)
    command = [
        find_program("sftp", "apt-get install openssh-client"),
        *("-q", "-F", "none", "-i", sshd.key_file, "-P", str(port), "-o", "BatchMode=yes"),
        *("-o", "IdentitiesOnly=yes", "-o", f"UserKnownHostsFile={sshd.known_hosts}"),
        *("-o", f"HostKeyAlias=[{sshd.host}]:{sshd.port}"),
        f"{sshd.user}@{sshd.host}:{day.files[0].parent}/*.csv",
        target,
    ]
    return measure(command)


def export(site, day):
    site.server.execute("VACUUM ANALYZE settlement", site.url)  # or the first reader would pay for the others
    rows = f"SELECT {day.columns} FROM settlement WHERE business_date = '{day.date}'"
    copy = rf"--command=\copy ({rows}) TO '{site.folder / 'native.csv'}' (FORMAT csv, HEADER)"
    command = [site.server.client, "--no-psqlrc", "--set=ON_ERROR_STOP=1", copy, site.url]
    return measure(command, env=environment(PGCLIENTENCODING="UTF8"))


def _psql(site, day):
    query(site.url, f"ALTER TABLE settlement ALTER business_date SET DEFAULT '{day.date}'")
    head = rf"--command=\copy settlement ({day.columns}) FROM"
    copies = [f"{head} '{file}' (FORMAT csv, HEADER)" for file in day.files]
    command = [site.server.client, "--no-psqlrc", "--set=ON_ERROR_STOP=1", *copies, site.url]
    return measure(command, env=environment(PGCLIENTENCODING="UTF8"))


def _mysql(site, day):
    url = make_url(site.url)
    query(site.url, f"ALTER TABLE settlement ALTER business_date SET DEFAULT '{day.date}'")
    statements = [
        f"LOAD DATA LOCAL INFILE '{file}' INTO TABLE settlement CHARACTER SET utf8mb4 "
        f"""FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' ESCAPED BY '' """
        f"IGNORE 1 LINES ({day.columns})"
        for file in day.files
    ]
    command = [
        *(
            site.server.client,
            "--no-defaults",
            "--local-infile=1",
            f"--host={url.host}",
            f"--port={url.port}",
        ),
        *(f"--user={url.username}", f"--execute={'; '.join(statements)}", url.database),
    ]
    [(was_on,)] = site.server.execute("SELECT @@local_infile")
    site.server.set_local_infile(True)
    try:
        return measure(command, env=environment(MYSQL_PWD=url.password))
    finally:
        site.server.set_local_infile(was_on)


def _sqlite3(site, day):
    program, database = find_program("sqlite3", "apt-get install sqlite3"), make_url(site.url).database
    measure(
        [program, database, "PRAGMA journal_mode = DELETE"]
    )  # its default, and faster for it than our WAL
    imports = [f".import --csv --skip 1 '{file}' settlement" for file in day.files_with_date()]
    return measure([program, "-bail", database, *imports])
