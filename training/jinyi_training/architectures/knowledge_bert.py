"""The knowledge-enhanced BERT of Shen and Xiao, *A Chinese Short Text Similarity Method
Integrating Sentence-Level and Phrase-Level Semantics*, section 3.

Shapes: B pairs, S tokens, H the encoder's width, W the lexicon's width.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pydantic import BaseModel, Field
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from jinyi.bundle import TOKENIZER, Bundle, Manifest, TextSettings
from jinyi.errors import InputError
from jinyi.tables import Pair
from jinyi.text.encoding import TextPair
from jinyi.text.packing import OVERLAP_STATES
from jinyi.text.subword import SubwordEncoder
from jinyi_training.architectures import backbone
from jinyi_training.architectures.base import CONFIG, EXITS, WEIGHTS, PairNetwork
from jinyi_training.graphs.bert import PackedBert
from jinyi_training.graphs.general import states as encoder_states
from jinyi_training.options import Schedule, TrainOptions, parse_settings

FUSED_WIDTH = 200
_DEFAULT_WINDOW = 128
_RETRIEVAL_SHARE = 6
_RETRIEVAL_TEMPERATURE = 0.05


class Settings(BaseModel):
    head: Literal["interact", "linear"] = "interact"
    overlap: bool = Field(True, description="Tell each token whether the other text has it too")
    retrieval: float = Field(0.1, ge=0, description="Weight of the sentence-embedding loss")
    dropout: float = Field(0.1, ge=0, lt=1)
    new_rate: float = Field(5, gt=0, description="Learning-rate factor of the added layers")


class Config(BaseModel):
    encoder: dict[str, Any]
    window: int
    settings: Settings


class KnowledgeBert(PairNetwork):
    encoder: SubwordEncoder

    def __init__(self, folder: Path, config: Config, bert: Any = None) -> None:
        super().__init__()
        self.folder, self.spec = folder, config
        self.encoder = SubwordEncoder(folder, config.window)
        self.bert = backbone.untrained(config.encoder) if bert is None else bert
        width = self.bert.config.hidden_size
        rate = 1e-4 if width <= 384 else 2e-5
        self.schedule = Schedule(epochs=3, learning_rate=rate, batch_size=64)

        self.overlap: nn.Embedding | None = None
        if config.settings.overlap:
            self.overlap = nn.Embedding(
                OVERLAP_STATES, self.bert.get_input_embeddings().embedding_dim
            )
            nn.init.zeros_(self.overlap.weight)
        self.reduce = nn.Linear(width, FUSED_WIDTH)
        interact = config.settings.head == "interact"
        self.project: nn.Linear | None = None
        fused = FUSED_WIDTH
        if (lexicon := self.encoder.lexicon) is not None:
            # No bias, so that a sentence of unknown words stays zero.
            self.project = nn.Linear(lexicon.width, FUSED_WIDTH, bias=False)
            nn.init.orthogonal_(self.project.weight)
            fused *= 5 if interact else 3
        self.dropout = nn.Dropout(config.settings.dropout)
        self.hidden = nn.Linear(fused, width) if interact else None
        self.output = nn.Linear(width if interact else fused, 1)

    @classmethod
    def create(
        cls, folder: Path, options: TrainOptions, start: Bundle | None, examples: Sequence[Pair]
    ) -> Self:
        if start and start.manifest.architecture != "knowledge-bert":
            raise InputError(
                f"--from {start.name} is {start.manifest.architecture}, not knowledge-bert"
            )
        backbone.store_knowledge(folder, options, start)
        if start:
            old = Config.model_validate_json((start.path / CONFIG).read_bytes())
            for name in (TOKENIZER, EXITS):
                if (start.path / name).exists():
                    shutil.copyfile(start.path / name, folder / name)
            bert, classifier = backbone.untrained(old.encoder), None
            window, values = old.window, old.settings.model_dump()
        else:
            bert, classifier = backbone.pretrained(str(options.backbone), folder)
            window, values = _DEFAULT_WINDOW, {}
        # Two texts, up to four special tokens, and RoBERTa's two reserved positions.
        largest = (bert.config.max_position_embeddings - 6) // 2
        if options.window and options.window > largest:
            raise InputError(f"--window can be at most {largest} with this backbone")
        config = Config(
            encoder=backbone.described(bert),
            window=options.window or min(window, largest),
            settings=parse_settings(Settings, values | options.settings),
        )
        (folder / CONFIG).write_text(config.model_dump_json(indent=1), encoding="utf-8")
        network = cls(folder, config, bert)
        if start:
            # A changed head or lexicon keeps the weights that still fit.
            shapes = {name: value.shape for name, value in network.state_dict().items()}
            weights = load_file(start.path / WEIGHTS)
            kept = {name: w for name, w in weights.items() if shapes.get(name) == w.shape}
            network.load_state_dict(kept, strict=False)
        elif classifier is not None:
            network._inherit(bert.pooler.dense, classifier, examples)
        return network

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = Config.model_validate_json((folder / CONFIG).read_bytes())
        return cls(folder, config).load_weights(folder)

    @torch.no_grad()
    def _inherit(self, pooler: nn.Linear, classifier: nn.Linear, examples: Sequence[Pair]) -> None:
        """Start the head as the backbone's own classifier, so that nothing it learnt is lost."""
        if self.hidden is None or pooler.in_features < FUSED_WIDTH:
            return
        self.eval()
        sample = [(e.text1, e.text2) for e in examples[:: max(1, len(examples) // 2000)]]
        states = torch.cat(
            [self._states(x["ids"], x["types"], x["mask"])[:, 0] for _, x in self.batches(sample)]
        )
        mean = states.mean(0)
        axes = torch.linalg.svd(states - mean).Vh[:FUSED_WIDTH]  # [200, H]
        self.reduce.weight.copy_(axes)
        self.reduce.bias.copy_(-axes @ mean)
        self.hidden.weight.zero_()
        self.hidden.weight[:, :FUSED_WIDTH] = pooler.weight @ axes.T
        self.hidden.bias.copy_(pooler(mean))
        self.output.load_state_dict(classifier.state_dict())

    def rate_factor(self, parameter: str) -> float:
        return 1.0 if parameter.startswith("bert.") else self.spec.settings.new_rate

    def inputs(self, pairs: Sequence[TextPair]) -> dict[str, Tensor]:
        feed = self.encoder.encode(pairs).feed
        words = {
            name: torch.from_numpy(feed[name]) for name in ("words1", "words2") if name in feed
        }
        return backbone.on_grid(feed, "ids", "types", "overlap") | words

    def collate(self, examples: Sequence[Pair]) -> dict[str, Tensor]:
        return super().collate(examples) | self.retrieval_inputs(examples)

    def retrieval_inputs(self, examples: Sequence[Pair]) -> dict[str, Tensor]:
        """Some of the similar pairs' texts, each alone, for the sentence-embedding loss."""
        same = [e for e in examples if e.label > 0.5][: len(examples) // _RETRIEVAL_SHARE]
        if not self.spec.settings.retrieval or len(same) < 2:
            return {}
        feed = self.encoder.encode_single([e.text1 for e in same] + [e.text2 for e in same]).feed
        return {"alone": torch.stack(list(backbone.on_grid(feed, "ids", "types").values()))}

    def _states(self, ids: Tensor, types: Tensor, mask: Tensor, extra: Any = 0) -> Tensor:
        return encoder_states(self.bert, ids, types, mask, extra)  # [B, S, H]

    def embed(self, ids: Tensor, types: Tensor, mask: Tensor) -> Tensor:
        """[B, H], of unit length."""
        return functional.normalize((self._states(ids, types, mask) * mask[..., None]).sum(1))

    def forward(
        self,
        ids: Tensor,  # [B, S]
        types: Tensor,
        overlap: Tensor,
        mask: Tensor,
        words1: Tensor | None = None,  # [B, W] the mean word vector (3.1.2)
        words2: Tensor | None = None,
        alone: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> dict[str, Tensor]:
        states = self._states(ids, types, mask, self.overlap(overlap) if self.overlap else 0)
        parts = [self.reduce(states[:, 0])]  # 3.1.3: [CLS] to [B, 200]
        if self.project:
            a, b = self.project(words1), self.project(words2)
            # In the paper's linear head the two means never meet. 4.1.4's network lets them.
            parts += [a, b, (a - b).abs(), a * b] if self.hidden else [a, b]
        fused = self.dropout(torch.cat(parts, dim=1))  # [B, 600], or [B, 1000] with interaction
        logits = self.output(self.hidden(fused).tanh() if self.hidden else fused)[:, 0].float()
        if labels is None:
            return {"logits": logits}
        loss = functional.binary_cross_entropy_with_logits(logits, labels)  # 3.2
        if alone is not None:
            # Each text must find its paraphrase in the batch, which keeps the embedding useful.
            first, second = self.embed(*alone).float().chunk(2)
            similarity = first @ second.T / _RETRIEVAL_TEMPERATURE
            own = torch.arange(len(first), device=first.device)
            loss = loss + self.spec.settings.retrieval * functional.cross_entropy(similarity, own)
        return {"loss": loss, "logits": logits}

    def write_graphs(self, folder: Path, samples: Sequence[Pair]) -> Manifest:
        pairs = [(sample.text1, sample.text2) for sample in samples]
        feeds = [self.encoder.encode(pairs[n : n + 32]).feed for n in range(0, len(pairs), 32)]
        singles = [self.encoder.encode_single([a for a, _ in pairs[:64]]).feed]
        graphs = backbone.write_graphs(
            folder,
            self.bert,
            {"pair": (self.pair_graph, feeds), "embedding": (self._embedding_graph, singles)},
        )
        return Manifest(
            architecture="knowledge-bert",
            text=TextSettings(encoder="subword", window=self.spec.window),
            graphs=graphs["pair"],
            embedding_graphs=graphs["embedding"],
        )

    def pair_graph(self, g: PackedBert) -> None:
        """`forward`, in ONNX."""
        first = g.encode(overlap=self.overlap is not None, first_only=True)
        parts = [g.float_dense("reduce", first)]
        if self.project:
            a, b = (
                g.float_dense("project", g.input(name, "float32", ["B", self.project.in_features]))
                for name in ("words1", "words2")
            )
            parts += [a, b]
            if self.hidden:
                parts += [g.op("Abs", g.op("Sub", a, b)), g.op("Mul", a, b)]
        fused = g.op("Concat", *parts, axis=1)
        if self.hidden:
            fused = g.op("Tanh", g.float_dense("hidden", fused))
        g.output("logits", g.op("Reshape", g.float_dense("output", fused), g.integers(-1)))

    def _embedding_graph(self, g: PackedBert) -> None:
        g.output("sums", g.sum_by_sequence(g.encode()))
