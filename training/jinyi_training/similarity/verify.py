"""Proof, before a bundle is kept, that its graphs score as PyTorch does."""

import logging
import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jinyi.bundle import Bundle, Calibration, Check
from jinyi.engine import Engine, Feed
from jinyi.errors import BundleError
from jinyi.models.pair import calibrated, ordered
from jinyi.text.encoding import TextPair
from jinyi_training.architectures.base import PairNetwork
from jinyi_training.graphs.checks import cuda_gap, engines, run_in_batches

log = logging.getLogger(__name__)

FP16_TOLERANCE = 5e-3
INT8_AGREEMENT = 0.99
# A score this near to 0.5 is a tie: rounding may tip it, and neither verdict is the wrong one.
_TIE = 0.01
_BATCH_SIZES = (1, 2, 7, 32, 64)
_INT8_PAIRS = 2000
_FP16_PAIRS = 256

# Stored in every bundle, so they are fixed and never come from a user's data.
_CHECKS = [
    ("怎么改密码", "密码如何修改"),
    ("今天天气怎么样", "信用卡如何还款"),
    ("我的订单什么时候能到", "订单可以取消吗"),
    ("vip会员多少钱一个月", "会员的月费是多少"),
]


def verify_pairs(network: PairNetwork, bundle: Bundle, pairs: Sequence[TextPair]) -> list[Check]:
    """Raise BundleError if either graph disagrees; otherwise return the start-up checks."""
    window = bundle.manifest.text.window
    extremes = [("好", "行"), ("问题" * window, "退款" * window), ("问题" * window, "好")]
    pairs = _CHECKS + extremes + random.Random(0).sample(pairs, min(len(pairs), _INT8_PAIRS))
    expected = calibrated(network.predict(pairs), Calibration())

    cpu_graph, cuda_graph = engines(bundle)
    cuda = _scores(network, cuda_graph, pairs[:_FP16_PAIRS])
    gap = cuda_gap(cuda, expected, FP16_TOLERANCE)
    cpu = _scores(network, cpu_graph, pairs)
    agreement = np.mean(((cpu >= 0.5) == (expected >= 0.5)) | (np.abs(cpu - expected) < _TIE))
    if not (agreement >= INT8_AGREEMENT and np.isfinite(cpu).all()):
        raise BundleError(
            f"export failed: the CPU graph gives PyTorch's verdict on {agreement:.1%} of "
            f"{len(pairs)} pairs, and {INT8_AGREEMENT:.0%} is needed. A model that scores many "
            "pairs near 0.5 fails this: give it more data or more epochs"
        )
    log.info("CUDA graph within %.1e; CPU graph agrees on %.2f%%", gap, 100 * agreement)
    return [
        Check(texts=list(pair), cpu=[round(cpu[n], 4)], cuda=[round(cuda[n], 4)])
        for n, pair in enumerate(_CHECKS)
    ]


def _scores(network: PairNetwork, engine: Engine, pairs: Sequence[TextPair]) -> NDArray[np.float64]:
    def encode(batch: Sequence[TextPair]) -> Feed:
        return network.encoder.encode(ordered(batch)).feed

    return calibrated(run_in_batches(engine, encode, pairs, _BATCH_SIZES), Calibration())
