"""MGIER, from Zhang and Chen, *Multi-Granularity and Internal-External Correlation Residual Model
for Chinese Sentence Semantic Matching*, section 3. docs/mgier.md says how we read it.

Shapes: B pairs of U distinct texts, N characters, M words, F the encoding's width.
"""

import shutil
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Literal, Self

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn import functional

from jinyi.bundle import Bundle, Graphs, Manifest, TextSettings
from jinyi.errors import InputError
from jinyi.tables import Pair
from jinyi.text import char_word
from jinyi.text.char_word import GRANULARITIES, UNKNOWN, CharWordEncoder
from jinyi.text.encoding import TextPair
from jinyi.text.segment import Segmenter, store_user_dict, stored_user_dict
from jinyi_training.architectures import mgier_losses
from jinyi_training.architectures.base import CONFIG, WEIGHTS, PairNetwork
from jinyi_training.architectures.mgier_layers import (
    Pooled,
    ResidualEncoder,
    align,
    fuse,
    pool,
    poolings,
)
from jinyi_training.graphs.mgier import MgierGraph
from jinyi_training.options import Schedule, TrainOptions, parse_settings
from jinyi_training.user_dict import read_user_dict
from jinyi_training.vectors.corpus import word2vec

_ARCHITECTURE = "mgier"
_GRAPH = "pair.onnx"
_DEFAULT_WINDOW = 64


class Structure(BaseModel):
    """The settings that a trained model cannot change."""

    model_config = ConfigDict(allow_inf_nan=False)

    residual: bool = Field(True, description="Table 6, case 1")
    internal: bool = Field(True, description="Table 6, case 2")
    external: bool = Field(True, description="Table 6, case 3")
    shared_encoder: bool = Field(True, description="One encoder for characters and words")
    embedding_width: int = Field(300, gt=0)
    lstm_width: int = Field(300, gt=0)
    dense_width: int = Field(600, gt=0)
    embedding_scale: float = Field(0.5, gt=0, description="Each vector's root mean square")
    word2vec: Literal["skip-gram", "cbow"] = "skip-gram"
    word2vec_epochs: int = Field(10, gt=0)
    min_count: int = Field(1, gt=0, description="Rarer characters and words are unknown")


class Settings(Structure):
    loss: Literal["cross-entropy", "modified", "equilibrium"] = "cross-entropy"
    margin: float = Field(0.7, gt=0.5, le=1, description="m in Eq. 14")
    lstm_dropout: float = Field(0.2, ge=0, lt=1)
    bilstm_dropout: float = Field(0.3, ge=0, lt=1)
    dense_dropout: float = Field(0.2, ge=0, lt=1)
    attention_scale: float = Field(1, gt=0, description="Factor on Eq. 2 and 4")
    train_embeddings: bool = False


class Config(BaseModel):
    window: int
    settings: Settings


