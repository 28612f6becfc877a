"""One SQLite file, held by one process."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ebbing.schemas import Misconfigured, Unavailable

FILE_NAME = "ebbing.db"


class FolderInUse(Misconfigured):
    """Another process holds the data folder."""


class Database:
    def __init__(self, folder: Path) -> None:
        self._within = False
        self._lock = FileLock(folder / "ebbing.lock", timeout=0, thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock.acquire()
            (folder / FILE_NAME).touch(mode=0o600)
            self._connection = sqlite3.connect(folder / FILE_NAME)
            self._connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -65536;"
                "PRAGMA wal_autocheckpoint = 4096;"  # each checkpoint waits for the disk, and a query behind it
            )
        except Timeout:
            raise FolderInUse(
                f"{folder} is in use by another Ebbing process; if that is `ebbing serve`, use its URL"
            ) from None
        except (OSError, sqlite3.Error) as error:
            self._lock.release()
            raise Misconfigured(f"cannot open the data folder {folder}: {error}") from None

    @contextmanager
    def transaction(self, *, sync: bool = False) -> Iterator[sqlite3.Connection]:
        """Any commit survives a crash. With `sync`, it and all before it survive a power cut too.

        Within another transaction, it is part of that one.
        """
        if self._within:
            yield self._connection
            return
        try:
            self._within = True
            if sync:
                self._connection.execute("PRAGMA synchronous = FULL")
            try:
                with self._connection:
                    yield self._connection
            finally:
                if sync:
                    self._connection.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.OperationalError as error:
            raise Unavailable(f"SQLite: {error}") from error
        finally:
            self._within = False

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(sql, parameters).fetchall()

    def define(self, schema: str) -> None:
        with self.transaction() as connection:
            connection.executescript(schema)

    def intact(self) -> bool:
        try:
            return self.query("PRAGMA quick_check") == [("ok",)]
        except sqlite3.DatabaseError:
            return False

    def checkpoint(self) -> None:
        """Move all to the main file and empty the log, which still holds old images of deleted rows."""
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._connection.close()
        self._lock.release()
