"""Exits for a verified bundle. The model stays as it is, and they learn from its scores."""

import logging
import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from jinyi.bundle import Bundle, Manifest
from jinyi.cli.options import progress_bar
from jinyi.engine import Engine
from jinyi.errors import BundleError
from jinyi.evaluation.labelled import texts_of
from jinyi.models.base import plan
from jinyi.models.pair import PairModel
from jinyi.tables import Pair
from jinyi.text.encoding import TextPair
from jinyi_training.architectures import backbone
from jinyi_training.architectures.base import EXITS, PairNetwork
from jinyi_training.architectures.knowledge_bert import KnowledgeBert
from jinyi_training.exits.graph import ExitingBert, TappedBert
from jinyi_training.exits.probe import Probe, loss
from jinyi_training.exits.rule import FEWEST_PAIRS, Floats, Guesses, choose_rule
from jinyi_training.similarity.enrich import contrasts, general_pairs

log = logging.getLogger(__name__)

# Tokens times layers times the width squared: about four minutes of one core.
_MOST_WORK = 3e12
_BATCH_TOKENS = 1536
# With fewer batches than this many steps, recent ones are learnt from again.
_STEPS = 4000
_MOST_REPEATS = 6
_REMEMBERED_BYTES = 2**30
_RATE = 2e-3
_ENOUGH_HELD_OUT = 1000
_MOST_HELD_OUT = 4000
_MADE = 2000
_CHECKED_BATCHES = 5
# In an encoder this wide, an exit would take as long as a layer.
_COST_WIDTH = 25


class _Batch(NamedTuple):
    feed: dict[str, Tensor]
    states: dict[str, Tensor]
    logits: Tensor


class _Teacher:
    """The int8 model, run whole."""

    def __init__(self, network: KnowledgeBert, model: PairModel, depths: Sequence[int]) -> None:
        self._model, self._names = model, [str(depth) for depth in depths]
        self.batch_bytes: int = 4 * _BATCH_TOKENS * network.bert.config.hidden_size * len(depths)
        graph = TappedBert(model.bundle.path, network.bert.config)
        network.pair_graph(graph)
        for depth in depths:
            graph.output(f"states.{depth}", graph.states[depth])
        graph.save(path := model.bundle.path / "tapped.onnx")
        self._engine = Engine(path, "cpu")
        path.unlink()

    def plan(self, pairs: Sequence[TextPair]) -> list[list[TextPair]]:
        batches = plan([self._model.cost(pair) for pair in pairs], _BATCH_TOKENS, streams=1)
        random.Random(0).shuffle(batches)
        return [[pairs[number] for number in numbers] for numbers in batches]

    def run(self, pairs: list[TextPair]) -> _Batch:
        feed = self._model.encode(pairs).encoded.feed
        logits, *states = map(torch.from_numpy, self._engine.run(feed))
        tensors = {name: torch.from_numpy(array) for name, array in feed.items()}
        return _Batch(tensors, dict(zip(self._names, states, strict=True)), logits)


