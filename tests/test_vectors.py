import gzip

import numpy as np
import pytest
from gensim.models import KeyedVectors

from jinyi.lexicon import Lexicon
from jinyi.text.segment import stored_user_dict
from jinyi_training.vectors import sentence_model, word2vec_file
from support import TOPICS

WORDS = ["退款", "发票", "#", "c#", "2024"]
VECTORS = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float16).astype(np.float32)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(word2vec_file, "_WORDS_A_CHUNK", 2)


@pytest.fixture
def imported(jinyi, tmp_path):
    def run(content, *flags, name="vectors.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        jinyi("vectors", "import", tmp_path / name, "-o", tmp_path / "lexicon", *flags)
        return Lexicon(tmp_path / "lexicon")

    return run


def c_binary(words, vectors, count=None):
    """As the C tool writes it, with a line feed after each vector."""
    rows = (
        w + b" " + v.astype("<f4").tobytes() + b"\n" for w, v in zip(words, vectors, strict=True)
    )
    return b"%d %d\n" % (count or len(words), vectors.shape[1]) + b"".join(rows)


@pytest.mark.parametrize(
    ("name", "header"),
    [("v.txt", True), ("v.txt", False), ("v.vec.gz", True), ("v.bin", True), ("v.bin.gz", True)],
)
def test_what_gensim_writes_is_read(name, header, imported, tmp_path):
    table = KeyedVectors(3)
    table.add_vectors(WORDS, VECTORS)
    table.save_word2vec_format(str(tmp_path / name), binary=".bin" in name, write_header=header)
    lexicon = imported((tmp_path / name).read_bytes(), name=name)
    assert len(lexicon) == len(WORDS)
    np.testing.assert_array_equal(lexicon.lookup(WORDS)[0], VECTORS)


def test_the_c_tools_binary_is_read_across_blocks(imported, monkeypatch):
    monkeypatch.setattr(word2vec_file, "_BLOCK", 5000)
    words = [f"词{n}" for n in range(999)]
    vectors = np.arange(3000).reshape(-1, 3) % 2000
    cut_in_a_character = "退".encode()[:2]
    content = c_binary([*map(str.encode, words), cut_in_a_character], vectors)
    lexicon = imported(content, "--binary", name="vectors.dat")
    np.testing.assert_array_equal(lexicon.lookup(words)[0], vectors[:-1])


def test_words_are_normalised_and_the_first_spelling_counts(imported):
    lexicon = imported(
        "\ufeff4 2\r\n發票 1 2 \r\n\u3000 0 0\r\n\r\n发票 3 4\r\nＶＩＰ\t5e0\t-6\r\n"
    )
    assert len(lexicon) == 2
    assert lexicon.lookup(["发票", "vip"])[0].tolist() == [[1, 2], [5, -6]]


def test_a_limit_reads_no_further(imported):
    lexicon = imported("9 2\n甲 1 2\n乙 3 4\n丙 5 6\n丁 broken\n", "--limit", 3)
    assert lexicon.rows("甲乙丙丁").tolist() == [0, 1, 2, -1]


GOOD = "甲 1 2\n乙 3 4\n丙 5 6\n"
TWO = [b"a", b"b"], np.ones((2, 3))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("v.txt", f"4 2\n{GOOD}丁 7\n", "line 5: expected 2 numbers after the word but found 1"),
        ("v.txt", f"{GOOD}丁\n", "line 4: expected 2 numbers after the word but found 0"),
        ("v.txt", f"3 5\n{GOOD}", "line 2: expected 5 numbers"),
        ("v.txt", f"{GOOD}\n丁 7 8,5\n", "line 5: '8,5' is not a number"),
        ("v.txt", f"{GOOD}丁 7 70000\n", "line 4: 70000 is not a number within fp16"),
        ("v.txt", f"{GOOD}丁 nan 1\n", "line 4: nan is not"),
        ("v.txt", f"4 2\n{GOOD}", "header says 4 words, but the file ends after 3"),
        ("v.txt", f"2 2\n{GOOD}", "line 4: more words than the 2"),
        ("v.txt", f"0 2\n{GOOD}", "line 2: more words than the 0"),
        ("v.txt", "甲\n乙\n", "line 1: expected a word and its numbers"),
        ("v.txt", "", "is empty"),
        ("v.txt.gz", gzip.compress(GOOD.encode(), mtime=0)[:-9], "damaged gzip"),
        ("v.dat", c_binary(*TWO), "--binary"),
        ("v.bin", c_binary(*TWO)[:-5], "word 2: expected a word and 3 binary numbers"),
        ("v.bin", c_binary(*TWO, count=3), "ends after 2"),
        ("v.bin", c_binary(*TWO, count=1), "word 2: more words"),
        ("v.bin", c_binary([b"a"], np.full((1, 3), np.inf)), "word 1: inf is not"),
        ("v.bin", GOOD, "starts with its word count"),
    ],
)
def test_a_bad_file_names_the_cause_and_changes_nothing(name, content, cause, imported, tmp_path):
    imported("旧 1 2\n")
    with pytest.raises(SystemExit, match=cause):
        imported(content, name=name)
    assert Lexicon(tmp_path / "lexicon").lookup(["旧"])[0].tolist() == [[1, 2]]
    assert not list(tmp_path.glob(".lexicon*"))


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_embedding_honours_the_models_pooling(pooling, jinyi, tiny_backbone, tmp_path, monkeypatch):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
    from transformers import AutoModel, AutoTokenizer

    modules = [Transformer(str(tiny_backbone)), Pooling(32, pooling)]
    SentenceTransformer(modules=modules).save(str(tmp_path / "model"), create_model_card=False)
    (words := tmp_path / "words.txt").write_text("發票 9 n\n" + "\n".join(TOPICS), encoding="utf-8")
    monkeypatch.setattr(sentence_model, "_WORDS_A_CHUNK", 5)
    jinyi("vectors", "embed", tmp_path / "model", words, "-o", tmp_path / "lexicon")

    tokens = AutoTokenizer.from_pretrained(tiny_backbone)(TOPICS, return_tensors="pt")
    states = AutoModel.from_pretrained(tiny_backbone)(**tokens).last_hidden_state.detach().numpy()
    expected = states[:, 0] if pooling == "cls" else states.mean(axis=1)
    lexicon = Lexicon(tmp_path / "lexicon")
    assert len(lexicon) == len(TOPICS)
    centred = expected - expected[:5].mean(axis=0)
    np.testing.assert_allclose(lexicon.lookup(TOPICS)[0], centred, rtol=2e-3, atol=1e-5)


