"""What every pair encoder offers, and the encoder that each bundle names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from numpy.typing import NDArray

from jinyi.bundle import TextSettings
from jinyi.errors import BundleError
from jinyi.text.segment import Segmenter

TextPair = tuple[str, str]

_ENCODERS = {
    "subword": "jinyi.text.subword:SubwordEncoder",
    "char-word": "jinyi.text.char_word:CharWordEncoder",
}


@dataclass
class Encoded:
    """A batch, ready for its graph."""

    feed: dict[str, NDArray[Any]]
    truncated: list[bool]
    unreadable: set[str]
    """The texts in which the model knows no letter, digit or Chinese character."""
    words: int = 0
    unknown_words: int = 0


class PairEncoder(Protocol):
    segmenter: Segmenter

    def encode(self, pairs: Sequence[TextPair]) -> Encoded:
        """Encode normalised, non-empty texts in the order given."""


def load_encoder(folder: Path, settings: TextSettings) -> PairEncoder:
    if settings.encoder not in _ENCODERS:
        raise BundleError(f"{folder} needs the text encoder {settings.encoder!r}: upgrade jinyi")
    encoder: PairEncoder = resolve_name(_ENCODERS[settings.encoder])(folder, settings.window)
    return encoder