def add_exits(
    network: PairNetwork, bundle: Bundle, samples: Sequence[Pair], dev: Sequence[Pair]
) -> Manifest:
    """Rewrite the CPU graph with the exits that pay, if any do."""
    if not (isinstance(network, KnowledgeBert) and backbone.packs(network.bert.config)):
        return bundle.manifest
    config, stored = network.bert.config, bundle.path / EXITS
    layers = config.num_hidden_layers
    # The last layer reads only the [CLS] rows, so leaving just before it would save little.
    depths = list(range(max(2, layers // 4), layers - 1))
    earlier = load_file(stored) if stored.exists() else {}
    stored.unlink(missing_ok=True)
    if not depths:
        return bundle.manifest
    samples, dev = _hold_out(samples, dev)
    if len(dev) <= FEWEST_PAIRS:
        log.info("No early exit: %d pairs are too few to choose one on", len(dev))
        return bundle.manifest

    model = PairModel(bundle, "cpu")
    teacher = _Teacher(network, model, depths)
    taught, held_out = _split(samples, dev)
    most_tokens = _MOST_WORK / (layers * config.hidden_size**2)
    taught = taught[: sum(total <= most_tokens for total in accumulate(map(model.cost, taught)))]
    torch.manual_seed(0)
    probes = nn.ModuleDict({str(depth): Probe(config.hidden_size) for depth in depths})
    probes.load_state_dict(earlier, strict=False)
    _teach(probes, teacher, taught, _RATE / 4 if earlier else _RATE)
    probes.half().float()

    batches = [teacher.plan(pairs) for pairs in held_out]
    kinds = [_guesses(probes, map(teacher.run, kind)) for kind in batches]
    if (rule := choose_rule(depths, layers, _COST_WIDTH / config.hidden_size, kinds)) is None:
        log.info("No early exit: the earlier layers settle too few scores")
        return bundle.manifest
    kept = nn.ModuleDict({str(depth): probes[str(depth)] for depth in rule.depths})
    stored.write_bytes(save(kept.half().state_dict()))
    graph = ExitingBert(bundle.path, config, rule)
    network.pair_graph(graph)
    graph.save(bundle.path / bundle.manifest.graphs.cpu)

    model = PairModel(bundle, "cpu")
    _verify(model, batches[0][:_CHECKED_BATCHES], rule.dev.logits(rule.limits))
    used = np.array([*rule.depths, layers])[rule.dev.exits(rule.limits)].mean()
    log.info("With early exits, a dev pair takes %.1f of the %d layers on CPU", used, layers)
    checks = [
        check.model_copy(update={"cpu": [round(value, 4) for value in model.probe(check.texts)]})
        for check in bundle.manifest.checks
    ]
    return bundle.manifest.model_copy(update={"checks": checks})


def _hold_out(samples: Sequence[Pair], dev: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Distinct pairs, none on both sides. A small dev is filled up, from at most half the rest."""
    rng = random.Random(0)
    known = {pair[:2]: pair for pair in samples}
    fresh = list({pair[:2]: pair for pair in dev if pair[:2] not in known}.values())
    rest = rng.sample(list(known.values()), len(known))
    moved = min(max(0, _ENOUGH_HELD_OUT - len(fresh)), len(rest) // 2)
    return rest[moved:], rest[:moved] + rng.sample(fresh, min(len(fresh), _MOST_HELD_OUT))


def _split(
    samples: Sequence[Pair], dev: Sequence[Pair]
) -> tuple[list[TextPair], list[list[TextPair]]]:
    """Pairs to learn from, and three kinds to choose on: dev, its small edits, and other topics.

    Probes are most often sure and wrong on the last two, which a dev split has few of.
    """
    general = general_pairs(_MADE, 0, topics=slice(0, None, 2))
    held_out = [texts_of(kind) for kind in (dev, contrasts(dev, _MADE, 0), general)]
    unseen = {text for pair in held_out[2] for text in pair}
    taught = [
        pair
        for pair in texts_of([*samples, *general_pairs(_MADE, 0, topics=slice(1, None, 2))])
        if unseen.isdisjoint(pair)
    ]
    random.Random(0).shuffle(taught)
    return taught, [kind for kind in held_out if len(kind) > FEWEST_PAIRS]


def _teach(
    probes: nn.ModuleDict, teacher: _Teacher, pairs: Sequence[TextPair], rate: float
) -> None:
    batches, rng = teacher.plan(pairs), random.Random(0)
    repeats = min(math.ceil(_STEPS / len(batches)), _MOST_REPEATS)
    optimizer = torch.optim.AdamW(probes.parameters(), rate, weight_decay=0.05, fused=True)
    steps = repeats * len(batches)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) * 20 / steps, 1 - step / steps)
    )
    remembered = _REMEMBERED_BYTES // teacher.batch_bytes if repeats > 1 else 0
    recent: deque[_Batch] = deque(maxlen=1 + remembered)
    with progress_bar("Fitting early exits", len(pairs)) as advance:
        for texts in batches:
            recent.append(teacher.run(texts))
            for turn, batch in enumerate([recent[-1], *rng.choices(recent, k=repeats - 1)]):
                optimizer.zero_grad()
                guess, risk = _guess(probes, batch)
                loss(guess, risk, batch.logits, new=turn == 0).backward()
                optimizer.step()
                rates.step()
            advance(len(texts))


def _guess(probes: nn.ModuleDict, batch: _Batch) -> Tensor:
    """[2, exits, pairs]"""
    return torch.stack([probe(batch.states[n], batch.feed) for n, probe in probes.items()], 1)


@torch.no_grad()
def _guesses(probes: nn.ModuleDict, batches: Iterator[_Batch]) -> Guesses:
    both, final = zip(*((_guess(probes, batch), batch.logits) for batch in batches), strict=True)
    early, risks = torch.cat(both, 2).numpy()
    return Guesses(early, risks, torch.cat(final).numpy())


def _verify(model: PairModel, batches: Sequence[list[TextPair]], expected: Floats) -> None:
    found = np.concatenate([model.logits(model.encode(batch)) for batch in batches])
    if not (gap := np.abs(found - expected[: len(found)]).max()) <= 0.01:
        raise BundleError(f"export failed: the early exits' logits are {gap:.3f} from PyTorch's")
