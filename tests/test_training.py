"""Train, export and serve, on a tiny random backbone."""

import random
import shutil

import numpy as np
import onnx
import pytest
import torch
from safetensors.numpy import load_file

from jinyi import BundleError, Matcher
from jinyi.bundle import Bundle
from jinyi.models import load_model
from jinyi.tables import Pair
from jinyi_training import loop
from jinyi_training.architectures.knowledge_bert import KnowledgeBert
from jinyi_training.graphs import bert
from jinyi_training.options import TrainOptions
from jinyi_training.similarity.data import read_splits
from jinyi_training.similarity.enrich import extra_pairs
from jinyi_training.similarity.faq_pairs import pairs_from_faq
from jinyi_training.similarity.task import SimilarityTask
from jinyi_training.train import train
from jinyi_training.vectors.corpus import lexicon_from_corpus
from support import FRAMES, TOPICS, serving, toy_pairs, write_pairs

SCHEDULE = {"epochs": 8, "learning_rate": 2e-3, "batch_size": 16}


@pytest.fixture(scope="module")
def options(pairs_file, tiny_backbone, tmp_path_factory):
    lexicon = tmp_path_factory.mktemp("words") / "lexicon"
    lexicon_from_corpus([row[0] for row in toy_pairs()], lexicon, ["我想问"], 8, 1, 1, 0)

    def options(output, **changes):
        values = {"backbone": str(tiny_backbone), "lexicon": lexicon, "schedule": SCHEDULE}
        return TrainOptions([pairs_file], output, **values | changes)

    return options


@pytest.fixture(scope="module")
def trained(options, tmp_path_factory):
    return train(options(tmp_path_factory.mktemp("models") / "tiny"))


def test_a_trained_bundle_has_learnt_and_is_served_beside_the_default(trained, matcher):
    assert trained.after["accuracy"] == 1
    assert [path.name for path in trained.bundle.path.parent.iterdir()] == ["tiny"]
    model = load_model(trained.bundle.path, "cpu")
    assert model.encoder.segmenter.words("我想问退款") == ["我想问", "退款"]
    body = {"query": "怎么处理退款", "candidates": ["退款如何办理", "发票如何办理"]}
    with serving([matcher.model, model]) as client:
        assert client.post("/similarity/batch", json=body).json()["model"] == matcher.name
        reply = client.post("/similarity/batch", json=body | {"model": "tiny"}).json()
    assert reply["model"] == trained.bundle.id
    assert [result["similar"] for result in reply["results"]] == [True, False]


def test_the_graphs_are_int8_for_cpu_and_packed_fp16_for_cuda(trained):
    def graph(name):
        return onnx.load(trained.bundle.path / name, load_external_data=False).graph

    cpu, cuda = graph("pair.cpu.onnx"), graph("pair.cuda.onnx")
    assert [node.op_type for node in cpu.node].count("MatMulIntegerToFloat") == 12
    assert [node.op_type for node in cuda.node].count("PackedMultiHeadAttention") == 2
    assert "grid" not in [value.name for value in cuda.input]
    files = {t.external_data[0].value for t in cuda.initializer if t.external_data}
    assert files == {"weights.safetensors"}


def test_int8_products_cannot_saturate_on_a_cpu_without_vnni(matcher):
    tensors = load_file(matcher.model.bundle.path / bert.INT8_WEIGHTS)
    weights = [value.astype(int) for name, value in tensors.items() if name.endswith(".int8")]
    assert len(weights) == 36
    assert max(np.abs(w[0::2] + w[1::2]).max() for w in weights) * 255 < 2**15


def test_the_embedding_graph_agrees_with_pytorch(matcher):
    from jinyi.models.base import run_all
    from jinyi_training.architectures.backbone import on_grid

    texts = ["怎么退款", "我的快递到哪里了呀"]
    network = KnowledgeBert.load(matcher.model.bundle.path)
    with torch.no_grad():
        expected = network.embed(
            **on_grid(network.encoder.encode_single(texts).feed, "ids", "types")
        )
    assert (np.array(run_all(matcher.model.embedder, texts)) * expected.numpy()).sum(
        1
    ).min() > 0.995


