"""Fixtures for all tests. With NO_SKIPS=1, a skipped test is a failed one."""

import os
import re
import zlib
from collections import defaultdict
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.chaos.nursery import Nursery
from tests.support.brokers import RabbitMQ, Redis
from tests.support.databases import MariaDB, MySQL, Postgres
from tests.support.office import Office
from tests.support.server import MissingProgram
from tests.support.sshd import Sshd
from tests.support.webhook import Webhook
from tminus import Launcher

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def _serve(kind):
    try:
        server = kind()
    except MissingProgram as missing:
        pytest.skip(str(missing))
    with server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    yield from _serve(Postgres)


@pytest.fixture(scope="session")
def mariadb():
    yield from _serve(MariaDB)


@pytest.fixture(scope="session")
def mysql():
    yield from _serve(MySQL)


@pytest.fixture(scope="session")
def sshd():
    yield from _serve(Sshd)


@pytest.fixture(scope="session")
def redis():
    yield from _serve(Redis)


@pytest.fixture(scope="session")
def rabbitmq():
    yield from _serve(RabbitMQ)


@pytest.fixture(params=["redis", "rabbitmq"])
def broker(request):
    (server := request.getfixturevalue(request.param)).start()  # a test that failed may have left it stopped
    return server


@pytest.fixture(params=["sqlite", "postgresql", "mariadb", "mysql"])
def database_kind(request):
    """To test on fewer kinds, parametrize this name."""
    return request.param


@pytest.fixture
def database_server(request, database_kind):
    """The server behind `database_url`, or None for SQLite."""
    if database_kind == "sqlite":
        return None
    return request.getfixturevalue("postgres" if database_kind == "postgresql" else database_kind)


@pytest.fixture
def database_url(database_server, tmp_path):
    """An empty database of each kind in turn."""
    if database_server is None:
        yield f"sqlite:///{tmp_path / 'test.db'}"
        return
    url = database_server.new_database()
    yield url
    database_server.start()  # a test that failed may have left it stopped
    database_server.drop_database(url)


@pytest.fixture(scope="session")
def nursery():
    with Nursery() as nursery:
        yield nursery


@pytest.fixture
def office(nursery, tmp_path):
    """On SQLite, for what does not depend on the database."""
    with closing(Office(nursery, tmp_path / "office", f"sqlite:///{tmp_path / 'office.db'}")) as office:
        yield office


@pytest.fixture
def each_office(nursery, tmp_path, database_url):
    """On each kind of database in turn."""
    with closing(Office(nursery, tmp_path / "office", database_url)) as office:
        yield office


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture
def launcher(tmp_path):
    with Launcher(tmp_path) as launcher:
        yield launcher


@pytest.fixture(autouse=True, scope="session")
def _no_settings_from_the_shell():
    """Fixtures of a wider scope are made before `_no_settings_from_other_tests` runs."""
    _forget_settings()


@pytest.fixture(autouse=True)
def _no_settings_from_other_tests():
    _forget_settings()


def _forget_settings():
    for name in [name for name in os.environ if name.startswith("TMINUS_")]:
        del os.environ[name]


def pytest_addoption(parser):
    parser.addoption(
        "--every-server", action="store_true", help="run each test on all its databases and brokers"
    )


def pytest_collection_modifyitems(config, items):
    """To save time, a test takes one of its databases and brokers, as its name decides.

    Those of the database layers and the chunk loop leave out only one of MariaDB and MySQL.
    """
    if config.getoption("--every-server"):
        return
    groups, spared = defaultdict(list), set()
    for item in items:
        values = item.callspec.params if hasattr(item, "callspec") else {}
        servers = {values.get(name) for name in ("database_kind", "broker")} - {None}
        is_basic = item.path.parent.name in ("sql", "store") or item.path.name == "test_loop.py"
        if servers and (not is_basic or servers & {"mariadb", "mysql"}):
            groups[item.path.name, re.sub("|".join(servers), "", item.name)].append(item)
    for key, group in groups.items():
        spared |= set(group) - {group[zlib.crc32(repr(key).encode()) % len(group)]}
    config.hook.pytest_deselected(items=list(spared))
    items[:] = [item for item in items if item not in spared]


def _forbid_skip(report):
    if os.environ.get("NO_SKIPS") == "1" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"NO_SKIPS=1 allows no skip. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
