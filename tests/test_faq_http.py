"""The FAQ routes, against a real server."""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from pydantic import ValidationError

from jinyi.errors import EngineError
from jinyi.faq.entries import Entry
from jinyi.faq.library import Library
from jinyi.faq.store import Store
from jinyi.settings import Settings
from support import metric, serving, wait_until

ENTRIES = [
    {"id": "password", "questions": ["怎么改密码", "密码如何修改"], "answer": "去设置"},
    {"id": "refund", "questions": ["怎么申请退款"], "answer": "=在订单页,点退款"},
    {"id": "invoice", "questions": ["怎么开发票", "能开发票吗"], "answer": "联系客服"},
]
ROUTES = [
    ("GET", "/faqs"),
    *((method, "/faqs/shop") for method in ("GET", "PUT", "DELETE")),
    *((method, "/faqs/shop/entries/refund") for method in ("PUT", "DELETE")),
    ("POST", "/faqs/shop/match"),
]


@pytest.fixture
def shop(client):
    reply = client.put("/faqs/shop", json={"entries": ENTRIES})
    assert reply.json() == {"name": "shop", "entries": 3, "phrasings": 5}
    yield client
    client.delete("/faqs/shop")


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/faq.db"


def ask(client, query, name="shop", **options):
    return client.post(f"/faqs/{name}/match", json={"query": query, **options})


def test_each_decision_is_given_and_counted(shop, matcher):
    def counts():
        labels = ("answer", "clarify", "none")
        return [metric(shop, "jinyi_faq_decisions_total", decision=label) for label in labels]

    before = counts()
    reply = ask(shop, "请问怎么修改密码").json()
    assert (reply["decision"], reply["model"]) == ("answer", matcher.name)
    assert reply["matches"][0]["answer"] == "去设置"
    scores = [match["score"] for match in reply["matches"]]
    assert scores == sorted(scores, reverse=True)
    greeting = ask(shop, "你好呀", top_k=2).json()
    assert (greeting["decision"], len(greeting["matches"])) == ("none", 2)
    shop.put("/faqs/shop/entries/other", json={"questions": ["怎么申请退款"], "answer": "打电话"})
    assert ask(shop, "请问怎么申请退款").json()["decision"] == "clarify"
    assert counts() == [count + 1 for count in before]


def test_a_long_query_is_reported_as_truncated(shop):
    assert ask(shop, "退款" * 4000).json()["truncated"]
    assert not ask(shop, "退款").json()["truncated"]


def test_entries_change_while_serving(shop):
    new = {"questions": ["几点开门"], "answer": "九点"}
    assert shop.put("/faqs/shop/entries/店/时间", json=new).json()["entries"] == 4
    best = {"id": "店/时间", "question": "几点开门", "answer": "九点", "score": 1}
    assert ask(shop, "幾點開門").json()["matches"][0] == best
    assert shop.delete("/faqs/shop/entries/店/时间").status_code == 204
    assert "九点" not in ask(shop, "几点开门").text
    assert shop.delete("/faqs/shop/entries/店/时间").status_code == 404
    assert {"name": "shop", "entries": 3, "phrasings": 5} in shop.get("/faqs").json()["faqs"]
    assert shop.delete("/faqs/shop").status_code == 204
    assert ask(shop, "几点开门").status_code == 404
    assert shop.put("/faqs/shop/entries/a", json=new).status_code == 404


def test_an_empty_faq_matches_nothing(shop):
    assert shop.put("/faqs/shop", json={"entries": []}).json()["entries"] == 0
    reply = ask(shop, "怎么改密码").json()
    assert (reply["decision"], reply["matches"]) == ("none", [])


@pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx", "json", "jsonl"])
def test_an_export_loads_back(shop, kind):
    file = shop.get("/faqs/shop", params={"format": kind}).content
    shop.delete("/faqs/shop")
    shop.put("/faqs/shop", files={"file": (f"faq.{kind}", file)}).raise_for_status()
    assert shop.get("/faqs/shop").json() == {"entries": ENTRIES}


