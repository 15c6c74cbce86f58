"""Connections, transactions and migrations: all that differs between SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from xxhash import xxh32_intdigest

from jinyi.errors import JinyiError
from jinyi.settings import check_database_url, default_database

_LOCK_SECONDS = 30
_POSTGRES_OPTIONS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
# A driver's message may quote the URL or a user's text, so only these parts of it are passed on.
_CAUSES = (
    "password authentication failed",
    "no password supplied",
    "connection refused",
    "timeout expired",
    "failed to resolve host",
    "does not exist",
    "permission denied",
    "too many clients",
    "invalid connection option",
    "read-only",
    "readonly database",
    "unable to open database file",
    "file is not a database",
    "database is locked",
    "disk is full",
    "no space left",
)
# Alembic keeps its context in module globals.
_migrating = threading.Lock()


class DatabaseError(JinyiError):
    """The FAQs' database is down, or cannot be used as configured."""

    status = 503
    code = "database_unavailable"


class Database:
    """Nothing is opened, created or migrated until the first transaction."""

    def __init__(self, url: str | None) -> None:
        if url:
            check_database_url(url)
        self._folder = None if url else default_database().parent
        default = sa.URL.create("sqlite", database=str(default_database()))
        try:
            parsed = sa.make_url(url) if url else default
            self._is_sqlite = parsed.drivername == "sqlite"
            self.engine = _sqlite(parsed) if self._is_sqlite else _postgres(parsed)
        except (sa.exc.ArgumentError, ValueError):
            raise DatabaseError(
                "JINYI_DATABASE_URL is not a valid URL; percent-encode any symbols in its password"
            ) from None
        self._migrated = False

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One snapshot of the database."""
        with self._connection() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self, name: str) -> Iterator[sa.Connection]:
        """A transaction, durable once it ends, that no other writer of the FAQ `name` overlaps."""
        with self._connection() as connection:
            self._lock(connection, name)
            yield connection
            connection.commit()

    def close(self) -> None:
        self.engine.dispose()

    def _lock(self, connection: sa.Connection, name: str) -> None:
        if self._is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            key = sa.literal(xxh32_intdigest(f"jinyi/{name}".encode()), sa.BigInteger)
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            if self._folder and not self._migrated:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with self.engine.connect() as connection:
                if not self._migrated:
                    self._migrate(connection)
                yield connection
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError, UnicodeError) as error:
            original = getattr(error, "orig", error)
            found = (cause for cause in _CAUSES if cause in str(original).lower())
            raise DatabaseError(
                f"the FAQ database is unavailable ({next(found, type(original).__name__)}): "
                f"check {self._folder or 'that it is running'}, or JINYI_DATABASE_URL"
            ) from None

    def _migrate(self, connection: sa.Connection) -> None:
        from alembic import command, config, util

        options = config.Config(attributes={"connection": connection})
        options.set_main_option("script_location", "jinyi.faq:migrations")
        with _migrating:
            if self._migrated:
                return
            self._lock(connection, "")
            try:
                command.upgrade(options, "head")
            except util.CommandError:
                raise DatabaseError("a newer jinyi wrote the FAQ database: upgrade") from None
            connection.commit()
            self._migrated = True


def _sqlite(url: sa.URL) -> sa.Engine:
    if url.database in (None, "", ":memory:"):
        raise DatabaseError("JINYI_DATABASE_URL must name a file, as in sqlite:///faq.db")
    # The driver's own transactions begin too late to cover reads and schema changes.
    engine = sa.create_engine(
        url.set(database=str(Path(str(url.database)).expanduser())),
        connect_args={"timeout": _LOCK_SECONDS, "isolation_level": None},
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # When two processes make this switch at once, SQLite fails one without waiting.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _postgres(url: sa.URL) -> sa.Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_POSTGRES_OPTIONS, **url.query})
    try:
        return sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except ImportError:
        raise DatabaseError(
            'PostgreSQL needs the postgres extra: in a clone, pip install ".[postgres]"'
        ) from None
