"""A tiny entity model, trained, exported and served beside a pair model."""

import json
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from jinyi.bundle import Bundle
from jinyi.errors import BundleError, InputError
from jinyi.evaluation.tagged import read_tagged
from jinyi.lexicon import write_lexicon
from jinyi.models import load_model
from jinyi.models.base import run_all
from jinyi.text.characters import CharacterEncoder, Window
from jinyi_training.architectures.ner import Ner
from jinyi_training.entities.verify import verify_entities
from jinyi_training.options import TrainOptions
from jinyi_training.train import train
from support import metric, serving, wait_until

TYPES = {"发票": "DOC", "账单": "DOC", "会员积分": "PERK"}
FILLERS = ["请问", "怎么", "处理", "在哪里", "我想", "的", "吗", ",", "...", "°c", "😀", " "]
WINDOW = 16


def write_tagged(path, types, count=240):
    rng = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(count):
            words = [
                *rng.choices([*types, *FILLERS], k=rng.randint(0, 12)),
                rng.choice([*types, "吗"]),
            ]
            tags = [
                f"{'I' if n else 'B'}-{types[word]}" if word in types else "O"
                for word in words
                for n in range(len(word))
            ]
            print("".join(words), " ".join(tags), sep="\t", file=file)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ner")
    write_tagged(folder / "tags.tsv", TYPES)
    vectors = np.random.default_rng(0).normal(size=(3, 8)) / 3
    write_lexicon(folder / "lexicon", [(["发票", "请问", "处理"], vectors)], "random")
    return folder


@pytest.fixture(scope="module")
def model(folder, tiny_backbone):
    options = TrainOptions(
        [folder / "tags.tsv"],
        folder / "tagger",
        architecture="ner",
        backbone=str(tiny_backbone),
        lexicon=folder / "lexicon",
        window=WINDOW,
        schedule={"epochs": 8, "learning_rate": 3e-3, "batch_size": 16, "eval_steps": 200},
    )
    assert train(options).after["f1"] > 0.95
    return load_model(folder / "tagger", "cpu")


@pytest.fixture(scope="module")
def both(matcher, model):
    with serving([matcher.model, model], max_pairs=2000) as client:
        yield client


def found(client, *texts):
    response = client.post("/entities", json={"texts": texts})
    assert response.status_code == 200, response.text
    return response.json()["results"]


def test_each_route_chooses_among_the_models_that_fit_it(both, model):
    reply = both.post(
        "/entities", json={"texts": ["请问发票在哪里", "怎么处理"], "model": "tagger"}
    )
    invoice = {"text": "发票", "type": "DOC", "start": 2, "end": 4}
    assert reply.json() == {"results": [[invoice], []], "model": model.bundle.id}
    assert both.post("/entities", json={"texts": ["发票"], "model": "default"}).status_code == 404
    pair = {"text1": "发票", "text2": "账单"}
    assert both.post("/similarity", json=pair).json()["model"].startswith("default@")
    assert both.post("/similarity", json=pair | {"model": "tagger"}).status_code == 404
    assert found(both) == []


@pytest.mark.parametrize("before", ["……", "℃", "😀😀", "請問", " \n\ufeff\u200b", "👩\u200d💻，"])
@pytest.mark.parametrize("word", ["發票", "发\u200b票"])
def test_offsets_are_into_the_text_as_sent(both, before, word):
    entity = {"text": word, "type": "DOC", "start": len(before), "end": len(before + word)}
    assert found(both, f"{before}{word}\u200b在哪裡") == [[entity]]


def test_a_long_text_is_read_whole_and_no_seam_cuts_an_entity(both, model):
    text = "请问会员积分…" * 1428
    assert any(
        part.text[part.start] in "员积分" for part in model.windows(text.replace("…", "..."))
    )
    expected = [
        {"text": "会员积分", "type": "PERK", "start": start, "end": start + 4}
        for start in range(2, len(text), 7)
    ]
    assert found(both, text) == [expected]


def test_results_do_not_depend_on_the_batch(both, model, folder):
    texts = [example.text for example in read_tagged(folder / "tags.tsv")[:30]]
    assert found(both, *texts) == [found(both, text)[0] for text in texts]
    parts = [part for text in texts for part in model.windows(text)]
    for part, together in zip(parts, run_all(model, parts), strict=True):
        np.testing.assert_allclose(together, run_all(model, [part])[0], atol=1e-4)


@pytest.mark.gpu
def test_cuda_tags_as_the_cpu_does(model, on_cuda):
    texts = ["请问发票怎么处理", "好", "我想会员积分的账单" * 9]
    windows = [window for text in texts for window in model.windows(text)]
    cpu, cuda = on_cuda(model.bundle.path, windows)
    assert all(found := model.decode(texts, cpu)[::2])
    assert model.decode(texts, cuda)[::2] == found