class Mgier(PairNetwork):
    encoder: CharWordEncoder
    schedule = Schedule(epochs=10, learning_rate=1e-3, batch_size=128)

    def __init__(self, folder: Path, config: Config) -> None:
        super().__init__()
        s = config.settings
        self.folder, self.window, self.settings = folder, config.window, s
        self.encoder = CharWordEncoder(folder, config.window)
        self.shifts_scores = s.loss == "equilibrium"
        self.characters, self.words = (  # 3.1
            nn.Embedding(len(known) + 1, s.embedding_width, UNKNOWN).requires_grad_(
                s.train_embeddings
            )
            for known in (self.encoder.characters, self.encoder.words)
        )
        dropouts = s.lstm_dropout, s.bilstm_dropout
        encoders = [  # 3.2
            ResidualEncoder(s.embedding_width, s.lstm_width, s.residual, dropouts)
            for _ in range(1 if s.shared_encoder else 2)
        ]
        self.encoders = nn.ModuleList(encoders)
        self.poolings = poolings(s.internal, s.external)
        features = 2 * encoders[0].width * (4 + s.internal + s.external)
        self.dense1 = nn.Linear(features, s.dense_width)  # 3.5
        self.dense2 = nn.Linear(s.dense_width, s.dense_width)
        self.output = nn.Linear(s.dense_width, 1)
        self.dropout = nn.Dropout(s.dense_dropout)

    @classmethod
    def create(
        cls, folder: Path, options: TrainOptions, start: Bundle | None, examples: Sequence[Pair]
    ) -> Self:
        config = _configure(options, start)
        (folder / CONFIG).write_text(config.model_dump_json(indent=1), encoding="utf-8")
        inherited = stored_user_dict(start.path) if start else []
        store_user_dict(folder, inherited + read_user_dict(options.user_dict))
        if start:
            for name in GRANULARITIES:
                shutil.copyfile(*(char_word.vocabulary_path(f, name) for f in (start.path, folder)))
            return cls(folder, config).load_weights(start.path)
        tables = _learn_embeddings(folder, config, examples, options.seed)
        network = cls(folder, config)
        for embedding, table in zip((network.characters, network.words), tables, strict=True):
            embedding.weight.data[UNKNOWN + 1 :] = table
        return network

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(folder, _stored_config(folder)).load_weights(folder)

    def length(self, example: Pair) -> int:
        # Both texts are padded to the longer.
        return min(max(len(example.text1), len(example.text2)), self.window)

    def inputs(self, pairs: Sequence[TextPair]) -> dict[str, Tensor]:
        feed = self.encoder.encode(pairs).feed
        return {name: torch.from_numpy(array) for name, array in feed.items()}

    def forward(
        self,
        characters: Tensor,  # [U, N]
        characters_lengths: Tensor,  # [U]
        words: Tensor,  # [U, M]
        words_lengths: Tensor,  # [U]
        first: Tensor,  # [B] the row of sentence P
        second: Tensor,  # [B] the row of sentence H
        labels: Tensor | None = None,
    ) -> dict[str, Tensor]:
        s = self.settings
        c = self.encoders[0](self.characters, characters, characters_lengths)  # Eq. 1: [U, N, F]
        w = self.encoders[-1](self.words, words, words_lengths)  # [U, M, F]
        own = {"e_c": c, "e_w": w}
        if s.internal:
            own["in_c"], own["in_w"] = align(c, w, s.attention_scale)  # Eq. 2 and 3
        pooled: dict[str, Pooled] = {}
        for name, states in own.items():
            each = pool(states)
            pooled |= {f"P_{name}": each.rows(first), f"H_{name}": each.rows(second)}
        if s.external:
            for name, states in ("out_c", c), ("out_w", w):
                p, h = align(states.rows(first), states.rows(second), s.attention_scale)  # Eq. 4, 5
                pooled |= {f"P_{name}": pool(p), f"H_{name}": pool(h)}
        hidden = fuse(pooled, self.poolings)  # Eq. 6 to 12: [B, 12F]
        for dense in self.dense1, self.dense2:  # 3.5
            hidden = self.dropout(dense(hidden).relu())
        logits = self.output(hidden)[:, 0].float()
        if labels is None:
            return {"logits": logits}
        return {"loss": self._loss(logits, labels), "logits": logits}

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.settings.loss == "modified":
            return mgier_losses.modified(logits, labels, self.settings.margin)
        if self.settings.loss == "equilibrium":
            return mgier_losses.equilibrium(logits, labels)
        return functional.binary_cross_entropy_with_logits(logits, labels)

    def write_graphs(self, folder: Path, samples: Sequence[Pair]) -> Manifest:
        s = self.settings
        graph = MgierGraph(folder / WEIGHTS)
        graph.build(len(self.encoders), s.residual, s.attention_scale, self.poolings)
        graph.save(folder / _GRAPH)
        return Manifest(
            architecture=_ARCHITECTURE,
            text=TextSettings(encoder="char-word", window=self.window),
            graphs=Graphs(cpu=_GRAPH, cuda=_GRAPH),
        )


def _stored_config(folder: Path) -> Config:
    return Config.model_validate_json((folder / CONFIG).read_bytes())


def _configure(options: TrainOptions, start: Bundle | None) -> Config:
    for flag, value in ("--backbone", options.backbone), ("--lexicon", options.lexicon):
        if value:
            raise InputError(f"mgier learns its own vectors from the training files: drop {flag}")
    if start is None:
        settings = parse_settings(Settings, {**options.settings})
        return Config(window=options.window or _DEFAULT_WINDOW, settings=settings)
    if (found := start.manifest.architecture) != _ARCHITECTURE:
        raise InputError(f"--from {start.name} is a {found} bundle; mgier continues only its own")
    old = _stored_config(start.path)
    settings = parse_settings(Settings, old.settings.model_dump() | options.settings)
    for name in Structure.model_fields:
        if getattr(settings, name) != (fixed := getattr(old.settings, name)):
            raise InputError(f"--set {name}: {start.name} has {fixed}, and --from cannot change it")
    return Config(window=options.window or old.window, settings=settings)


def _learn_embeddings(
    folder: Path, config: Config, examples: Sequence[Pair], seed: int
) -> list[Tensor]:
    """3.1: Word2Vec on the distinct training texts. Stores the vocabularies in `folder`."""
    s, segmenter = config.settings, Segmenter.of(folder)
    texts = dict.fromkeys(text for pair in examples for text in (pair.text1, pair.text2))
    corpora = zip(*(char_word.split(text, segmenter, config.window) for text in texts), strict=True)
    tables = []
    for name, corpus in zip(GRANULARITIES, corpora, strict=True):
        if max(Counter(chain.from_iterable(corpus)).values()) < s.min_count:
            raise InputError(f"--set min_count: no {name} occur {s.min_count} times")
        tokens, vectors = word2vec(
            corpus, s.embedding_width, s.min_count, s.word2vec_epochs, seed, s.word2vec != "cbow"
        )
        char_word.store_vocabulary(folder, name, tokens)
        # Raw vectors share one direction and rare ones are tiny, so an LSTM tells few apart.
        unit = functional.normalize(torch.from_numpy(vectors - vectors.mean(axis=0)))
        tables.append(unit * s.embedding_scale * s.embedding_width**0.5)
    return tables