def test_made_up_ids_are_distinct_and_outlast_a_change_of_order(shop):
    def ids(*questions):
        entries = [{"questions": [text], "answer": "答"} for text in questions]
        shop.put("/faqs/shop", json={"entries": entries})
        return [entry["id"] for entry in shop.get("/faqs/shop").json()["entries"]]

    assert ids("退款", "发票") == ids("发票", "退款")[::-1]
    assert len(set(ids("退款", "退款", "退款"))) == 3


@pytest.mark.parametrize(
    ("upload", "status", "cause"),
    [
        ({"json": {"entries": [ENTRIES[0], ENTRIES[0]]}}, 422, "entries[1].id"),
        ({"json": {"entries": [{"questions": [], "answer": "答"}]}}, 422, "entries[0].questions"),
        ({"json": {"entries": [{"questions": ["问", " "], "answer": "答"}]}}, 422, "questions[1]"),
        ({"json": {"entries": [{"questions": ["问"]}]}}, 422, "entries[0].answer is required"),
        ({"json": {"entries": [ENTRIES[0] | {"id": "a\0"}]}}, 422, "entries[0].id"),
        ({"json": {"entries": [ENTRIES[0] | {"questions": ["问"] * 200_001}]}}, 413, "200,000"),
        ({"json": []}, 422, "JSON object"),
        ({"content": b'{"entries": []}'}, 422, "Content-Type"),
        ({"files": {"table": ("a.csv", "问,答")}}, 422, "`file`"),
        ({"files": {"file": ("a.csv", "")}}, 422, "upload.csv"),
        ({"files": {"file": ("a.csv", "问题,答案\n退款,可以\n,不行")}}, 422, "line 3"),
        ({"files": {"file": ("a.gz", gzip.compress(b"a,b\n" * 5_000_000, 1))}}, 413, "unpacks"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
    ],
)
def test_a_bad_upload_names_the_cause_and_leaves_the_old_faq(shop, upload, status, cause):
    reply = shop.put("/faqs/shop", **upload)
    assert reply.status_code == status
    assert cause in reply.json()["error"]["message"]
    assert shop.get("/faqs/shop").json() == {"entries": ENTRIES}


def test_an_engine_failure_leaves_the_old_faq(shop, matcher, monkeypatch):
    def fail(_):
        raise EngineError("inference failed")

    with monkeypatch.context() as patch:
        patch.setattr(matcher.model.embedder, "run", fail)
        new = {"entries": [{"questions": ["新问题"], "answer": "答"}]}
        assert shop.put("/faqs/shop", json=new).status_code == 503
    assert shop.get("/faqs/shop").json() == {"entries": ENTRIES}
    assert shop.get("/ready").is_success


def test_odd_names_work_or_are_refused(client):
    name = quote('售后 "a"; b%#?\\', safe="")
    client.put(f"/faqs/{name}", json={"entries": ENTRIES}).raise_for_status()
    export = client.get(f"/faqs/{name}?format=csv")
    assert export.headers["content-disposition"].endswith(f"''{name}.csv")
    assert client.delete(f"/faqs/{name}").status_code == 204
    for bad in ("a%00b", "a%0Ab", "%20", "长" * 201):
        for method in ("GET", "PUT", "DELETE"):
            reply = client.request(method, f"/faqs/{bad}", json={"entries": []})
            assert (reply.status_code, reply.json()["error"]["field"]) == (422, "name")


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://example.com"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "example.com"}],
)
def test_another_sites_page_is_refused(shop, headers):
    for method, path in ROUTES:
        assert shop.request(method, path, headers=headers, json={}).status_code == 403


