"""The default bundle's fp16 graphs on a real GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jinyi import Matcher
from jinyi.models.base import run_all
from support import toy_pairs

pytestmark = pytest.mark.gpu

# From one character to most of the window, so that a batch has rows of very different lengths.
PAIRS = [(a, b) for a, b, _ in toy_pairs()] + [
    ("好", "行"),
    ("怎么改密码", "密码如何修改"),
    ("vip会员多少钱一个月", "信用卡如何还款"),
    ("我的快递到哪里了," * 12, "快递"),
    ("请问发票怎么开," * 14, "我想问账单的事," * 14),
]
TEXTS = sorted({text for pair in PAIRS for text in pair})
BATCH_TOLERANCE = 5e-3
# These only move or relabel data. Anything else on the CPU costs a copy each way.
LIGHT_NODES = {"Shape", "Reshape", "Squeeze", "Unsqueeze", "Identity"}


@pytest.fixture(scope="module")
def gpu():
    return Matcher.load(device="cuda")


def embeddings(matcher, texts):
    return np.array(run_all(matcher.model.embedder, texts))


def test_auto_chooses_the_gpu():
    model = Matcher.load().model
    assert model.provider == "cuda", model.why_not_cuda


def test_scores_agree_with_the_cpu(gpu, matcher):
    # The CPU's side has int8 and early exits, which are most of the difference.
    gaps = np.abs(gpu.score_pairs(PAIRS) - matcher.score_pairs(PAIRS))
    assert gaps.mean() < 0.02
    assert np.quantile(gaps, 0.95) < 0.1


def test_embeddings_agree_with_the_cpu(gpu, matcher):
    cosines = (embeddings(gpu, TEXTS) * embeddings(matcher, TEXTS)).sum(axis=1)
    assert cosines.min() > 0.98


def test_a_score_does_not_depend_on_its_batch(gpu):
    alone = [gpu.score(*pair) for pair in PAIRS]
    mixed = [result.score for result in gpu.model.run(gpu.model.encode(PAIRS))]
    assert mixed == pytest.approx(alone, abs=BATCH_TOLERANCE)
    assert gpu.score_pairs(PAIRS * 50) == pytest.approx(alone * 50, abs=BATCH_TOLERANCE)


def test_an_embedding_does_not_depend_on_its_batch(gpu):
    embedder = gpu.model.embedder
    alone = np.concatenate([embeddings(gpu, [text]) for text in TEXTS])
    mixed = np.array(embedder.run(embedder.encode(TEXTS)))
    assert np.abs(mixed - alone).max() < BATCH_TOLERANCE


def test_batches_of_different_shapes_can_run_at_once(gpu):
    expected = gpu.score_pairs(PAIRS)
    starts = range(0, len(PAIRS), 2)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda start: gpu.score_pairs(PAIRS[start:]), starts)
        for start, scores in zip(starts, found, strict=True):
            assert scores == pytest.approx(expected[start:], abs=BATCH_TOLERANCE)


@pytest.mark.parametrize("graph", ["pair", "embedding"])
def test_no_heavy_node_is_left_on_the_cpu(graph, node_places):
    model = Matcher.load(device="cuda").model
    runnable, items = (model, PAIRS) if graph == "pair" else (model.embedder, TEXTS)
    run_all(runnable, items)
    on_gpu, on_cpu = node_places(runnable.engine)
    assert "PackedMultiHeadAttention" in on_gpu
    assert on_cpu <= LIGHT_NODES
