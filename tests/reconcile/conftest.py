from contextlib import closing

import pytest

from tests.reconcile.books import Books


@pytest.fixture
def books(tmp_path):
    """On SQLite, for what does not depend on the database."""
    with closing(Books(tmp_path, f"sqlite:///{tmp_path / 'books.db'}")) as books:
        yield books


@pytest.fixture
def each_books(tmp_path, database_url):
    with closing(Books(tmp_path, database_url)) as books:
        yield books
