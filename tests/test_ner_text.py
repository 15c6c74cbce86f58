"""Offsets, windows, decoding and tagged files: all that needs no trained model."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from jinyi.errors import TableError
from jinyi.evaluation.entities import measure_by_type, measure_entities
from jinyi.evaluation.tagged import Tagged, read_tagged
from jinyi.models.entities import Decoder
from jinyi.models.viterbi import viterbi
from jinyi.text.alignment import align
from jinyi.text.bio import Entity, allowed_steps, tag_names
from jinyi.text.characters import windows
from jinyi.text.normalize import normalize
from jinyi_training.architectures.crf import Crf
from jinyi_training.entities.data import normal_tags, pieces, read_splits
from jinyi_training.options import TrainOptions

TAGS = tag_names(["A", "B"])
LENGTHS = [3, 1, 4, 2, 4]
AWKWARD = (
    "…℃㍿ﬁßİǖeＡ¨ｶﾞㄱㅏ가ำ臺灣乾 \n\u3000\x00\x1c😀\u200b\u200d\ufe0f\u0301\u0323\u0345\u11a8\u3164"
)
texts = st.text(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=12)


@given(texts, texts)
@example(" \u200b…", "ǖ\u200b\u0323 ")
@example("ㄱㅏ\u11a8ｶﾞ", "\u3164ᾳ\u0301")
def test_a_character_is_traced_through_any_surroundings(before, after):
    text = f"{before}★{after}"
    normal, starts, ends = align(text)
    assert normal == normalize(text)
    assert len(starts) == len(ends) == len(normal)
    assert starts == sorted(starts)
    assert all(start < end <= len(text) for start, end in zip(starts, ends, strict=True))
    stars = [start for start, character in zip(starts, normal, strict=True) if character == "★"]
    assert stars == [place for place, character in enumerate(text) if character == "★"]


def test_each_character_maps_to_what_it_came_from():
    text = " …臺\u200b℃e\u0301葛\U000e0100😀\n"
    normal, starts, ends = align(text)
    assert normal == "...台°cé葛😀"
    sources = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    assert sources == [*"………臺℃℃", "e\u0301", "葛\U000e0100", "😀"]


@given(st.integers(1, 700), st.integers(1, 130))
def test_windows_tag_each_character_once_with_context(length, size):
    text = "".join(chr(0x4E00 + n) for n in range(length))
    parts = windows(text, size)
    assert "".join(part.text[part.start : part.end] for part in parts) == text
    assert all(len(part.text) <= size and part.text in text and part.tagged for part in parts)
    assert all(part.start == size // 8 for part in parts[1:])
    assert all(len(part.text) - part.end == size // 8 for part in parts[:-1])
    assert len(parts) <= math.ceil(length / size * 4 / 3)


def path_scores(emissions, transitions):
    """Every valid path's score, by enumeration."""
    scores = {}
    for path in itertools.product(range(len(TAGS)), repeat=len(emissions)):
        steps = itertools.pairwise(["O", *(TAGS[tag] for tag in path)])
        if all(b[0] != "I" or a in ("B" + b[1:], b) for a, b in steps):
            states = [0, *(tag + 1 for tag in path), 0]
            scores[path] = sum(emissions[n, tag] for n, tag in enumerate(path)) + sum(
                transitions[a, b] for a, b in itertools.pairwise(states)
            )
    return scores


@pytest.mark.parametrize("seed", range(5))
def test_the_crf_and_viterbi_agree_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    padded, transitions = rng.normal(size=(5, 4, 5)) * 2, rng.normal(size=(6, 6))
    emissions = [row[:length] for row, length in zip(padded, LENGTHS, strict=True)]
    scores = [path_scores(row, transitions) for row in emissions]

    masked = np.where(allowed_steps(TAGS), transitions, -np.inf)
    best = [tag for paths in scores for tag in max(paths, key=paths.get)]
    assert viterbi(np.concatenate(emissions), LENGTHS, masked).tolist() == best

    gold = [list(paths)[rng.integers(len(paths))] for paths in scores]
    crf = Crf(TAGS)
    crf.transitions.data = torch.tensor(transitions)
    tags = torch.tensor([[*path, 4, 4, 4][:4] for path in gold])
    expected = [
        np.logaddexp.reduce(list(paths.values())) - paths[path]
        for paths, path in zip(scores, gold, strict=True)
    ]
    assert crf(torch.tensor(padded), tags, torch.tensor(LENGTHS)).tolist() == pytest.approx(
        expected
    )


