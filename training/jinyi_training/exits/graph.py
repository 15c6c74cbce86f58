"""The int8 graph with exits. After each, the batch is packed again without the pairs that left."""

from pathlib import Path
from typing import Any, NamedTuple

from jinyi.text.packing import OVERLAP_STATES
from jinyi_training.architectures.base import EXITS
from jinyi_training.exits.rule import BAND, Rule
from jinyi_training.graphs.bert import PackedBert


class _Exit(NamedTuple):
    guess: str  # [B]
    weight: str  # [B] from 0 to 1
    staying: str  # The numbers of the pairs whose weight is under 1.


class ExitingBert(PackedBert):
    """A head needs no change: it is given the pairs that stayed, and its logits are filled up."""

    def __init__(self, folder: Path, config: Any, rule: Rule) -> None:
        super().__init__(folder, config, "int8", False, folder / EXITS)
        self._limits = dict(zip(rule.depths, rule.limits, strict=True))
        self._exits: list[_Exit] = []
        self._kept_tokens: list[str] = []
        self._repacked: dict[str, str] = {}
        # Padding must point into its own pair, since any other may leave.
        starts = self.op("Unsqueeze", self.layout("starts"), self.integers(1))
        self._repacked["grid"] = self.op("Max", self.layout("grid"), starts)

    def input(self, name: str, dtype: str, shape: list[str | int]) -> str:
        value = super().input(name, dtype, shape)
        for kept in self._kept_tokens if shape[0] == "T" else [e.staying for e in self._exits]:
            value = self.op("Gather", value, kept)
        return value

    def layout(self, name: str) -> str:
        return self._repacked.get(name) or super().layout(name)

    def after_layer(self, depth: int, x: str) -> str:
        if depth not in self._limits:
            return x
        both = self._probe(str(depth), x)
        guess, risk = (self.op("Gather", both, self.constant(n, "int64"), axis=1) for n in (0, 1))
        weight = self.op("HardSigmoid", risk, alpha=-1 / BAND, beta=1 + self._limits[depth] / BAND)
        staying = self._where(self.op("Less", weight, self.constant(1, "float32")))
        self._repack(staying)
        self._exits.append(_Exit(guess, weight, staying))
        return self.op("Gather", x, self._kept_tokens[-1])

    def output(self, name: str, value: str) -> None:
        for guess, weight, staying in reversed(self._exits):
            later = self.op("ScatterElements", guess, staying, value)
            value = self.op("Add", later, self.op("Mul", weight, self.op("Sub", guess, later)))
        super().output(name, value)

    def _probe(self, name: str, x: str) -> str:
        """`Probe.forward`."""
        types, overlap = (self.input(each, "int64", ["T"]) for each in ("types", "overlap"))
        roles = self.op("Add", self.op("Mul", types, self.integers(OVERLAP_STATES)), overlap)
        role = self.op("Gather", self.cast(self.weight(f"{name}.role.weight"), "float32"), roles)
        token = self.op("Add", self.float_dense(f"{name}.token", x), role)
        features = self._on_grid(self.op("Relu", token))

        mask = self.cast(self.layout("mask"), "float32")
        second = self.op("Mul", self._on_grid(self.cast(types, "float32")), mask)

        def mean(side: str) -> str:
            count = self.op("ReduceSum", side, self.integers(1))
            row = self.op("Unsqueeze", side, self.integers(1))
            total = self.op("Squeeze", self.op("MatMul", row, features), self.integers(1))
            return self.op("Div", total, self.op("Max", count, self.constant(1, "float32")))

        a, b = mean(self.op("Sub", mask, second)), mean(second)
        pooled = [
            self.op("Add", a, b),
            self.op("Abs", self.op("Sub", a, b)),
            self.op("Min", a, b),
            self.op("ReduceMax", features, self.integers(1), keepdims=0),
            self._firsts(x),
        ]
        hidden = self.float_dense(f"{name}.hidden", self.op("Concat", *pooled, axis=1))
        return self.float_dense(f"{name}.output", self.op("Relu", hidden))

    def _repack(self, staying: str) -> None:
        """`pack`, for these pairs. The grid keeps its width."""
        mask, grid = (self.op("Gather", self.layout(name), staying) for name in ("mask", "grid"))
        cells = self._where(self._flat(mask))
        self._kept_tokens.append(self.op("Gather", self._flat(grid), cells))
        lengths = self.op("ReduceSum", mask, self.integers(1))  # [B, 1]
        starts = self.op("CumSum", lengths, self.constant(0, "int32"), exclusive=1)
        old_starts = self.op("Gather", grid, self.integers(0), axis=1)
        self._repacked = {
            "mask": mask,
            "grid": self.op("Add", grid, self.op("Sub", starts, old_starts)),
            "cells": self.cast(cells, "int32"),
            "starts": self._flat(starts),
        }

    def _flat(self, x: str) -> str:
        return self.op("Reshape", x, self.integers(-1))

    def _where(self, x: str) -> str:
        return self._flat(self.op("NonZero", x))


class TappedBert(PackedBert):
    """The int8 graph without exits, which keeps the states that they would read."""

    def __init__(self, folder: Path, config: Any) -> None:
        super().__init__(folder, config, "int8", cuda=False)
        self.states: dict[int, str] = {}

    def after_layer(self, depth: int, x: str) -> str:
        self.states[depth] = x
        return x
