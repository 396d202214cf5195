"""Looking into a database from outside, given the plain URL that tminus takes."""

from contextlib import contextmanager

from sqlalchemy import NullPool, create_engine, make_url, text

_DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql", "sqlite": "sqlite"}


@contextmanager
def connect(url):
    """A SQLAlchemy connection, in a transaction that commits at the end."""
    address = make_url(url)
    engine = create_engine(address.set(drivername=_DRIVERS[address.get_backend_name()]), poolclass=NullPool)
    with engine.begin() as connection:
        yield connection


def query(url, statement, **parameters):
    """Run one statement and commit. Returns its rows as tuples."""
    with connect(url) as connection:
        result = connection.execute(text(statement), parameters)
        return [tuple(row) for row in result] if result.returns_rows else []