def test_beyond_loopback_the_routes_need_a_key_or_a_declared_port(matcher):
    # The test server listens on loopback whatever the setting says.
    with serving([matcher.model], host="0.0.0.0") as client:
        for method, path in ROUTES:
            reply = client.request(method, path, json={})
            assert (reply.status_code, "JINYI_API_KEY" in reply.text) == (403, True)
    with serving([matcher.model], host="0.0.0.0", local_port=True) as client:
        assert client.get("/faqs").is_success
    with serving([matcher.model], host="0.0.0.0", api_key="key") as client:
        assert client.get("/faqs").status_code == 401
        assert client.get("/faqs", headers={"Authorization": "Bearer key"}).is_success


def test_an_unusable_data_folder_stops_only_the_faq_routes(matcher, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    with serving([matcher.model]) as client:
        assert client.post("/similarity", json={"text1": "你", "text2": "我"}).is_success
        reply = client.get("/faqs")
        assert (reply.status_code, "JINYI_DATABASE_URL" in reply.text) == (503, True)


def test_a_wrong_url_is_refused_without_showing_it():
    with pytest.raises(ValidationError, match="postgresql://") as caught:
        Settings(database_url="mysql://jinyi:sesame@127.0.0.1/faq")
    assert "sesame" not in str(caught.value)


def test_a_large_upload_leaves_room_for_others(matcher, url, monkeypatch):
    model, submitted = matcher.model, []
    entries = [{"questions": [f"问题{number}"], "answer": "答"} for number in range(240)]
    with serving([model], database_url=url, bulk_queue=640) as client:
        client.put("/faqs/shop", json={"entries": ENTRIES})
        started, release = threading.Event(), threading.Event()
        save = Store.save_vectors

        def gated(*arguments):
            started.set()
            release.wait(30)
            save(*arguments)

        def watched(items, encode=model.embedder.encode):
            submitted.append(metric(client, "jinyi_queue_depth") + len(items))
            return encode(items)

        monkeypatch.setattr(Store, "save_vectors", gated)
        monkeypatch.setattr(model.embedder, "encode", watched)
        with ThreadPoolExecutor() as pool:
            upload = pool.submit(client.put, "/faqs/shop", json={"entries": entries})
            assert started.wait(30)
            assert ask(client, "怎么改密码").json()["matches"][0]["id"] == "password"
            release.set()
            assert upload.result().json()["entries"] == 240
        assert 0 < max(submitted) <= 80
        assert ask(client, "问题7").json()["matches"][0]["score"] == 1


def test_a_replica_loads_at_start_and_uses_the_old_faq_while_a_new_one_loads(
    matcher, url, monkeypatch
):
    other = Store(url)
    other.replace("shop", [Entry("old", ["怎么退款"], "旧")], [])
    loaded, release = [], threading.Event()

    def gated(library, name, load=Library.index):
        if loaded:
            release.wait(30)
        loaded.append(load(library, name))
        return loaded[-1]

    monkeypatch.setattr(Library, "index", gated)
    monkeypatch.setattr("jinyi.http.faq_service._PATIENCE_SECONDS", 0.05)
    with serving([matcher.model], database_url=url) as client:
        wait_until(lambda: loaded)
        other.replace("shop", [Entry("new", ["怎么退款"], "新")], [])
        assert ask(client, "怎么退款").json()["matches"][0]["id"] == "old"
        release.set()
        wait_until(lambda: ask(client, "怎么退款").json()["matches"][0]["id"] == "new")
    other.database.close()


def test_too_many_matches_are_refused_quickly(matcher, url, monkeypatch):
    started, release = threading.Event(), threading.Event()

    def gated(batch, run=matcher.model.run):
        started.set()
        release.wait(30)
        return run(batch)

    with serving([matcher.model], database_url=url, chat_queue=10) as client:
        client.put("/faqs/shop", json={"entries": ENTRIES})
        monkeypatch.setattr(matcher.model, "run", gated)
        with ThreadPoolExecutor() as pool:
            first = pool.submit(ask, client, "退款")
            assert started.wait(30)
            refused = ask(client, "退款")
            release.set()
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert first.result().is_success
        assert ask(client, "退款").is_success
