"""The named-entity model of Shen and Xiao, *A Chinese Short Text Similarity Method Integrating
Sentence-Level and Phrase-Level Semantics*, section 5.1.

Shapes: B windows, S tokens, N tagged characters, H the encoder's width, W the lexicon's, K tags.
"""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel, Field
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from jinyi.bundle import TOKENIZER, Bundle, Manifest, TextSettings
from jinyi.errors import InputError
from jinyi.evaluation.tagged import Tagged
from jinyi.models.base import plan
from jinyi.models.entities import Decoder, Emissions
from jinyi.text.bio import Entity, tag_names
from jinyi.text.characters import CharacterEncoder, Window, windows
from jinyi.text.normalize import normalize
from jinyi_training.architectures import backbone
from jinyi_training.architectures.base import CONFIG, WEIGHTS, Network
from jinyi_training.architectures.crf import Crf
from jinyi_training.entities.data import normal_tags
from jinyi_training.graphs.bert import PackedBert
from jinyi_training.graphs.general import states
from jinyi_training.options import Schedule, TrainOptions, parse_settings

WORD_WIDTH = 200
_DEFAULT_WINDOW = 128
_COMMON_CHARACTERS = 500


class Settings(BaseModel):
    dropout: float = Field(0.1, ge=0, lt=1)
    new_rate: float = Field(10, gt=0, description="Learning-rate factor of the added layers")
    crf_rate: float = Field(100, gt=0, description="Learning-rate factor of the CRF")


class Config(BaseModel):
    encoder: dict[str, Any]
    window: int
    types: list[str]
    settings: Settings