def test_a_character_gets_the_vector_of_its_word(model):
    encoder = CharacterEncoder(model.bundle.path)
    feed = encoder.encode([Window("请问发票", 1, 3), Window("的 处理", 0, 4)])
    expected, _ = encoder.lexicon.lookup(["请问", "发票", "的", " ", "处理", "处理"])
    np.testing.assert_array_equal(feed["words"], expected)
    assert feed["tagged"].tolist() == [2, 3, 7, 8, 9, 10]


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({}, 422, "texts"),
        ({"texts": "发票"}, 422, "texts"),
        ({"texts": ["发票", 1]}, 422, "texts[1]"),
        ({"texts": ["发票", " \u200b"]}, 422, "texts[1]"),
        ({"texts": ["发" * 10_001]}, 422, "texts[0]"),
        ({"texts": [], "threshold": 1}, 422, "threshold"),
        ({"texts": ["发" * 10_000] * 3}, 413, "texts"),
    ],
)
def test_bad_input_is_refused_by_name(both, body, status, field):
    response = both.post("/entities", json=body)
    assert (response.status_code, response.json()["error"]["field"]) == (status, field)


def test_a_long_text_fills_the_queue_in_proportion_and_runs_in_small_batches(model, monkeypatch):
    release, run, sizes = threading.Event(), model.run, []

    def held(batch):
        sizes.append(batch.feed["mask"].size)
        release.wait(30)
        return run(batch)

    monkeypatch.setattr(model, "run", held)
    monkeypatch.setattr(model, "streams", 1)
    text = "请问发票" * 1000
    with serving([model], bulk_queue=400) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(found, client, text)
        wait_until(lambda: metric(client, "jinyi_queue_depth", lane="bulk") > 250)
        second = client.post("/entities", json={"texts": [text]})
        release.set()
        assert (second.status_code, len(first.result()[0])) == (429, 1000)
    assert max(sizes) <= model.budget


def test_evaluate_reports_each_type_without_torch(model, folder):
    script = "import sys; sys.modules['torch'] = None; from jinyi.cli import main; main()"
    command = [sys.executable, "-c", script, "evaluate", "tags.tsv", "--model", "tagger"]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    header, *rows = (line.split() for line in output.splitlines())
    assert header == ["entities", "precision", "recall", "f1"]
    assert [row[0] for row in rows] == ["tags.tsv", "DOC", "PERK"]
    assert int(rows[0][1]) == int(rows[1][1]) + int(rows[2][1])
    assert all(float(row[4]) > 95 for row in rows)


def test_evaluate_refuses_options_for_pairs(jinyi, model, folder):
    with pytest.raises(SystemExit, match="finds entities"):
        jinyi("evaluate", folder / "tags.tsv", "--model", model.bundle.path, "--threshold", 0)


def test_export_refuses_graphs_that_disagree_with_pytorch(model):
    network = Ner.load(model.bundle.path)
    network.output.bias.data[1] += 20
    # Only the CPU graph runs here, and it stands in for the other.
    graphs = model.bundle.manifest.graphs.model_copy(update={"cuda": "entities.cpu.onnx"})
    manifest = model.bundle.manifest.model_copy(update={"graphs": graphs})
    with pytest.raises(BundleError, match="from PyTorch"):
        verify_entities(network, Bundle(model.bundle.path, manifest, "x", "y"), ["请问发票"])


def test_start_up_checks_the_tags_scores(model, monkeypatch):
    run = model.run
    monkeypatch.setattr(model, "run", lambda batch: [-scores for scores in run(batch)])
    with pytest.raises(BundleError, match="start-up check"):
        model.verified()


def created(tmp_path, start, examples, **options):
    (tmp_path / "new").mkdir()
    return Ner.create(tmp_path / "new", TrainOptions([], tmp_path, **options), start, examples)


def test_further_training_keeps_the_old_types_and_adds_new_ones(model, tmp_path):
    examples = read_tagged(write_tagged(tmp_path / "more.tsv", {"地址": "ADDR"}, 20))
    network = created(tmp_path, model.bundle, examples)
    assert network.tags == [*model.bundle.manifest.labels, "B-ADDR", "I-ADDR"]
    assert network.find(["请问发票在哪里"]) == [[("DOC", 2, 4)]]


def test_a_pair_bundle_gives_its_encoder_and_lexicon(matcher, folder, tmp_path):
    start = matcher.model.bundle
    network = created(tmp_path, start, read_tagged(folder / "tags.tsv"))
    name = "bert.encoder.layer.0.output.dense.weight"
    stored = torch.from_numpy(load_file(start.path / "weights.safetensors")[name])
    assert torch.equal(network.state_dict()[name], stored.float())
    assert network.project.in_features == matcher.model.encoder.lexicon.width


def test_a_backbone_that_cannot_tell_the_characters_apart_is_refused(tiny_backbone, tmp_path):
    (tmp_path / "tags.tsv").write_text("张三去北京\tB-PER I-PER O O O\n", encoding="utf-8")
    with pytest.raises(InputError, match="5 most common characters as 1 different"):
        created(tmp_path, None, read_tagged(tmp_path / "tags.tsv"), backbone=str(tiny_backbone))


def test_a_model_without_a_lexicon_exports_too(jinyi, tiny_backbone, folder, tmp_path):
    flags = "--arch", "ner", "--backbone", tiny_backbone, "--epochs", 0.3
    jinyi("train", folder / "tags.tsv", "-o", tmp_path / "plain", *flags)
    config = json.loads((tmp_path / "plain" / "config.json").read_bytes())
    head = load_file(tmp_path / "plain" / "weights.safetensors")["output.weight"]
    assert head.shape == (5, config["encoder"]["hidden_size"])
    assert len(load_model(tmp_path / "plain", "cpu").find(["发票" * 100, "好"])) == 2
