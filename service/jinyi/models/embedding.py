"""Sentence embeddings of unit length, for retrieval: the mean of the encoder's last layer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jinyi.engine import Engine
from jinyi.text.encoding import Encoded
from jinyi.text.subword import SubwordEncoder


@dataclass(eq=False)
class Embedder:
    name: str
    engine: Engine
    encoder: SubwordEncoder
    window: int
    budget: int
    streams: int
    example: str = "你好"

    def cost(self, item: str, /) -> int:
        return min(len(item), self.window) + 2

    def encode(self, items: list[str], /) -> Encoded:
        return self.encoder.encode_single(items)

    def run(self, batch: Encoded, /) -> list[NDArray[np.float32]]:
        sums = self.engine.run(batch.feed)[0]
        return list(sums / np.linalg.norm(sums, axis=1, keepdims=True))
