"""The index, the decision and `jinyi faq`."""

import copy
import csv
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jinyi.faq import lexical
from jinyi.faq.entries import Entry
from jinyi.faq.index import Index, Indexed
from jinyi.faq.library import index_of
from jinyi.faq.matching import Retriever, Search, decide, match_all
from jinyi.models.base import run_all
from jinyi.models.pair import Scored
from jinyi.text.normalize import normalize

ENTRIES = [
    Entry("password", ["怎么修改登录密码"], "去设置"),
    Entry("refund", ["怎么申请退款"], "在订单页"),
    Entry("vip", ["VIP多少钱"], "十元"),
    Entry("emoji", ["🦖"], "恐龙"),
]


@pytest.fixture(params=["embedding", "lexical"])
def ask(request, matcher):
    model = copy.copy(matcher.model)
    if request.param == "lexical":
        model.embedder = None

    def ask(query, entries=ENTRIES):
        search = Search(index_of(entries, model.embedder), normalize(query))
        return match_all(Retriever(model), [search])[0]

    return ask


def test_one_phrasing_an_entry_is_enough(ask):
    outcome = ask("请问怎么修改登录的密码")
    assert (outcome.decision, outcome.matches[0].id) == ("answer", "password")


@pytest.mark.parametrize("query", ["你好", "今天天气真不错", "？？", "🦕"])
def test_what_the_faq_does_not_cover_gets_none(ask, query):
    assert ask(query).decision == "none"


def test_an_exact_phrasing_is_the_answer_unless_two_entries_have_it(ask):
    near = [Entry(str(n), ["vip多少钱" + "?" * n], "别的") for n in range(1, 9)]
    outcome = ask("ｖｉｐ多少錢", near + ENTRIES)
    assert (outcome.decision, outcome.matches[0]) == ("answer", ("vip", "VIP多少钱", "十元", 1))
    outcome = ask("vip多少钱", [*ENTRIES, Entry("other", ["vip多少钱"], "二十元")])
    assert outcome.decision == "clarify"
    assert [match.id for match in outcome.matches[:2]] == ["vip", "other"]


def test_the_pair_model_can_veto_an_answer(matcher):
    retriever = Retriever(matcher.model)
    search = Search(index_of(ENTRIES[:1], retriever.embedder), "怎么修改支付密码")
    [shortlist] = run_all(retriever, [search])
    certain = retriever.weights._replace(bias=20)
    assert decide(shortlist, [Scored(0.9, False)], certain).decision == "answer"
    assert decide(shortlist, [Scored(0.01, False)], certain).decision == "clarify"


def test_top_k_only_cuts_the_list(matcher):
    retriever = Retriever(matcher.model)
    entries = [Entry(str(n), [f"怎么申请退款{'呀' * n}"], str(n)) for n in range(1, 13)]
    index = index_of(entries, retriever.embedder)
    *shorter, longest = match_all(retriever, [Search(index, "如何退款", k) for k in (1, 5, 8, 30)])
    ids, _, _, scores = zip(*longest.matches, strict=True)
    assert list(scores) == sorted(scores, reverse=True)
    assert [len(outcome.matches) for outcome in (*shorter, longest)] == [1, 5, 8, 12]
    for decision, matches, _ in shorter:
        assert decision == longest.decision
        assert tuple(match.id for match in matches) == ids[: len(matches)]
        assert [match.score for match in matches] == pytest.approx(scores[: len(matches)], abs=1e-4)


@given(st.lists(st.text("退款a😀\U0010fffd", max_size=6), min_size=1, max_size=5))
def test_postings_agree_with_sets_of_grams(texts):
    sets = [{*text, *map(str.__add__, text, text[1:])} for text in texts]
    grams, _ = lexical.grams(texts[:1])
    expected = [len(sets[0] & other) / max(1, len(other)) ** 0.5 for other in sets]
    assert lexical.Postings(texts).overlap(grams, np.ones(len(grams))) == pytest.approx(expected)