def test_the_papers_head_is_one_linear_layer_on_600_features(jinyi, options, pairs_file, tmp_path):
    given = options(tmp_path)
    flags = ["--set", "head=linear", "--set", "overlap=false", "--epochs", 1, "--contrast", 40]
    sources = ["--backbone", given.backbone, "--lexicon", given.lexicon]
    jinyi("train", pairs_file, "-o", tmp_path / "out", *sources, *flags)
    weights = load_file(tmp_path / "out" / "weights.safetensors")
    assert (weights["reduce.weight"].shape, weights["output.weight"].shape) == ((200, 32), (1, 600))
    assert not {"hidden.weight", "overlap.weight"} & weights.keys()


def test_training_further_starts_from_the_stored_weights(jinyi, trained, pairs_file, tmp_path):
    flags = ["--from", trained.bundle.path, "--epochs", 0.1, "--learning-rate", 0]
    rows = jinyi("train", pairs_file, "-o", tmp_path / "out", *flags).splitlines()
    assert [row.split()[:2] for row in rows[-3:-1]] == [["before", "100.00"], ["after", "100.00"]]
    files = Bundle.open(tmp_path / "out").manifest.files
    for name in ("weights.safetensors", "lexicon/vectors.f16", "user-dict.txt"):
        assert files[name] == trained.bundle.manifest.files[name]


def test_blending_moves_the_weights_back_towards_the_start(options, trained, tmp_path):
    further = {"backbone": None, "start": str(trained.bundle.path), "rehearse": False}
    further["schedule"] = SCHEDULE | {"epochs": 1}
    paths = [train(options(tmp_path / str(b), blend=b, **further)).bundle.path for b in (0, 0.25)]
    start, moved, blended = (
        load_file(path / "weights.safetensors")["reduce.weight"].astype(float)
        for path in (trained.bundle.path, *paths)
    )
    assert np.abs(moved - start).max() > 0.01
    np.testing.assert_allclose(blended, 0.25 * start + 0.75 * moved, atol=1e-3)


def test_an_interrupted_run_resumes_to_the_same_weights(options, trained, tmp_path, monkeypatch):
    evaluations = []
    dev_figure = SimilarityTask.dev_figure

    def interrupting(*arguments):
        evaluations.append(1)
        if len(evaluations) == 2:
            raise KeyboardInterrupt
        return dev_figure(*arguments)

    monkeypatch.setattr(SimilarityTask, "dev_figure", interrupting)
    monkeypatch.setattr(loop, "_STEPS_BETWEEN_CHECKPOINTS", 15)
    with pytest.raises(KeyboardInterrupt):
        train(options(tmp_path / "out"))
    saved = sorted(path.name for path in tmp_path.glob("out.run-*/checkpoints/checkpoint-*"))
    assert saved == ["checkpoint-11", "checkpoint-15"]
    resumed = train(options(tmp_path / "out")).bundle
    name = "weights.safetensors"
    assert resumed.manifest.files[name] == trained.bundle.manifest.files[name]


def test_training_stops_early_without_a_gain(options, tmp_path, monkeypatch):
    figures = [0.9, 0.5, 0.5, 1.0]
    monkeypatch.setattr(SimilarityTask, "dev_figure", lambda *_: figures.pop(0))
    train(options(tmp_path / "out", schedule=SCHEDULE | {"patience": 2}))
    assert figures == [1.0]


