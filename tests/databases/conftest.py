"""A real PostgreSQL server, which listens on loopback alone and asks for a password."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from bigclust.data.database import Database

PASSWORD = "s3cr@t/pa:ss?w rd"
_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres_server():
    """The server's URL, without the name of a database."""
    pytest.importorskip("adbc_driver_postgresql")
    programs = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")), shutil.which("initdb")]  # noqa: PTH207
    if not programs[0]:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *arguments):
            command = [Path(programs[0]).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        call("initdb", "--no-sync", "-E", "UTF8", "-U", "mill", "-A", "scram-sha-256", "--pwfile", "password")
        call("pg_ctl", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''", "--wait", "start")
        try:
            yield f"postgresql://mill:{PASSWORD}@127.0.0.1:{port}"
        finally:
            call("pg_ctl", "-m", "immediate", "--wait", "stop")


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new, empty database. It holds the password, with characters that URLs reserve."""
    from adbc_driver_postgresql import dbapi

    name = f"test{next(_numbers)}"
    address = Database.at(f"{postgres_server}/postgres").address
    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"
