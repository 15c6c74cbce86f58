"""Proof, before an entity bundle is kept, that its graphs tag as PyTorch does."""

import logging
import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jinyi.bundle import Bundle, Check
from jinyi.engine import Engine
from jinyi.errors import BundleError
from jinyi.models.entities import tag_shares
from jinyi.text.characters import Window
from jinyi_training.architectures.ner import Ner
from jinyi_training.graphs.checks import cuda_gap, engines, run_in_batches

log = logging.getLogger(__name__)

# Wider than for pairs: this is the worst of thousands of characters, and no score is served.
FP16_TOLERANCE = 0.02
# A briefly trained model is unsure of many characters, and int8 tips nearly 1% of them.
INT8_AGREEMENT = 0.98
# Two tags whose shares are this close are tied, and rounding may pick either.
_TIE = 0.02
_BATCH_SIZES = (1, 2, 7, 16)
_INT8_TEXTS = 500
_FP16_WINDOWS = 64

# Stored in every bundle, so they are fixed and never come from a user's data.
_CHECKS = ["张伟在北京工作", "请联系中国银行"]


def verify_entities(network: Ner, bundle: Bundle, texts: Sequence[str]) -> list[Check]:
    """Raise BundleError if either graph disagrees; otherwise return the start-up checks."""
    extremes = ["好", "问" * network.spec.window]
    parts = network.windows(extremes + random.Random(0).sample(texts, min(len(texts), _INT8_TEXTS)))
    expected = tag_shares(np.concatenate(network.emissions(parts)))
    cpu, cuda = engines(bundle)

    gap = cuda_gap(_shares(network, cuda, parts[:_FP16_WINDOWS]), expected, FP16_TOLERANCE)
    found = _shares(network, cpu, parts)
    chosen = expected[np.arange(len(found)), found.argmax(axis=1)]
    agreement = np.mean(chosen > expected.max(axis=1) - _TIE)
    if not (agreement >= INT8_AGREEMENT and np.isfinite(found).all()):
        raise BundleError(
            f"export failed: the CPU graph favours PyTorch's tag on {agreement:.1%} of "
            f"{len(found)} characters, and {INT8_AGREEMENT:.0%} is needed"
        )
    log.info("CUDA graph within %.1e; CPU graph agrees on %.2f%%", gap, 100 * agreement)

    def probe(engine: Engine, text: str) -> list[float]:
        return [round(float(x), 4) for x in _shares(network, engine, network.windows([text])).flat]

    return [Check(texts=[text], cpu=probe(cpu, text), cuda=probe(cuda, text)) for text in _CHECKS]


def _shares(network: Ner, engine: Engine, parts: Sequence[Window]) -> NDArray[np.float64]:
    return tag_shares(run_in_batches(engine, network.encoder.encode, parts, _BATCH_SIZES))