def test_a_changed_index_shares_segments_and_equals_a_fresh_one(monkeypatch):
    monkeypatch.setattr("jinyi.faq.index._SEGMENT_PHRASINGS", 16)
    rng, vectors = random.Random(0), np.random.default_rng(0)

    def item(number):
        texts = ["".join(rng.choices("退款发票密码会员", k=4)) for _ in range(rng.randint(1, 3))]
        embeddings = lexical.unit(vectors.normal(size=(len(texts), 8)))
        return Indexed(number, Entry(str(number), texts, "答"), texts, embeddings)

    items = {number: item(number) for number in range(100)}
    index = Index().changed(items.values())
    for number in rng.choices(range(120), k=80):
        items.pop(number, None)
        added = {number: item(number)} if rng.random() < 0.7 else {}
        items |= added
        before, index = index, index.changed(added.values(), {str(number)})
        assert len(set(before.segments) - set(index.segments)) <= 2
    fresh = Index().changed(items[number] for number in sorted(items))
    for _, _, texts, embeddings in map(item, range(20)):
        assert index.nearest(texts[0], embeddings[0], 5) == fresh.nearest(
            texts[0], embeddings[0], 5
        )


def test_the_command_line_manages_an_faq(jinyi, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    table, export = tmp_path / "faq.csv", tmp_path / "out.jsonl"
    table.write_text("id,标准问,相似问,答案\nr,怎么退款,钱能退吗|如何退货,在订单页\n", "gbk")
    assert jinyi("faq", "load", "shop", table) == "shop: 1 entries, 3 phrasings\n"
    assert (tmp_path / "jinyi" / "faq.db").exists()
    jinyi("faq", "set", "shop", "hours", "-q", "几点开门", "-q", "营业时间", "-a", "九点")
    assert json.loads(jinyi("faq", "match", "shop", "几点开门"))["matches"][0]["id"] == "hours"
    jinyi("faq", "delete", "shop", "--entry", "r")
    assert jinyi("faq", "list") == "shop: 1 entries, 2 phrasings\n"
    jinyi("faq", "export", "shop", "-o", export)
    assert json.loads(export.read_text("utf-8"))["questions"] == ["几点开门", "营业时间"]
    assert jinyi("faq", "check", "shop", "--strict").count("\n") == 1
    jinyi("faq", "delete", "shop")
    with pytest.raises(SystemExit, match="neither a file nor a stored FAQ"):
        jinyi("faq", "check", "shop")


def test_check_reports_truncation_and_follows_jinyi_model(jinyi, tmp_path, monkeypatch):
    notes, table = [], tmp_path / "faq.csv"
    monkeypatch.setattr("jinyi.cli.options.note", notes.append)
    table.write_text(f"问题,答案\n{'退款' * 400},甲\n怎么退款,乙\n", "utf-8")
    jinyi("faq", "check", table)
    assert any(note.startswith("2 of 2 pairs had a text cut") for note in notes)
    monkeypatch.setenv("JINYI_MODEL", "absent-bundle")
    with pytest.raises(SystemExit, match="absent-bundle"):
        jinyi("faq", "check", table)


def test_check_lists_repeats_and_close_questions_with_different_answers(jinyi, tmp_path):
    table = tmp_path / "faq.csv"
    table.write_text(
        "id,问题,答案\na,怎么开发票,甲\na,怎麼開發票,甲\nb,几点开门,乙\nc,几点开门,丙\n"
        "d,怎么修改密码,丁\ne,怎样修改密码,戊\nf,如何申请退款,己\ng,怎么申请退款,己\n",
        "utf-8",
    )
    rows = csv.DictReader(jinyi("faq", "check", table).splitlines())
    found = [(row["kind"], *sorted([row["id1"], row["id2"]])) for row in rows]
    assert found == [("conflict", "b", "c"), ("close", "d", "e"), ("duplicate", "a", "a")]
    with pytest.raises(SystemExit, match="1"):
        jinyi("faq", "check", table, "--strict")
