import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from jinyi import Matcher
from jinyi.bundle import TOKENIZER, Bundle
from jinyi.errors import InputError
from jinyi.models import load_model
from jinyi.text.tokens import Tokens
from jinyi_training.architectures import backbone
from jinyi_training.architectures.knowledge_bert import KnowledgeBert
from jinyi_training.options import TrainOptions
from support import TOPICS, toy_pairs, toy_vocabulary

SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 48,
    # At the usual 0.02 a tiny model hardly reads its input, and any graph would agree with it.
    "initializer_range": 0.3,
}
BERT = {"intermediate_size": 32}
FAMILIES = {
    "albert": BERT | {"embedding_size": 8, "num_hidden_layers": 2},
    "bart": {"encoder_ffn_dim": 32, "decoder_layers": 1, "scale_embedding": True, "init_std": 0.3},
    "xlm-roberta": BERT | {"type_vocab_size": 1},
    "electra": BERT | {"embedding_size": 8},
    "bert": BERT | {"hidden_act": "relu"},
}
PAIRS = [("退款", "请问发票在哪里" * 2), ("你好", "行"), ("怎么处理密码", "密码如何办理")]


def make_backbone(folder, family, **settings):
    """A random model: with SentencePiece for XLM-RoBERTa, else with nothing but a vocab.txt."""
    folder.mkdir(exist_ok=True)
    tokens = toy_vocabulary()
    if family == "xlm-roberta":
        specials = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "<mask>")]
        tokens = specials + [(piece, -5.0) for piece in ["▁", *"</s>", *tokens[5:]]]
        transformers.XLMRobertaTokenizer(vocab=tokens).save_pretrained(folder)
    else:
        (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    values = {"vocab_size": len(tokens)} | SIZES | FAMILIES.get(family, {}) | settings
    if family == "bart":
        values |= {"decoder_attention_heads": 2, "decoder_ffn_dim": 32}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **values)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_other_encoders_train_export_and_continue(family, jinyi, pairs_file, tmp_path):
    source, output = make_backbone(tmp_path / family, family), tmp_path / "model"
    flags = ["--set", "overlap=false"] if family == "electra" else []
    if family == "albert":
        jinyi("vectors", "corpus", pairs_file, "-o", tmp_path / "lexicon", "--width", 8)
        flags = ["--lexicon", tmp_path / "lexicon"]
    jinyi("train", pairs_file, "-o", output, "--backbone", source, "--epochs", 1, *flags)

    model, network = Matcher.load(output, device="cpu").model, KnowledgeBert.load(output)
    together = model.logits(model.encode(PAIRS))
    alone = [model.logits(model.encode([pair]))[0] for pair in PAIRS]
    assert np.ptp(together) > 1e-3
    np.testing.assert_allclose(together, alone, atol=1e-5)
    np.testing.assert_allclose(together, network.predict(PAIRS), atol=1e-5)

    batch = model.embedder.encode([text for pair in PAIRS for text in pair])
    expected = network.embed(**backbone.on_grid(batch.feed, "ids", "types")).detach()
    np.testing.assert_allclose(model.embedder.run(batch), expected, atol=1e-5)

    # The weights are stored once, and the graphs say nothing of the machine that made them.
    assert [path.name for path in output.glob("*.safetensors")] == ["weights.safetensors"]
    assert not any("decoder" in name for name in load_file(output / "weights.safetensors"))
    graph = (output / "pair.onnx").read_bytes()
    assert network.bert.get_input_embeddings().weight.detach().numpy().tobytes() not in graph
    assert b".py" not in graph

    (folder := tmp_path / "continued").mkdir()
    options = TrainOptions([pairs_file], tmp_path / "next")
    continued = KnowledgeBert.create(folder, options, Bundle.open(output), toy_pairs())
    np.testing.assert_allclose(continued.predict(PAIRS), together, atol=1e-5)


@pytest.mark.parametrize("family", ["albert", "xlm-roberta"])
def test_other_encoders_tag_entities(family, jinyi, tmp_path):
    data, output = tmp_path / "tags.tsv", tmp_path / "tagger"
    rows = (f"请问{topic}{'吗' * n}\tO O B-X I-X{' O' * n}\n" for topic in TOPICS for n in range(5))
    data.write_text("".join(rows), encoding="utf-8")
    source = make_backbone(tmp_path / family, family)
    flags = "--arch", "ner", "--epochs", 20, "--learning-rate", 0.01, "--eval-steps", 100
    jinyi("train", data, "-o", output, "--backbone", source, *flags)

    model = load_model(output, "cpu")
    assert model.find(["请问退款吗", "请问发票"]) == [[("X", 2, 4)]] * 2
    ids = model.encode(model.windows("退款,")).feed["ids"]
    assert len(set(ids)) == 5


@pytest.mark.gpu
@pytest.mark.parametrize("family", FAMILIES)
def test_other_encoders_score_on_cuda_as_on_the_cpu(family, jinyi, pairs_file, on_cuda, tmp_path):
    source = make_backbone(tmp_path / family, family)
    jinyi("train", pairs_file, "-o", tmp_path / "model", "--backbone", source, "--epochs", 1)
    cpu, cuda = on_cuda(tmp_path / "model", PAIRS)
    np.testing.assert_allclose(cuda, cpu, atol=5e-3)


def test_bert_keeps_the_packed_graph(jinyi, pairs_file, tiny_backbone, tmp_path):
    output = tmp_path / "model"
    jinyi("train", pairs_file, "-o", output, "--backbone", tiny_backbone, "--epochs", 0.1)
    graph = output / Bundle.open(output).manifest.graphs.cuda
    assert b"PackedMultiHeadAttention" in graph.read_bytes()


@pytest.mark.parametrize("family", ["albert", "bart"])
def test_a_lone_vocab_txt_means_berts_tokenizer(family, tmp_path):
    backbone.pretrained(str(make_backbone(tmp_path / family, family)), tmp_path)
    ids, _ = Tokens(tmp_path / TOKENIZER, 16).ids("退款")
    assert [toy_vocabulary()[index] for index in ids] == ["退", "款"]


def test_a_typed_special_token_stays_text_with_sentencepiece(tmp_path):
    backbone.pretrained(str(make_backbone(tmp_path / "xlmr", "xlm-roberta")), tmp_path)
    pieces = json.loads((tmp_path / TOKENIZER).read_bytes())["model"]["vocab"]
    ids, _ = Tokens(tmp_path / TOKENIZER, 16).ids("好</s><s>行")
    assert [pieces[index][0] for index in ids] == list("▁好</s><s>行")


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("bert", {"is_decoder": True}, "left to right"),
        ("bert", {"position_embedding_type": "relative_key"}, "relative position"),
        ("bert", {"vocab_size": 20}, "its model 20"),
        ("convbert", BERT | {"embedding_size": 16}, "changes with padding"),
    ],
)
def test_an_unfit_model_is_refused_before_training(family, settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        backbone.pretrained(str(make_backbone(tmp_path / family, family, **settings)), tmp_path)


def test_a_model_without_its_tokenizer_is_refused(tmp_path):
    source = make_backbone(tmp_path / "albert", "albert")
    (source / "vocab.txt").unlink()
    with pytest.raises(InputError, match=r"vocab\.txt"):
        backbone.pretrained(str(source), tmp_path)


def test_a_models_own_code_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "y")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "custom.py").write_text("raise SystemExit('ran')")
    with pytest.raises(InputError, match="custom code"):
        backbone.pretrained(str(tmp_path), tmp_path)
