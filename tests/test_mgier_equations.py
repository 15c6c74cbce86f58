"""MGIER against the paper's equations, worked one pair and one position at a time in numpy."""

import math

import numpy as np
import pytest
import torch

from jinyi.engine import Engine
from jinyi.text.char_word import store_vocabulary
from jinyi_training.architectures import mgier_layers
from jinyi_training.architectures.mgier import Config, Mgier, Settings
from jinyi_training.architectures.mgier_losses import equilibrium, modified

PAIRS = [
    ("怎么退款", "请问如何办理退款的事"),
    ("好", "怎么退款"),
    ("请问鱻怎么办理", "如何退款"),
    ("退款的事", "好"),
]
WORDS = ["怎么", "退款", "请问", "如何", "的", "事", "好"]
SMALL = {"embedding_width": 4, "lstm_width": 3, "dense_width": 16}


def build(folder, **settings):
    store_vocabulary(folder, "characters", "".join(WORDS) + "办理")
    store_vocabulary(folder, "words", WORDS)
    torch.manual_seed(0)
    return Mgier(folder, Config(window=16, settings=Settings(**settings))).eval()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(weights, name, inputs):
    w, u, b1, b2 = (
        weights[f"{name}.{part}_l0"] for part in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    h = c = np.zeros(u.shape[1])
    outputs = []
    for x in inputs:
        i, f, g, o = np.split(w @ x + u @ h + b1 + b2, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.array(outputs)


def by_the_paper(network, pair):
    s = network.settings
    weights = {name: value.double().numpy() for name, value in network.state_dict().items()}

    def encode(table, tokens, name):  # 3.1 and Eq. 1
        known, zero = getattr(network.encoder, table), np.zeros(s.embedding_width)
        x = np.array([weights[f"{table}.weight"][known[t]] if t in known else zero for t in tokens])
        first = lstm(weights, f"{name}.lstm", x)
        joined = np.hstack([first, x]) if s.residual else first
        ahead = lstm(weights, f"{name}.ahead", joined)
        back = lstm(weights, f"{name}.back", joined[::-1])[::-1]
        return list(np.hstack([ahead, back, first] if s.residual else [ahead, back]))

    def attend(queries, keys, kept):  # Eq. 2 to 5
        shares = [[math.exp(s.attention_scale * q @ k) for k in keys] for q in queries if kept]
        return [sum(e / sum(row) * k for e, k in zip(row, keys, strict=True)) for row in shares]

    def pool(vectors):
        return np.hstack([np.mean(vectors, 0), np.max(vectors, 0)]) if vectors else []

    for_words = "encoders.0" if s.shared_encoder else "encoders.1"
    pc, hc = (encode("characters", text, "encoders.0") for text in pair)
    pw, hw = (encode("words", network.encoder.segmenter.words(text), for_words) for text in pair)
    p_in = attend(pc, pw, s.internal) + attend(pw, pc, s.internal)
    h_in = attend(hc, hw, s.internal) + attend(hw, hc, s.internal)
    c_out = attend(pc, hc, s.external) + attend(hc, pc, s.external)
    w_out = attend(pw, hw, s.external) + attend(hw, pw, s.external)
    in_p, in_h = pool(pc + pw + p_in), pool(hc + hw + h_in)  # Eq. 6
    out_w, out_c = pool(pw + hw + w_out), pool(pc + hc + c_out)  # Eq. 9
    inner = [abs(in_p - in_h), in_p * in_h, pool(p_in + h_in)]  # Eq. 7 and 8
    outer = [abs(out_w - out_c), out_w * out_c, pool(c_out + w_out)]  # Eq. 10 and 11
    x = np.hstack(inner + outer)  # Eq. 12
    for name in "dense1", "dense2":
        x = np.maximum(weights[f"{name}.weight"] @ x + weights[f"{name}.bias"], 0)
    return (weights["output.weight"] @ x + weights["output.bias"]).item()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"residual": False},
        {"internal": False},
        {"external": False},
        {"internal": False, "external": False},
        {"shared_encoder": False, "attention_scale": 3},
    ],
    ids=str,
)
def test_a_padded_batch_follows_the_equations_in_pytorch_and_onnx(tmp_path, monkeypatch, settings):
    monkeypatch.setattr(mgier_layers, "_CPU_GROUP", 2)
    network = build(tmp_path, **SMALL, **settings)
    # Large weights, so that a small slip shows in the logit.
    for name, parameter in network.named_parameters():
        if not name.startswith(("characters", "words")):
            torch.nn.init.normal_(parameter, std=0.7)
    network.save_weights(tmp_path)
    network.load_weights(tmp_path)
    expected = [by_the_paper(network, pair) for pair in PAIRS]
    assert np.ptp(expected) > 0.1

    assert network(**network.inputs(PAIRS))["logits"].tolist() == pytest.approx(expected, abs=1e-4)
    graph = Engine(tmp_path / network.write_graphs(tmp_path, []).graphs.cpu, "cpu")
    assert graph.run(network.encoder.encode(PAIRS).feed)[0] == pytest.approx(expected, abs=1e-4)


