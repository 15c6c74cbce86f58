"""A loaded entity model. Its items are windows, so a long text is many small pieces of work.

The graph scores each character's tags. The scores of a text's windows are then joined and decoded
as one sequence, so a seam cannot cut an entity.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jinyi.bundle import Bundle
from jinyi.engine import Feed, Provider
from jinyi.errors import EngineError
from jinyi.models.base import Model, run_all
from jinyi.models.viterbi import viterbi
from jinyi.text.alignment import align
from jinyi.text.bio import Entity, allowed_steps, entities_in
from jinyi.text.characters import CharacterEncoder, Window, windows
from jinyi.text.normalize import checked, normalize

Emissions = NDArray[np.float32]
"""[characters, tags]"""


class WindowBatch(NamedTuple):
    feed: Feed
    tagged: list[int]


def tag_shares(emissions: Emissions) -> NDArray[np.float64]:
    """The softmax over each character's tags: a scale on which two graphs can be compared."""
    wide = emissions.astype(np.float64)
    shares: NDArray[np.float64] = np.exp(wide - np.logaddexp.reduce(wide, axis=1, keepdims=True))
    return shares


class Decoder:
    def __init__(self, tags: Sequence[str], transitions: NDArray[np.float32]) -> None:
        self._tags = tags
        self._transitions = np.where(allowed_steps(tags), transitions, -np.inf)

    def __call__(self, texts: Sequence[str], emissions: Sequence[Emissions]) -> list[list[Entity]]:
        """The entities of texts as they were sent, from the scores of their windows in order."""
        if not texts:
            return []
        lengths = [len(normalize(text)) for text in texts]
        best = viterbi(np.concatenate(emissions), lengths, self._transitions)
        tags = map(self._tags.__getitem__, best.tolist())
        return [
            _in_original(text, entities_in(islice(tags, length)))
            for text, length in zip(texts, lengths, strict=True)
        ]


def _in_original(text: str, entities: list[Entity]) -> list[Entity]:
    if not entities:
        return []
    normal, starts, ends = align(text)
    moved: list[Entity] = []
    for kind, first, last in entities:
        taken = moved[-1].end if moved else 0
        # One character may have become several (㍿), and it goes to the first entity among them.
        places = [n for n in range(first, last) if starts[n] >= taken and not normal[n].isspace()]
        if places:
            moved.append(Entity(kind, starts[places[0]], ends[places[-1]]))
    return moved


class EntityModel(Model[Window, WindowBatch, Emissions]):
    example = Window("你好", 0, 2)

    def __init__(self, bundle: Bundle, provider: Provider) -> None:
        super().__init__(bundle, provider)
        self._encoder = CharacterEncoder(bundle.path)
        _, transitions = self.engine.run(self._encoder.encode([self.example]))
        self.decode = Decoder(bundle.manifest.labels, transitions)

    def windows(self, normal: str) -> list[Window]:
        return windows(normal, self.bundle.manifest.text.window)

    def cost(self, item: Window, /) -> int:
        return len(item.text) + 2

    def encode(self, items: list[Window], /) -> WindowBatch:
        return WindowBatch(self._encoder.encode(items), [item.tagged for item in items])

    def run(self, batch: WindowBatch, /) -> list[Emissions]:
        emissions = self.engine.run(batch.feed, lone=len(batch.tagged) == 1)[0]
        if not np.isfinite(emissions).all():
            raise EngineError("inference failed: the model gave NaN or infinity")
        return np.split(emissions, np.cumsum(batch.tagged[:-1], dtype=np.int64))

    def find(
        self, texts: Sequence[str], progress: Callable[[int], None] | None = None
    ) -> list[list[Entity]]:
        """The entities of each text, without a scheduler. `progress` counts windows."""
        normal = (checked(text, f"texts[{n}]") for n, text in enumerate(texts))
        parts = [part for text in normal for part in self.windows(text)]
        return self.decode(texts, run_all(self, parts, progress))

    def probe(self, texts: Sequence[str]) -> list[float]:
        emissions = self.run(self.encode(self.windows(normalize(texts[0]))))
        return [float(share) for share in tag_shares(np.concatenate(emissions)).flat]
