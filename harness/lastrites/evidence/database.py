"""A second copy of the ledger, in a PostgreSQL table that refuses to be changed.

The file is the original. The table holds a prefix of it, byte for byte, so catching up is sending the rest.
"""

import atexit
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lastrites.atomic_write import sync
from lastrites.errors import InvalidError, LastritesError, UnavailableError, UsageError
from lastrites.evidence.chain import row_location
from lastrites.evidence.leaks import SecretSearch

if TYPE_CHECKING:
    from lastrites.config.evidence import EvidenceConfig
    from lastrites.evidence.run import Run

TIMEOUT_SECONDS = 5
MIRROR_SECONDS = 0.5

# `jsonb` would change the bytes that the chain hashes. ALWAYS keeps the trigger on in a replica session.
SCHEMA = """
CREATE TABLE lastrites_ledger (
    run_id text NOT NULL,
    seq bigint NOT NULL,
    line bytea NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run_id, seq)
);
CREATE OR REPLACE FUNCTION lastrites_refuse_change() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE EXCEPTION 'lastrites_ledger is append-only'; END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON lastrites_ledger
    FOR EACH STATEMENT EXECUTE FUNCTION lastrites_refuse_change();
ALTER TABLE lastrites_ledger ENABLE ALWAYS TRIGGER append_only;
"""
GUARDED = """
SELECT 1 FROM pg_trigger
WHERE tgrelid = 'lastrites_ledger'::regclass AND tgname = 'append_only' AND tgenabled = 'A'
"""


class LedgerDatabase:
    """The ledger table in one PostgreSQL database. It connects on first use."""

    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError as error:
            hint = "Install lastrites with its `postgres` extra."
            raise UsageError("a database is configured, but psycopg is not installed", hint=hint) from error
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:
            # Its message would quote the URL, and so the password.
            raise UsageError(
                "the database's URL is not valid", hint="Use postgresql://USER@HOST/NAME."
            ) from None
        timeouts = {"connect_timeout": TIMEOUT_SECONDS, "tcp_user_timeout": TIMEOUT_SECONDS * 1000}
        self._settings: dict[str, Any] = timeouts | given
        self._connection: psycopg.Connection[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _transaction(self) -> Iterator[Any]:
        import psycopg

        try:
            if self._connection is None:
                self._connection = psycopg.connect(autocommit=True, **self._settings)
            with self._connection.transaction():
                self._connection.execute(f"SET LOCAL lock_timeout = '{TIMEOUT_SECONDS}s'")
                yield self._connection
        except psycopg.Error as error:
            self.close()
            why = str(error).partition("\n")[0]
            raise UnavailableError(f"the database could not be used: {why}") from error

    def prepare(self) -> None:
        """Creates the table if it is missing, and checks that it is append-only.

        Once it exists, a role needs only SELECT and INSERT.
        """
        with self._transaction() as connection:
            _lock(connection, "schema")
            if not _has_table(connection):
                connection.execute(SCHEMA)
            _check_guard(connection)

    def catch_up(
        self, run_id: str, ledger: Path, stop_at: Callable[[int, bytes], bool] | None = None
    ) -> None:
        """Sends the rows that the table lacks, up to the first for which `stop_at` is true.

        It uses one transaction, so a retry can leave no gap and no duplicate.
        """
        with self._transaction() as connection, ledger.open("rb") as file:
            _lock(connection, run_id)
            query = "SELECT seq, line FROM lastrites_ledger WHERE run_id = %s ORDER BY seq DESC LIMIT 1"
            last, stored = connection.execute(query, (run_id,)).fetchone() or (-1, b"")
            if last >= 0 and next(islice(file, last, None), None) != stored + b"\n":
                raise InvalidError(f"{row_location(last)}: the database has another row")
            with connection.cursor().copy("COPY lastrites_ledger (run_id, seq, line) FROM STDIN") as copy:
                for seq, line in enumerate(file, last + 1):
                    if stop_at and stop_at(seq, line):
                        break
                    copy.write_row((run_id, seq, line.removesuffix(b"\n")))

    def complete(self, run_id: str, ledger: Path) -> None:
        """Sends the rest of a sealed ledger, and checks that the table then matches the file."""
        self.prepare()
        self.catch_up(run_id, ledger)
        self.compare(run_id, ledger)

    def compare(self, run_id: str, ledger: Path) -> None:
        """Raises unless the table is append-only and holds exactly the file's rows for this run."""
        with self._transaction() as connection, ledger.open("rb") as lines:
            if not _has_table(connection):
                raise UnavailableError("the database has no ledger table", hint=_CATCH_UP)
            _check_guard(connection)
            with connection.cursor("ledger", binary=True) as cursor:
                cursor.itersize = 2000
                cursor.execute(
                    "SELECT seq, line FROM lastrites_ledger WHERE run_id = %s ORDER BY seq", (run_id,)
                )
                for seq, (line, stored) in enumerate(zip_longest(lines, cursor)):
                    if stored is None:
                        raise UnavailableError(f"the database has only the first {seq} rows", hint=_CATCH_UP)
                    if line is None:
                        raise InvalidError(f"{row_location(seq)}: in the database, but not in the file")
                    if stored != (seq, line.removesuffix(b"\n")):
                        raise InvalidError(f"{row_location(seq)}: the database has another row")


_CATCH_UP = "If it was down, `lastrites archive BUNDLE --config FILE` sends the rest."


def _lock(connection: Any, name: str) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", (f"lastrites {name}",))


def _has_table(connection: Any) -> bool:
    return connection.execute("SELECT to_regclass('lastrites_ledger')").fetchone()[0] is not None


def _check_guard(connection: Any) -> None:
    if connection.execute(GUARDED).fetchone() is None:
        raise InvalidError("the table lastrites_ledger is not append-only: its trigger is off or gone")


class Mirror:
    """Sends a run's rows to the database as they are written.

    It uses a thread, so that an outage cannot block the run.
    """

    def __init__(self, run: "Run", url: str) -> None:
        self.url = url
        self._run = run
        self._ledger = run.ledger
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, args=(LedgerDatabase(url),), daemon=True)
        self._thread.start()
        atexit.register(self.stop)

    @classmethod
    def configured(cls, run: "Run", config: "EvidenceConfig") -> "Mirror | None":
        """Starts a mirror if the config names a database."""
        url = config.database_url()
        return cls(run, url) if url else None

    def stop(self) -> None:
        """Tries once more to send what is left. Whatever it misses is sent when the run is sealed."""
        atexit.unregister(self.stop)
        self._stopping.set()
        self._thread.join(TIMEOUT_SECONDS)

    def _follow(self, database: LedgerDatabase) -> None:
        sent, last_round = 0, False
        with database:
            while not last_round:
                last_round = self._stopping.wait(MIRROR_SECONDS)
                if (rows := self._ledger.rows) > sent:
                    with suppress(LastritesError, OSError):
                        self._send(database, rows)
                        sent = rows

    def _send(self, database: LedgerDatabase, rows: int) -> None:
        sync(self._ledger.path)  # or a power cut could leave the table ahead of the file
        database.prepare()
        # The table can no more be taken back than WORM, so it stops short of a row with a secret.
        search = SecretSearch(self._run.secrets.copy())
        database.catch_up(
            self._run.id, self._ledger.path, lambda seq, line: seq >= rows or search.finds(line)
        )