def test_embedding_takes_the_words_of_pairs(jinyi, tiny_backbone, pairs_file, tmp_path):
    (user_dict := tmp_path / "dict.txt").write_text("处理退款 99999\n", encoding="utf-8")
    command = ["vectors", "embed", tiny_backbone, pairs_file, "-o", tmp_path / "lexicon"]
    jinyi(*command, "--user-dict", user_dict, "--width", 4)
    vectors, unknown = Lexicon(tmp_path / "lexicon").lookup([*TOPICS, "处理退款"])
    assert (vectors.shape[1], unknown) == (4, 0)
    assert stored_user_dict(tmp_path / "lexicon") == ["处理退款 99999"]
    with pytest.raises(SystemExit, match="--width can be at most"):
        jinyi(*command, "--width", 33)


def test_a_missing_model_is_named(jinyi, pairs_file, tmp_path):
    with pytest.raises(SystemExit, match="absent cannot be loaded"):
        jinyi("vectors", "embed", tmp_path / "absent", pairs_file, "-o", tmp_path / "lexicon")
    assert not (tmp_path / "lexicon").exists()


def test_a_corpus_gives_the_same_vectors_for_the_same_seed(jinyi, pairs_file, tmp_path):
    for name in "ab":
        jinyi("vectors", "corpus", pairs_file, "-o", tmp_path / name, "--width", 8)
    (first, unknown), (second, _) = (Lexicon(tmp_path / name).lookup(TOPICS) for name in "ab")
    assert (first.shape[1], unknown) == (8, 0)
    np.testing.assert_array_equal(first, second)
