"""Storage, on SQLite and on a real PostgreSQL."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from jinyi.errors import NotFoundError
from jinyi.faq.database import DatabaseError
from jinyi.faq.entries import Entry
from jinyi.faq.library import Library
from jinyi.faq.schema import embeddings, metadata
from jinyi.faq.store import Store
from jinyi.models.base import run_all
from support import free_port, serving, serving_process

PASSWORD = "p%40ss-sesame"
REFUND = Entry("refund", ["怎么退款", "如何申请退款"], "在订单页申请")
INVOICE = Entry("invoice", ["怎么开发票"], "联系客服")


@pytest.fixture(scope="module")
def postgres():
    """The server's URL, and a function that runs pg_ctl on it."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    pytest.importorskip("psycopg")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *flags):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *flags]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        def control(action):
            run("pg_ctl", action, "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD.replace("%40", "@"))
        run("initdb", "-Ujinyi", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-sync")
        control("start")
        yield f"postgresql://jinyi:{PASSWORD}@127.0.0.1:{port}", control
        control("stop")


@pytest.fixture
def postgres_url(postgres):
    import psycopg

    server, name = postgres[0], f"test_{secrets.token_hex(4)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/faq.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def stores(url):
    pair = Store(url), Store(url)
    yield pair
    for store in pair:
        store.database.close()


def test_migrations_match_the_models(stores):
    with stores[0].database.reading() as connection:
        options = {"version_table": "jinyi_schema_version"}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, metadata) == []


def test_a_database_from_a_newer_release_is_refused(stores):
    with stores[0].database.writing("") as connection:
        connection.exec_driver_sql("UPDATE jinyi_schema_version SET version_num = 'future'")
    with pytest.raises(DatabaseError, match="newer jinyi"):
        stores[1].summaries()


def test_processes_that_start_together_migrate_once(url, stores):
    script = (
        "import sys, alembic.command; from jinyi.faq.store import Store;"
        "store = Store(sys.argv[1]); print(flush=True); input(); store.replace(sys.argv[2], [], [])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    both = [subprocess.Popen([sys.executable, "-c", script, url, name], **pipes) for name in "ab"]
    for process in both:
        process.stdout.readline()
    for process in both:
        os.write(process.stdin.fileno(), b"\n")
    for process in both:
        process.communicate()
        assert process.returncode == 0
    assert [summary.name for summary in stores[0].summaries()] == ["a", "b"]


def test_concurrent_writers_lose_nothing(stores):
    stores[0].replace("shop", [], [])

    def write(number):
        stores[number % 2].set_entry("shop", str(number), REFUND)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(30)))
    assert {entry.id for entry in stores[1].entries("shop")} == set(map(str, range(30)))
    assert stores[0].summaries() == [("shop", 30, 60)]
    assert stores[0].version("shop").revision == 30


def test_readers_never_see_a_mix_of_two_uploads(stores):
    def upload_and_read(number):
        entries = [Entry(f"{number}-{n}", ["问"], str(number)) for n in range(20)]
        stores[number % 2].replace("shop", entries, [])
        return stores[1 - number % 2].entries("shop")

    with ThreadPoolExecutor(4) as pool:
        for seen in pool.map(upload_and_read, range(16)):
            assert len(seen) == 20
            assert len({entry.answer for entry in seen}) == 1


def test_a_write_that_fails_half_way_changes_nothing(stores):
    stores[0].replace("shop", [REFUND], [])
    with pytest.raises(DatabaseError):
        stores[0].replace("shop", [INVOICE, INVOICE], [])
    assert stores[1].entries("shop") == [REFUND]


def test_texts_come_back_as_typed(stores):
    name, entry = "售后 '; DROP--%_", Entry("a/b \\ 😀", ["退\0款", "\\u0000 ?"], " 答\0案\r\n")
    stores[0].replace(name, [entry], [])
    assert stores[1].entries(name) == [entry]


