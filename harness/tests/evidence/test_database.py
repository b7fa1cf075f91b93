"""The ledger's copy in a real PostgreSQL."""

import json
import secrets
import socket
import time

import psycopg
import pytest
from msgspec.structs import replace

from lastrites.config.evidence import EvidenceConfig
from lastrites.errors import InvalidError, UsageError
from lastrites.evidence.database import LedgerDatabase, Mirror
from lastrites.evidence.finish import finish
from lastrites.evidence.review import Requirements, review_bundle, review_ledger
from lastrites.evidence.run import Run
from tests.support.bundles import CAST, Shred, blocked_bundle, rechain, resign, rows_of, trust_file
from tests.support.cli import lastrites, wait_until
from tests.support.servers import postgres


@pytest.fixture(scope="module")
def server():
    with postgres() as url:
        yield url


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture
def url(server):
    name = f"test_{secrets.token_hex(4)}"
    sql(server + "postgres", f"CREATE DATABASE {name}")
    with LedgerDatabase(server + name) as database:
        database.prepare()
    return server + name


def set_reachable(url, reachable):
    server, _, name = url.rpartition("/")
    sql(f"{server}/postgres", f"ALTER DATABASE {name} ALLOW_CONNECTIONS {reachable}")
    sql(
        f"{server}/postgres",
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'",
    )


def stored(url):
    return [line for (line,) in sql(url, "SELECT line FROM lastrites_ledger ORDER BY seq")]


def mirrored(tmp_path, url):
    run = Run(tmp_path)
    return Shred(run), Mirror.configured(run, EvidenceConfig(postgres_url=url))


def finished(shred, mirror):
    return finish(
        shred.case.run, shred.summary(), runner=CAST.runner, trust=CAST.trust, worm=None, mirror=mirror
    )


def in_database(tmp_path, url):
    bundle = blocked_bundle(tmp_path)
    with LedgerDatabase(url) as database:
        database.complete(bundle.name, bundle / "ledger.jsonl")
    return bundle


def review(bundle, url):
    return review_bundle(str(bundle), CAST.trust, EvidenceConfig(postgres_url=url), Requirements())


def test_rows_arrive_during_the_run_and_catch_up_after_an_outage(tmp_path, url):
    shred, mirror = mirrored(tmp_path, url)
    shred.write("note", detail="Zoë \\x00 \t \u2028")
    wait_until(lambda: len(stored(url)) == 2)
    set_reachable(url, False)
    shred.play()
    time.sleep(1)
    set_reachable(url, True)
    wait_until(lambda: len(stored(url)) == 15)
    shred.write("note")
    done = finished(shred, mirror)
    assert (done.exit_code, done.mirrored) == (0, True)
    assert stored(url) == (done.bundle / "ledger.jsonl").read_bytes().splitlines()
    assert review(done.bundle, url).copies[-1] == "the same rows as the database"


def test_an_outage_at_the_end_is_inconclusive_until_archive_makes_it_up(tmp_path, url):
    shred, mirror = mirrored(tmp_path, url)
    wait_until(lambda: stored(url))
    set_reachable(url, False)
    done = finished(shred.play(), mirror)
    assert (done.exit_code, review(done.bundle, url).exit_code) == (3, 3)
    set_reachable(url, True)
    assert "only the first 1 rows" in review(done.bundle, url).problems[0].message
    config = tmp_path / "lastrites.toml"
    config.write_text(f'[evidence]\npostgres_url_env = "LEDGER_URL"\ntrust = "{trust_file(tmp_path).name}"\n')
    for command in ("archive", "archive", "verify"):
        ran = lastrites(command, done.bundle, "--config", config, "--json", env={"LEDGER_URL": url})
        assert ran.returncode == 0, ran.stdout + ran.stderr
    assert json.loads(ran.stdout)["copies"][-1] == "the same rows as the database"
    assert len(stored(url)) == 14


def test_a_server_that_never_answers_does_not_hold_up_a_row(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        shred, mirror = mirrored(tmp_path, f"postgresql://owner@127.0.0.1:{silent.getsockname()[1]}/ledger")
        with silent.accept()[0]:
            assert len(shred.play().case.rows) == 13
    mirror.stop()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE lastrites_ledger SET line = 'x'",
        "DELETE FROM lastrites_ledger",
        "TRUNCATE lastrites_ledger",
        "SET session_replication_role = replica; DELETE FROM lastrites_ledger",
        "INSERT INTO lastrites_ledger TABLE lastrites_ledger ON CONFLICT (run_id, seq) DO UPDATE SET seq = 0",
    ],
)
def test_the_database_itself_refuses_changes_even_by_its_superuser(tmp_path, url, statement):
    in_database(tmp_path, url)
    with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
        sql(url, statement)


def test_a_table_whose_guard_is_off_proves_nothing(tmp_path, url):
    bundle = in_database(tmp_path, url)
    sql(url, "ALTER TABLE lastrites_ledger DISABLE TRIGGER append_only")
    assert "not append-only" in review(bundle, url).problems[0].message


def test_a_ledger_that_was_rewritten_or_cut_and_signed_again_differs_from_the_table(tmp_path, url):
    bundle = in_database(tmp_path, url)
    rows, ledger = rows_of(bundle), bundle / "ledger.jsonl"
    resign(bundle, [*rows[:2], replace(rows[2], detail="added later"), *rows[3:]])
    found = review(bundle, url)
    assert (found.intact, found.exit_code) == (True, 1)
    assert found.problems[0].message == "ledger.jsonl line 3 (row 2): the database has another row"
    with LedgerDatabase(url) as database, pytest.raises(InvalidError, match="another row"):
        database.catch_up(bundle.name, ledger)
    rechain(bundle, rows[:5])
    found = review_ledger(ledger, EvidenceConfig(postgres_url=url), Requirements())
    assert found.exit_code == 1
    assert "(row 5): in the database, but not in the file" in found.problems[0].message


def test_a_role_that_may_only_read_and_insert_is_enough(tmp_path, url):
    role = f"scribe_{secrets.token_hex(4)}"
    sql(url, f"CREATE ROLE {role} LOGIN; GRANT SELECT, INSERT ON lastrites_ledger TO {role}")
    in_database(tmp_path, url.replace("owner@", f"{role}@"))
    assert len(stored(url)) == 14


def test_a_row_with_a_secret_never_reaches_the_table(tmp_path, url):
    shred, mirror = mirrored(tmp_path, url)
    shred.case.run.keep_secret("hvs.a-vault-token")
    shred.case.run.ledger.append("note", "done", detail="hvs.a-vault-token")
    assert finished(shred.play(), mirror).exit_code == 1
    assert len(stored(url)) == 1


def test_a_bad_url_is_not_echoed_and_an_unset_variable_is_named():
    with pytest.raises(UsageError) as caught:
        LedgerDatabase("postgres:/owner:hunter2hunter2@db")
    assert "hunter2" not in str(caught.value)
    with pytest.raises(UsageError, match="NO_SUCH_LEDGER_URL is not set"):
        EvidenceConfig(postgres_url_env="NO_SUCH_LEDGER_URL").database_url()