def decoded(text, *windows_of_tags):
    decode = Decoder(TAGS, np.zeros((6, 6), np.float32))
    scores = [np.eye(5)[[TAGS.index(tag) for tag in tags.split()]] for tags in windows_of_tags]
    return decode([text], scores)[0]


def test_an_entity_runs_across_a_seam():
    assert decoded("在北京市里", "O B-A I-A", "I-A O") == [Entity("A", 1, 4)]


def test_entities_never_overlap_or_end_in_white_space():
    assert decoded("㍿甲", "B-A I-A B-B I-B I-B") == [Entity("A", 0, 1), Entity("B", 1, 2)]
    assert decoded("在 北京 里", "O B-A I-A I-A I-A O") == [Entity("A", 2, 4)]


def test_training_tags_follow_the_normal_form():
    text = Tagged("…\u200b㍿臺北", [Entity("A", 1, 3), Entity("A", 3, 5)])
    assert " ".join(normal_tags(text)) == "O O O B-A I-A I-A I-A B-A I-A"


def test_a_long_training_text_is_cut_between_entities():
    entities = [Entity("A", start, start + 3) for start in range(0, 1500, 3)]
    cut = list(pieces(Tagged("北京市" * 500, entities)))
    assert max(len(piece.text) for piece in cut) < 500
    assert [p.text[e.start : e.end] for p in cut for e in p.entities] == ["北京市"] * 500


def test_an_entity_counts_only_with_its_text_type_and_bounds():
    expected = [[Entity("A", 0, 2), Entity("B", 3, 5)], [Entity("A", 1, 3)]]
    found = [[Entity("A", 0, 2), Entity("A", 3, 5)], [Entity("A", 0, 2), Entity("A", 2, 3)]]
    overall = {"entities": 3, "precision": 1 / 4, "recall": 1 / 3, "f1": 2 / 7}
    assert measure_entities(found, expected) == pytest.approx(overall)
    missed = {"entities": 1, "precision": math.nan, "recall": 0, "f1": 0}
    assert measure_by_type(found, expected)["B"] == pytest.approx(missed, nan_ok=True)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("北京\tB-LOC", "2 characters and 1 tags"),
        ("北京\tB-LOC E-LOC", "tag 2 is 'E-LOC'"),
        ("北京\tB-PER I-LOC", "no B-LOC begins"),
        ("北京\tI-LOC I-LOC", "tag 1 is I-LOC"),
        ("\u200b\tO", "the text is empty"),
        ("北京", "expected 2 columns"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(tmp_path, row, cause):
    path = tmp_path / "tags.tsv"
    path.write_text(f"text\ttags\n上海\tB-LOC I-LOC\n{row}\n", encoding="utf-8")
    with pytest.raises(TableError, match=f"line 3: .*{cause}"):
        read_tagged(path)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("", "no rows"), ("你好\tO O\n", "every tag is O"), ("京\tB-LOC\n" * 3, "give --dev")],
)
def test_a_file_that_teaches_nothing_is_refused(tmp_path, rows, cause):
    (tmp_path / "tags.tsv").write_text(rows, encoding="utf-8")
    with pytest.raises(TableError, match=cause):
        read_splits(TrainOptions([tmp_path / "tags.tsv"], tmp_path))


def test_a_repeated_text_is_held_out_whole(tmp_path):
    rows = "".join(f"{chr(0x4E00 + n)}市\tB-LOC I-LOC\n" for n in range(30))
    (tmp_path / "tags.tsv").write_text(rows * 2, encoding="utf-8")
    train, dev = read_splits(TrainOptions([tmp_path / "tags.tsv"], tmp_path))
    assert (len(train), len(dev)) == (54, 6)
    assert {e.text for e in train}.isdisjoint(e.text for e in dev)