def test_the_default_sizes_are_the_papers(tmp_path):
    network = build(tmp_path)
    lstms = sum(4 * 300 * (inputs + 300 + 2) for inputs in (300, 600, 600))
    dense = 10_801 * 600 + 601 * 600 + 601
    trained = sum(p.numel() for p in network.parameters() if p.requires_grad)
    assert trained == lstms + dense == 9_729_001


def test_trained_embeddings_keep_the_unknown_vector_zero(tmp_path):
    network = build(tmp_path, **SMALL, train_embeddings=True)
    network(**network.inputs(PAIRS), labels=torch.ones(4))["loss"].backward()
    for table in network.characters, network.words:
        assert table.weight.grad[1:].any()
        assert not table.weight.grad[0].any()


@pytest.mark.parametrize(
    ("label", "score", "margin", "weight"),
    [
        (1, 0.8, 0.7, 0),
        (1, 0.6, 0.7, 1),
        (1, 0.1, 0.7, 1),
        (0, 0.2, 0.7, 0),
        (0, 0.4, 0.7, 1),
        (0, 0.9, 0.7, 1),
        (0.9, 0.8, 0.7, 0),
        (0.5, 0.9, 0.7, 1),
        (0.5, 0.1, 0.7, 1),
        (0.75, 0.9, 0.75, 0.5),
    ],
)
def test_the_modified_loss_skips_pairs_past_the_margin(label, score, margin, weight):
    entropy = -label * math.log(score) - (1 - label) * math.log(1 - score)
    loss = modified(torch.tensor([score]).logit(), torch.tensor([float(label)]), margin)
    assert loss.item() == pytest.approx(weight * entropy, abs=1e-6)


def test_the_equilibrium_loss_weights_the_classes_by_the_squared_error():
    factor = (0.2**2 + 0.4**2 + 0.25**2) / 6
    similar = math.log(0.8) + 0.25 * math.log(0.5)
    different = math.log(0.6) + 0.75 * math.log(0.5)
    loss = equilibrium(torch.tensor([0.8, 0.4, 0.5]).logit(), torch.tensor([1, 0, 0.25]))
    assert loss.item() == pytest.approx(-(factor * similar + (1 - factor) * different) / 3)


def test_the_loss_setting_chooses_the_loss(tmp_path):
    labels = torch.tensor([1.0, 0, 1, 0])
    for name, loss in [
        ("cross-entropy", torch.nn.functional.binary_cross_entropy_with_logits),
        ("modified", lambda *both: modified(*both, 0.7)),
        ("equilibrium", equilibrium),
    ]:
        network = build(tmp_path, **SMALL, loss=name)
        torch.nn.init.constant_(network.output.bias, 2)
        output = network(**network.inputs(PAIRS), labels=labels)
        assert output["loss"] == loss(output["logits"], labels)
        assert network.shifts_scores == (name == "equilibrium")
