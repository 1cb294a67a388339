"""Connections to SQL databases, for reading rows and for writing results. No message holds a password."""

from __future__ import annotations

import errno
import importlib
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, unquote

from bigclust.data import files
from bigclust.data.locations import not_installed
from bigclust.data.source import absolute
from bigclust.errors import InputError

Kind = Literal["postgresql", "sqlite", "duckdb"]

_SUFFIXES: dict[str, Kind] = {
    **dict.fromkeys((".sqlite", ".sqlite3", ".db", ".db3"), "sqlite"),
    **dict.fromkeys((".duckdb", ".ddb"), "duckdb"),
}
_OTHER_SERVERS = ("mysql", "mariadb", "mssql", "sqlserver", "oracle", "db2", "snowflake", "clickhouse")
# SQLAlchemy's URLs name a driver too, as in postgresql+psycopg://.
_URL = re.compile(r"(\w+)(?:\+\w+)?://(.*)", re.DOTALL)
# libpq's, ODBC's and JDBC's own forms, and a URL that lost a slash, as in a pathlib.Path.
_OTHER_ADDRESS = re.compile(r"(^|[ ;])(password|pwd) *=|^jdbc:|^postgres(ql)?:(?!//)", re.IGNORECASE)
# People type passwords as they are, with @, / or ? in them. Digits and a slash after the colon are a port.
_USER_AND_PASSWORD = re.compile(r"([^:/?]*):(?!\d+(?:/|\?\w+=))(.*?)@([^?@]*(?:\?\w+=.*)?)", re.DOTALL)
_NO_ROOM = re.compile("database or disk is full|No space left on device|Disk quota exceeded")
_CONNECT_SECONDS = 20  # libpq would wait for minutes on a host that does not answer
# DuckDB would fill most of the memory with its cache. Past the limit, a query spills to disk.
_DUCKDB_SETTINGS = {"memory_limit": "384MB", "autoinstall_known_extensions": False}


@dataclass(frozen=True)
class Database:
    """A database file or server. `name` may be shown and stored; `address` may hold a password."""

    kind: Kind
    name: str
    address: str = field(repr=False)

    @classmethod
    def at(cls, location: object) -> Database | None:
        """The database at a path or URL, if it is one. A file that is yet to be made goes by its suffix."""
        if not isinstance(location, str | os.PathLike):
            return None
        if _OTHER_ADDRESS.search(os.fspath(location)) and not _URL.fullmatch(os.fspath(location)):
            raise InputError("Give the database as a URL, like postgresql://USER@HOST:PORT/NAME.")
        if url := _URL.fullmatch(os.fspath(location)):
            scheme, rest = url[1].lower(), url[2]
            if scheme in ("postgresql", "postgres"):
                return cls._postgresql(rest)
            if scheme in _OTHER_SERVERS:
                raise InputError(
                    f"bigclust has no driver for {scheme}. It reads PostgreSQL, SQLite and DuckDB. Export "
                    "the rows to Parquet or, in Python, pass an Arrow stream from the database's own driver."
                )
            if scheme not in ("sqlite", "duckdb"):
                return None
            kind: Kind | None = "sqlite" if scheme == "sqlite" else "duckdb"
            location = unquote(rest.removeprefix("/"))
        else:
            kind = _kind_of_file(Path(absolute(location)))
        return cls(kind, os.fspath(location), absolute(location)) if kind else None

    @classmethod
    def _postgresql(cls, rest: str) -> Database:
        if login := _USER_AND_PASSWORD.fullmatch(rest):
            user, password = (quote(unquote(part), safe="") for part in login.group(1, 2))
            place, rest = login[3], f"{user}:{password}@{login[3]}"
        else:
            place = rest
        place = place.partition("?")[0].rpartition("@")[2]
        if "connect_timeout=" not in rest and "PGCONNECT_TIMEOUT" not in os.environ:
            rest += f"{'&' if '?' in rest else '?'}connect_timeout={_CONNECT_SECONDS}"
        return cls("postgresql", f"postgresql://{place}", f"postgresql://{rest}")

    @property
    def files(self) -> list[str]:
        """The files whose sizes and times show any change. A server has none: it may always have changed."""
        if self.kind == "postgresql":
            return []
        self._recover()
        log = self.address + ("-wal" if self.kind == "sqlite" else ".wal")
        return [path for path in (self.address, log) if Path(path).is_file() and Path(path).stat().st_size]

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Any]:
        """A DB-API cursor in one transaction, committed if the block ends well. Readers see one snapshot."""
        if not write and self.kind != "postgresql" and not Path(self.address).is_file():
            raise InputError(f"There is no file {self.name}. Check the path.")
        self._recover()
        driver = self._driver()
        try:
            with closing(self._connect(driver, write)) as connection, closing(connection.cursor()) as cursor:
                if write or self.kind == "sqlite":
                    cursor.execute("BEGIN")
                elif self.kind == "postgresql":
                    cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                    # A scan would otherwise start wherever another one has got to.
                    cursor.execute("SET LOCAL synchronize_seqscans = off")
                yield cursor
                if write:
                    cursor.execute("COMMIT")
        except (driver.Error, OSError) as error:
            cause = self._without_password(" ".join(str(error).split())).rstrip(".")
            if write and _NO_ROOM.search(cause):
                with files.explaining(self.name):
                    raise OSError(errno.ENOSPC, cause) from None
            raise InputError(
                f"Cannot {'write to' if write else 'read'} {self.name}: {cause}. "
                "Check the address, the login and the table or query, and try again."
            ) from None

    def _recover(self) -> None:
        """Let SQLite undo a killed writer's half commit, which a read-only connection would refuse."""
        if self.kind == "sqlite" and Path(f"{self.address}-journal").exists():
            sqlite, uri = self._driver(), f"{Path(self.address).as_uri()}?mode=rw"
            with suppress(sqlite.Error), closing(sqlite.connect(uri, uri=True, timeout=0)) as connection:
                connection.execute("SELECT count(*) FROM sqlite_master")

    def _driver(self) -> Any:
        package = {"postgresql": "adbc_driver_postgresql.dbapi", "sqlite": "sqlite3", "duckdb": "duckdb"}
        try:
            return importlib.import_module(package[self.kind])
        except ImportError:
            name = package[self.kind].partition(".")[0].replace("_", "-")
            raise not_installed(f"Reaching {self.name}", name) from None

    def _connect(self, driver: Any, write: bool) -> Any:
        """A connection that begins no transaction of its own."""
        if self.kind == "postgresql":
            return driver.connect(self.address, autocommit=True)
        if self.kind == "duckdb":
            return driver.connect(self.address, read_only=not write, config=_DUCKDB_SETTINGS)
        uri = f"{Path(self.address).as_uri()}?mode={'rwc' if write else 'ro'}"
        return driver.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def _without_password(self, text: str) -> str:
        login = _USER_AND_PASSWORD.fullmatch(self.address.partition("://")[2])
        passwords = re.findall(r"[?&](?:ssl)?password=([^&]+)", self.address)
        if login and login[2]:
            passwords.append(login[2])
        text = text.replace(self.address, self.name)
        for password in {*passwords, *map(unquote, passwords)}:
            text = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", text)
        return text


def quote_identifier(*names: str) -> str:
    """A column's or table's name, or a schema's and a table's, as SQL that can only be read as that name."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def _kind_of_file(path: Path) -> Kind | None:
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return _SUFFIXES.get(path.suffix.lower())
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(16)
    if start == b"SQLite format 3\0":
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" and b"\0" in start[12:] else None