def test_replicas_follow_each_other_and_embed_each_text_once(stores, matcher):
    embedded = []

    def embed(embedder, texts):
        embedded.extend(texts)
        return run_all(embedder, texts)

    writer, reader = (Library(store, matcher.model, embed) for store in stores)

    def seen():
        return [item.entry for item in sorted(reader.index("shop"), key=lambda i: i.position)]

    writer.replace("shop", [REFUND, INVOICE])
    assert seen() == [REFUND, INVOICE]
    changed = REFUND._replace(questions=["怎么退款", "钱能退吗"])
    writer.put_entry("shop", changed)
    assert stores[1].changes("shop", reader.held["shop"].version).written == [(0, changed)]
    assert seen() == [changed, INVOICE]
    stores[0].set_entry("shop", "refund", None)
    assert seen() == [INVOICE]
    writer.replace("shop", [changed])
    assert seen() == [changed]
    assert embedded == [*REFUND.questions, *INVOICE.questions, "钱能退吗"]

    writer.delete("shop")
    with pytest.raises(NotFoundError):
        seen()
    writer.replace("shop", [INVOICE])
    assert seen() == [INVOICE]


def test_the_cache_keeps_current_texts_of_recent_models(stores):
    store = stores[0]
    for model in "abcd":
        store.save_vectors("shop", model, {"退款": model.encode(), "发票": b"x"})
    store.replace("shop", [REFUND], ["退款"])
    store.forget_old_models("shop")
    cached = [store.vectors("shop", model, ["退款", "发票"]) for model in "abcd"]
    assert cached == [{}, {"退款": b"b"}, {"退款": b"c"}, {"退款": b"d"}]
    store.delete("shop")
    with store.database.reading() as connection:
        assert connection.execute(sa.select(embeddings)).all() == []


def test_an_acknowledged_write_survives_kill(tmp_path):
    url, log = f"sqlite:///{tmp_path}/faq.db", tmp_path / "log"
    with serving_process(log, env={"JINYI_DATABASE_URL": url}) as (process, client):
        table = "问题,答案\n怎么退款,在订单页申请\n如何申请退款,在订单页申请\n"
        client.put("/faqs/秘密", files={"file": ("机密.csv", table)}).raise_for_status()
        client.put("/faqs/秘密/entries/invoice", json=INVOICE._asdict()).raise_for_status()
        process.kill()
    store = Store(url)
    assert [entry[1:] for entry in store.entries("秘密")] == [REFUND[1:], INVOICE[1:]]
    store.database.close()
    assert log.read_text().isascii(), "the log holds a user's text"


def test_a_database_that_is_down_is_a_503_until_it_is_back(postgres, postgres_url, matcher):
    control = postgres[1]
    with serving([matcher.model], database_url=postgres_url) as client:
        client.put("/faqs/shop", json={"entries": [REFUND._asdict()]}).raise_for_status()
        control("stop")
        try:
            reply = client.post("/faqs/shop/match", json={"query": "怎么退款"})
            assert client.post("/similarity", json={"text1": "你", "text2": "我"}).is_success
        finally:
            control("start")
        assert (reply.status_code, reply.json()["error"]["code"]) == (503, "database_unavailable")
        assert "connection refused" in reply.text
        assert client.post("/faqs/shop/match", json={"query": "怎么退款"}).is_success


def test_errors_never_show_the_password(postgres_url):
    for url, cause in [
        (postgres_url.replace(PASSWORD, "wrong-sesame"), "password authentication failed"),
        (postgres_url + "?sesame=1", "invalid connection option"),
        ("postgresql://jinyi:sesame", "not a valid URL"),
        ("mysql://jinyi:sesame@127.0.0.1/faq", "must start with"),
    ]:
        with pytest.raises(Exception, match=cause) as caught:
            Store(url).summaries()
        assert "sesame" not in caught.value.message
