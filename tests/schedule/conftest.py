from contextlib import ExitStack

import pytest

from tests.schedule.night import Night


@pytest.fixture
def night(tmp_path):
    """On SQLite, for what does not depend on the database."""
    with ExitStack() as stack:
        yield Night(stack, tmp_path, "sqlite://")


@pytest.fixture
def each_night(tmp_path, database_url):
    with ExitStack() as stack:
        yield Night(stack, tmp_path, database_url)
