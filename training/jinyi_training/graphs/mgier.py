"""MGIER's `forward` as one padded fp32 graph for CPU and CUDA, over the stored fp16 weights.

The names and shapes are those of `architectures/mgier_layers.py`.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from jinyi.text.char_word import GRANULARITIES
from jinyi_training.architectures.mgier_layers import MASKED
from jinyi_training.graphs.builder import Graph

# PyTorch stacks the gates as input, forget, cell, output; ONNX as input, output, forget, cell.
_GATE_ORDER = (0, 3, 1, 2)


class _States(NamedTuple):
    values: str  # [U, N, F]
    mask: str  # [U, 1, N], 1.0 at real positions


class MgierGraph(Graph):
    def build(
        self,
        encoders: int,
        residual: bool,
        scale: float,
        equations: Sequence[Sequence[Sequence[str]]],
    ) -> None:
        c, w = (
            self._encode(name, f"encoders.{number}", residual)
            for name, number in zip(GRANULARITIES, (0, encoders - 1), strict=True)
        )
        encoded = {"c": c, "w": w}
        rows = {"P": self.input("first", "int64", ["B"]), "H": self.input("second", "int64", ["B"])}

        def pooled(name: str) -> list[str]:
            # The builder shares equal nodes, so nothing that is asked for twice is computed twice.
            sentence, layer, granularity = name.split("_")
            states = encoded[granularity]
            if layer == "out":
                p, h = (_States(*self._rows(states, numbers)) for numbers in rows.values())
                return self._pool(self._attend(*((p, h) if sentence == "P" else (h, p)), scale))
            if layer == "in":
                states = self._attend(states, w if granularity == "c" else c, scale)
            return self._rows(self._pool(states), rows[sentence])

        def pooling(names: Sequence[str]) -> str:  # A line of Eq. 6 or 9
            totals, maxima, lengths = zip(*map(pooled, names), strict=True)
            add = partial(self.op, "Add")
            mean = self.op("Div", reduce(add, totals), reduce(add, lengths))
            return self.op("Concat", mean, self.op("Max", *maxima), axis=1)

        features = []
        for equation in equations:
            a, b, *overall = (pooling(names) for names in equation if names)
            features += [self.op("Abs", self.op("Sub", a, b)), self.op("Mul", a, b), *overall]
        hidden = self.op("Concat", *features, axis=1)
        for name in "dense1", "dense2":
            hidden = self.op("Relu", self._dense(name, hidden))
        self.output("logits", self.op("Reshape", self._dense("output", hidden), self.integers(-1)))

    def _float(self, weight: str) -> str:
        return self.cast(self.weight(weight), "float32")

    def _dense(self, name: str, x: str) -> str:
        weight, bias = self._float(f"{name}.weight"), self._float(f"{name}.bias")
        return self.op("Gemm", x, weight, bias, transB=1)

    def _rows(self, values: Sequence[str], numbers: str) -> list[str]:
        return [self.op("Gather", value, numbers) for value in values]

    def _encode(self, granularity: str, encoder: str, residual: bool) -> _States:
        """Eq. 1."""
        ids = self.input(granularity, "int64", ["U", f"{granularity}_positions"])
        lengths = self.input(f"{granularity}_lengths", "int64", ["U"])
        table = self.weight(f"{granularity}.weight")
        embedded = self.cast(self.op("Gather", table, self.op("Transpose", ids)), "float32")
        first = self._lstm([f"{encoder}.lstm"], embedded, lengths)
        joined = self.op("Concat", first, embedded, axis=2) if residual else first
        both = self._lstm([f"{encoder}.ahead", f"{encoder}.back"], joined, lengths)
        values = self.op("Concat", both, first, axis=2) if residual else both

        longest = self.op("Squeeze", self.op("Shape", ids, start=1))
        positions = self.op("Range", self.constant(0, "int64"), longest, self.constant(1, "int64"))
        mask = self.op("Less", positions, self.op("Unsqueeze", lengths, self.integers(1, 2)))
        return _States(self.op("Transpose", values, perm=[1, 0, 2]), self.cast(mask, "float32"))

    def _lstm(self, directions: Sequence[str], x: str, lengths: str) -> str:
        """[N, U, D] to [N, U, H] for each direction."""
        hidden = self.stored[f"{directions[0]}.weight_hh_l0"].dims[1]

        def stacked(name: str, *shape: int) -> str:
            joined = self.op("Concat", *(self._float(f"{d}.{name}_l0") for d in directions), axis=0)
            gates = self.op("Reshape", joined, self.integers(len(directions), 4, -1))
            gates = self.op("Gather", gates, self.integers(*_GATE_ORDER), axis=1)
            return self.op("Reshape", gates, self.integers(len(directions), 4 * hidden, *shape))

        states = self.op(  # [N, directions, U, H]
            "LSTM",
            x,
            stacked("weight_ih", -1),
            stacked("weight_hh", -1),
            self.op("Concat", stacked("bias_ih"), stacked("bias_hh"), axis=1),
            self.cast(lengths, "int32"),
            hidden_size=hidden,
            direction="bidirectional" if len(directions) == 2 else "forward",
        )
        states = self.op("Transpose", states, perm=[0, 2, 1, 3])
        return self.op("Reshape", states, self.integers(0, 0, -1))

    def _masked(self, values: str, mask: str) -> str:
        padding = self.op("Sub", self.constant(1, "float32"), mask)
        return self.op("Add", values, self.op("Mul", padding, self.constant(MASKED, "float32")))

    def _attend(self, states: _States, other: _States, scale: float) -> _States:
        """One direction of Eq. 2 and 3, or of Eq. 4 and 5."""
        keys = self.op("Transpose", other.values, perm=[0, 2, 1])
        logits = self.op("MatMul", states.values, keys)
        logits = self.op("Mul", logits, self.constant(scale, "float32"))
        weights = self.op("Softmax", self._masked(logits, other.mask), axis=2)
        return _States(self.op("MatMul", weights, other.values), states.mask)

    def _pool(self, states: _States) -> list[str]:
        """Each sequence's sum, maximum and length."""
        values, mask = states
        masked = self._masked(values, self.op("Transpose", mask, perm=[0, 2, 1]))
        return [
            self.op("Squeeze", self.op("MatMul", mask, values), self.integers(1)),
            self.op("ReduceMax", masked, self.integers(1), keepdims=0),
            self.op("ReduceSum", mask, self.integers(2), keepdims=0),
        ]