def test_export_again_keeps_the_scores(jinyi, trained, pairs_file, tmp_path):
    jinyi("export", pairs_file, "--model", trained.bundle.path, "-o", tmp_path / "again")
    pairs = [row[:2] for row in toy_pairs()]
    old, new = (Matcher.load(path, "cpu") for path in (trained.bundle.path, tmp_path / "again"))
    np.testing.assert_allclose(new.score_pairs(pairs), old.score_pairs(pairs), atol=0.05)


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_a_wrong_graph_fails_the_export_and_spares_the_old_bundle(
    jinyi, trained, pairs_file, tmp_path, monkeypatch, precision
):
    target = shutil.copytree(trained.bundle.path, tmp_path / "old")
    output = bert.PackedBert.output

    def negated(graph, name, value):
        hit = graph._int8 if precision == "int8" else graph._float == precision
        output(graph, name, graph.op("Neg", value) if hit else value)

    monkeypatch.setattr(bert.PackedBert, "output", negated)
    with pytest.raises(SystemExit, match="CPU graph" if precision == "int8" else "CUDA graph"):
        jinyi("export", pairs_file, "--model", target, "-o", target)
    assert Bundle.open(target).hash == trained.bundle.hash


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        ([(f"问{n}", "答", 1) for n in range(30)], [], "every label is 1"),
        ([("a", "b", 1), ("c", "d", 0), ("e", "f", "maybe")], [], "line 3.*maybe"),
        ([("a", "b", 1), ("c", "d", 0)], [], "too few"),
        ([("问题", "答案"), ("退款", "甲"), ("发票", "乙")], [], "add similar questions"),
        ([], [], "no rows|empty"),
        (toy_pairs(), ["--set", "heads=2"], "no such setting"),
        (toy_pairs(), ["--arch", "gpt"], "--arch must be one of"),
        (toy_pairs(), ["--window", 9999], "--window can be at most"),
    ],
)
def test_bad_input_stops_before_training(jinyi, tmp_path, rows, flags, cause):
    file = write_pairs(tmp_path / "bad.tsv", rows)
    with pytest.raises(SystemExit, match=cause):
        jinyi("train", file, "-o", tmp_path / "out", *flags)
    assert list(tmp_path.iterdir()) == [file]


def test_a_folder_of_other_files_is_refused_before_training(options, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(BundleError, match="choose a new or empty folder"):
        train(options(tmp_path))


def test_a_repeated_pair_is_never_on_both_sides_of_the_split(tmp_path):
    rows = toy_pairs() + [(b, a, label) for a, b, label in toy_pairs()]
    kept, dev = read_splits(TrainOptions([write_pairs(tmp_path / "a.tsv", rows)], tmp_path))
    assert len(kept) + len(dev) == len(rows)
    assert {frozenset(p[:2]) for p in kept}.isdisjoint(frozenset(p[:2]) for p in dev)


def test_fine_tuning_rehearses_general_pairs_with_the_starting_models_scores(matcher, tmp_path):
    own = [Pair(*row) for row in toy_pairs()]
    options = TrainOptions([], tmp_path, replay=30)
    made = extra_pairs(own, options, matcher.model.bundle)
    assert len(made) == 2 * len(own) + 30
    scores = matcher.score_pairs([pair[:2] for pair in made])
    np.testing.assert_allclose([pair.label for pair in made], scores, atol=0.05)
    assert extra_pairs(own, TrainOptions([], tmp_path, rehearse=False), matcher.model.bundle) == []


ENTRIES = [[frame.format(topic) for frame in FRAMES] for topic in TOPICS]


def test_pairs_from_an_faq_are_labelled_by_entry():
    entry = {text: number for number, texts in enumerate(ENTRIES) for text in texts}
    pairs = pairs_from_faq(ENTRIES, 6, random.Random(0))
    assert all(pair.label == (entry[pair.text1] == entry[pair.text2]) for pair in pairs)
    assert 0.45 < np.mean([pair.label for pair in pairs]) < 0.6


def test_an_faq_holds_out_whole_phrasings(tmp_path):
    rows = [
        ("问题", "答案"),
        *((text, f"答{n}") for n, texts in enumerate(ENTRIES) for text in texts),
    ]
    kept, dev = read_splits(TrainOptions([write_pairs(tmp_path / "faq.tsv", rows)], tmp_path))
    seen = {text for pair in kept for text in pair[:2]}
    assert dev
    assert not any(seen.issuperset(pair[:2]) for pair in dev)
