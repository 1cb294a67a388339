import itertools

import pytest
from postgres_server import INITDB, running_postgres

from bigclust.data.database import Database

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("adbc_driver_postgresql")
    if not INITDB:
        pytest.skip("PostgreSQL is not installed")
    with running_postgres() as url:
        yield url


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new, empty database. It holds the password, with characters that URLs reserve."""
    from adbc_driver_postgresql import dbapi

    name = f"test{next(_numbers)}"
    address = Database.at(f"{postgres_server}/postgres").address
    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"