class Ner(Network[Tagged]):
    task = "entities"

    def __init__(self, folder: Path, config: Config, bert: Any = None) -> None:
        super().__init__()
        self.folder, self.spec = folder, config
        self.tags = tag_names(config.types)
        self.encoder = CharacterEncoder(folder)
        self.bert = backbone.untrained(config.encoder) if bert is None else bert
        self.bert.pooler = None
        width = self.bert.config.hidden_size
        rate = 2e-4 if width <= 384 else 2e-5
        self.schedule = Schedule(epochs=3, learning_rate=rate, batch_size=32)

        self.project: nn.Linear | None = None
        if (lexicon := self.encoder.lexicon) is not None:
            # No bias, so that an unknown word stays zero.
            self.project = nn.Linear(lexicon.width, WORD_WIDTH, bias=False)
            nn.init.orthogonal_(self.project.weight)
        self.dropout = nn.Dropout(config.settings.dropout)
        self.output = nn.Linear(width + (WORD_WIDTH if self.project else 0), len(self.tags))
        self.crf = Crf(self.tags)

    @classmethod
    def create(
        cls, folder: Path, options: TrainOptions, start: Bundle | None, examples: Sequence[Tagged]
    ) -> Self:
        old: dict[str, Any] = {}
        if start is None:
            bert, _ = backbone.pretrained(str(options.backbone), folder)
        elif start.manifest.architecture in ("ner", "knowledge-bert"):
            stored = json.loads((start.path / CONFIG).read_bytes())
            old = stored if start.manifest.task == cls.task else {}
            shutil.copyfile(start.path / TOKENIZER, folder / TOKENIZER)
            bert = backbone.untrained(stored["encoder"])
        else:
            raise InputError(f"--from {start.name}: it has no pretrained encoder; give --backbone")
        # Two special tokens, and RoBERTa's two reserved positions.
        largest = bert.config.max_position_embeddings - 4
        if options.window and options.window > largest:
            raise InputError(f"--window can be at most {largest} with this backbone")
        types = sorted({entity.type for example in examples for entity in example.entities})
        config = Config(
            encoder=backbone.described(bert),
            window=options.window or min(old.get("window", _DEFAULT_WINDOW), largest),
            types=list(dict.fromkeys(old.get("types", []) + types)),
            settings=parse_settings(Settings, old.get("settings", {}) | options.settings),
        )
        backbone.store_knowledge(folder, options, start)
        (folder / CONFIG).write_text(config.model_dump_json(indent=1), encoding="utf-8")
        network = cls(folder, config, bert)
        network._require_readable(examples)
        if start:
            network._inherit(load_file(start.path / WEIGHTS), head=bool(old))
        return network

    @classmethod
    def load(cls, folder: Path) -> Self:
        config = Config.model_validate_json((folder / CONFIG).read_bytes())
        return cls(folder, config).load_weights(folder)

    def _require_readable(self, examples: Sequence[Tagged]) -> None:
        """Each character is one token, which a tokenizer of bytes or of English cannot give."""
        counts = Counter(filter(str.isalnum, normalize("".join(e.text for e in examples[:1000]))))
        common = "".join(character for character, _ in counts.most_common(_COMMON_CHARACTERS))
        feed = self.encoder.encode([Window(common, 0, len(common))])
        if (distinct := len(set(feed["ids"][feed["tagged"]]))) < len(common) / 2:
            raise InputError(
                f"this backbone reads your {len(common)} most common characters as {distinct} "
                "different tokens: --arch ner needs one that has a token for each character"
            )

    def _inherit(self, weights: dict[str, Tensor], head: bool) -> None:
        """New types and a first lexicon come last, so the old head fills a corner of the new."""
        for name, value in self.state_dict().items():
            old = weights.get(name) if head or name.startswith("bert.") else None
            # The projection of a lexicon of another width is of no use.
            if old is not None and (name != "project.weight" or old.shape == value.shape):
                value[tuple(map(slice, old.shape))] = old

    def rate_factor(self, parameter: str) -> float:
        settings = self.spec.settings
        factors = {"bert": 1.0, "crf": settings.crf_rate}
        return factors.get(parameter.partition(".")[0], settings.new_rate)

    def length(self, example: Tagged) -> int:
        return len(example.text)

    def windows(self, texts: Sequence[str]) -> list[Window]:
        return [part for text in texts for part in windows(normalize(text), self.spec.window)]

    def inputs(self, parts: Sequence[Window]) -> dict[str, Tensor]:
        feed = self.encoder.encode(parts)
        inputs = backbone.on_grid(feed, "ids", "types")
        inputs["cells"] = torch.from_numpy(feed["cells"][feed["tagged"]]).long()
        return inputs | ({"words": torch.from_numpy(feed["words"])} if self.project else {})

    def collate(self, examples: Sequence[Tagged]) -> dict[str, Tensor]:
        tags = [torch.tensor([self.tags.index(t) for t in normal_tags(e)]) for e in examples]
        return self.inputs(self.windows([example.text for example in examples])) | {
            "labels": pad_sequence(tags, batch_first=True),
            "lengths": torch.tensor([len(row) for row in tags]),
        }

    def forward(
        self,
        ids: Tensor,  # [B, S]
        types: Tensor,
        mask: Tensor,
        cells: Tensor,  # [N] where each tagged character is in the flattened [B, S]
        words: Tensor | None = None,  # [N, W] the vector of each character's word
        labels: Tensor | None = None,  # [texts, characters]
        lengths: Tensor | None = None,  # [texts]
    ) -> dict[str, Tensor]:
        fused = states(self.bert, ids, types, mask).flatten(0, 1).index_select(0, cells)  # [N, H]
        if self.project:
            fused = torch.cat([fused, self.project(words)], dim=1)  # [N, H + 200]
        logits = self.output(self.dropout(fused)).float()  # [N, K]
        if labels is None or lengths is None:
            return {"logits": logits}
        # As in serving, the CRF sees each text whole, however many windows it took.
        emissions = pad_sequence(list(logits.split(lengths.tolist())), batch_first=True)
        return {"loss": self.crf(emissions, labels, lengths).mean(), "logits": logits}

    @torch.no_grad()
    def emissions(self, parts: Sequence[Window]) -> list[Emissions]:
        self.eval()
        device = self.output.weight.device
        found: dict[int, Tensor] = {}
        for numbers in plan([len(part.text) + 2 for part in parts], budget=2048, streams=1):
            batch = [parts[number] for number in numbers]
            logits = self(**{k: v.to(device) for k, v in self.inputs(batch).items()})["logits"]
            found.update(zip(numbers, logits.cpu().split([p.tagged for p in batch]), strict=True))
        return [found[number].numpy() for number in range(len(parts))]

    def find(self, texts: Sequence[str]) -> list[list[Entity]]:
        decode = Decoder(self.tags, self.crf.transitions.detach().cpu().numpy())
        return decode(texts, self.emissions(self.windows(texts)))

    def write_graphs(self, folder: Path, samples: Sequence[Tagged]) -> Manifest:
        parts = self.windows([sample.text for sample in samples])
        feeds = [self.encoder.encode(parts[n : n + 16]) for n in range(0, len(parts), 16)]
        graphs = backbone.write_graphs(folder, self.bert, {"entities": (self._graph, feeds)})
        return Manifest(
            architecture="ner",
            task="entities",
            text=TextSettings(encoder="characters", window=self.spec.window),
            graphs=graphs["entities"],
            labels=self.tags,
        )

    def _graph(self, g: PackedBert) -> None:
        """`forward`, in ONNX. The runtime reads the CRF's weights from the second output."""
        fused = g.op("Gather", g.encode(), g.input("tagged", "int64", ["N"]))
        if self.project:
            words = g.input("words", "float32", ["N", self.project.in_features])
            fused = g.op("Concat", fused, g.float_dense("project", words), axis=1)
        g.output("emissions", g.float_dense("output", fused))
        g.output("transitions", g.cast(g.weight("crf.transitions"), "float32"))
