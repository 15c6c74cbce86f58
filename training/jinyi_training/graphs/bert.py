"""BERT on packed tokens: hidden states are [T, H], with no padding.

One builder makes every variant. They differ only in precision and in attention.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from safetensors.numpy import load_file, save

from jinyi.bundle import Graphs
from jinyi.engine import Engine, Feed
from jinyi_training.architectures.base import WEIGHTS
from jinyi_training.graphs.builder import Graph
from jinyi_training.graphs.quantize import Samples, quantize

INT8_WEIGHTS = "weights.int8.safetensors"
STAND_IN = "stand-in"
"""`NAME.stand-in.onnx` is the CUDA graph with CPU attention. Export checks it, then deletes it."""

# GELU never goes below -0.17, which 24 steps of at least 1.7 / 231 cover.
_GELU_ZERO = 24
_LOWEST_GELU_PEAK = 1.7

_LAYOUT: dict[str, list[str | int]] = {
    "mask": ["B", "S"],
    "grid": ["B", "S"],
    "cells": ["T"],
    "starts": ["B"],
    "token_offset": ["B", "S"],
    "bounds": ["B+1"],
}

Precision = Literal["int8", "float16", "float32"]


class PackedBert(Graph):
    def __init__(
        self, folder: Path, config: Any, precision: Precision, cuda: bool, *more_weights: Path
    ) -> None:
        self._int8 = precision == "int8"
        int8_weights = [folder / INT8_WEIGHTS] if self._int8 else []
        super().__init__(folder / WEIGHTS, *int8_weights, *more_weights)
        self._config, self._cuda = config, cuda
        self._float = "float16" if precision == "float16" else "float32"
        self.dense_inputs: dict[str, tuple[str, list[str]]] = {}
        """For each input of the encoder's dense layers: its value, and the layers that read it."""
        self.after_gelu: list[str] = []

    def encode(self, overlap: bool = False, first_only: bool = False) -> str:
        """The last layer in float32: [T, H], or just each sequence's [CLS] row, [B, H]."""
        tables = {
            "ids": "bert.embeddings.word_embeddings.weight",
            "positions": "bert.embeddings.position_embeddings.weight",
            "types": "bert.embeddings.token_type_embeddings.weight",
        } | ({"overlap": "overlap.weight"} if overlap else {})
        x, *others = (self._rows(table, name) for name, table in tables.items())
        for other in others:
            x = self.op("Add", x, other)
        x = self._norm("bert.embeddings.LayerNorm", x)
        last = self._config.num_hidden_layers - 1
        for number in range(last + 1):
            x = self._layer(f"bert.encoder.layer.{number}", x, first_only and number == last)
            x = self.after_layer(number + 1, x)
        return self.cast(x, "float32")

    def after_layer(self, depth: int, x: str) -> str:
        """What goes on to the next layer, of the states that `depth` layers gave."""
        return x

    def layout(self, name: str) -> str:
        """An index of the batch, as `jinyi.text.packing.pack` describes it."""
        return self.input(name, "int32", _LAYOUT[name])

    def float_dense(self, name: str, x: str) -> str:
        """A dense layer of the head, in float32 on every device."""
        return self._gemm(name, x, "float32")

    def sum_by_sequence(self, x: str) -> str:
        """[T, H] to [B, H]."""
        mask = self.op("Unsqueeze", self.cast(self.layout("mask"), "float32"), self.integers(2))
        summed = self.op("Mul", self._on_grid(x), mask)
        return self.op("ReduceSum", summed, self.integers(1), keepdims=0)

    def _rows(self, table: str, indices: str) -> str:
        rows = self.input(indices, "int32" if indices == "positions" else "int64", ["T"])
        if indices == "ids":
            # The large table stays in fp16, mapped from its file.
            return self.cast(self.op("Gather", self.weight(table), rows), self._float)
        return self.op("Gather", self.cast(self.weight(table), self._float), rows)

    def _layer(self, name: str, x: str, first_only: bool) -> str:
        projections = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        query, key, value = self._dense(projections, x)
        context = self._attention(query, key, value, first_only)
        if first_only:
            x = self._firsts(x)
        [attended] = self._dense([f"{name}.attention.output.dense"], context)
        x = self._norm(f"{name}.attention.output.LayerNorm", self.op("Add", attended, x))
        [wide] = self._dense([f"{name}.intermediate.dense"], x)
        narrow = self._dense_after_gelu(f"{name}.output.dense", wide)
        return self._norm(f"{name}.output.LayerNorm", self.op("Add", narrow, x))

    def _attention(self, query: str, key: str, value: str, first_only: bool) -> str:
        heads = self._config.num_attention_heads
        if self._cuda:
            offsets, bounds = self.layout("token_offset"), self.layout("bounds")
            kind = "com.microsoft.PackedMultiHeadAttention"
            context = self.op(kind, query, key, value, "", offsets, bounds, num_heads=heads)
            return self._firsts(context) if first_only else context
        # The packed op has no CPU kernel, so attention alone runs on a padded grid. Gathering each
        # head's rows also transposes them, which makes this a third faster than MultiHeadAttention.
        width = self._config.hidden_size // heads
        grid = self._of_heads(self.op("Unsqueeze", self.layout("grid"), self.integers(1)))

        def on_grid(x: str, rows: str = grid) -> str:  # [B, heads, S, width]
            return self.op("Gather", self.op("Reshape", x, self.integers(-1, width)), rows)

        firsts = self.op("Unsqueeze", self.layout("starts"), self.integers(1, 2))
        query = on_grid(query, self._of_heads(firsts) if first_only else grid)
        kind = "com.microsoft.FusedMatMul"
        scores = self.op(kind, query, on_grid(key), transB=1, alpha=width**-0.5)
        weights = self.op("Softmax", self.op("Add", scores, self._padding(first_only)))
        context = self.op("MatMul", weights, on_grid(value))
        if not first_only:
            context = on_grid(context, self._head_cells())
        return self.op("Reshape", context, self.integers(-1, self._config.hidden_size))

    def _of_heads(self, tokens: str) -> str:
        """Tokens [B, 1, S] as their rows [B, heads, S] in a table that has a row for each head."""
        heads = self._config.num_attention_heads
        first = self.op("Mul", tokens, self.constant(heads, "int32"))
        return self.op("Add", first, self.constant([[n] for n in range(heads)], "int32"))

    def _head_cells(self) -> str:
        """[T, heads]: where each token is in a flattened [B, heads, S]."""
        heads, cells = self._config.num_attention_heads, self.layout("cells")
        length = self.cast(self._length(), "int32")
        column = self.op("Mod", cells, length)
        row = self.op("Mul", self.op("Sub", cells, column), self.constant(heads, "int32"))
        first = self.op("Unsqueeze", self.op("Add", row, column), self.integers(1))
        return self.op("Add", first, self.op("Mul", self.constant(range(heads), "int32"), length))

    def _padding(self, first_only: bool) -> str:
        """What attention adds to its scores, [B, 1, S, S]. Adding rows of S would be far slower."""
        padding = self.op("Sub", self.layout("mask"), self.constant(1, "int32"))
        bias = self.op("Mul", self.cast(padding, self._float), self.constant(1e4, self._float))
        bias = self.op("Unsqueeze", bias, self.integers(1, 2))
        rows = self.op("Concat", self._length(), self.integers(1), axis=0)
        return bias if first_only else self.op("Expand", bias, rows)

    def _dense(self, names: list[str], x: str) -> list[str]:
        """The outputs of dense layers that share the input `x`."""
        group = names[0]
        self.dense_inputs[group] = x, names
        if not self._int8:
            return [self._gemm(name, x, self._float) for name in names]
        # The input's scale is fixed at export. One measured on the batch would make each score
        # depend on its batch-mates.
        if f"{group}.smoothing" in self.stored:
            x = self.op("Mul", x, self.weight(f"{group}.smoothing"))
        scale = self.weight(f"{group}.input_scale")
        zero = self.cast(self.weight(f"{group}.input_zero"), "uint8")
        x = self.op("QuantizeLinear", x, scale, zero)
        return [self._product(n, x, scale, zero, self._bias(n)) for n in names]

    def _dense_after_gelu(self, name: str, x: str) -> str:
        x = self.op("com.microsoft.Gelu", x)
        if not self._int8:
            self.after_gelu.append(name)
            return self._dense([name], x)[0]
        # A few tokens reach ten times the others' range here, so each token has its own scale.
        peak = self.op("ReduceMax", x, self.integers(1), keepdims=0)  # [T]
        peak = self.op("Max", peak, self.constant(_LOWEST_GELU_PEAK, "float32"))
        step = self.op("Div", peak, self.constant(255 - _GELU_ZERO, "float32"))
        zero = self.constant(_GELU_ZERO, "uint8")
        x = self.op(
            "QuantizeLinear", x, step, self.op("Expand", zero, self.op("Shape", step)), axis=0
        )
        product = self._product(name, x, self.constant(1, "float32"), zero)
        scaled = self.op("Mul", product, self.op("Unsqueeze", step, self.integers(1)))
        return self.op("Add", scaled, self._bias(name))

    def _bias(self, name: str) -> str:
        return self.cast(self.weight(f"{name}.bias"), "float32")

    def _product(self, name: str, x: str, scale: str, zero: str, *bias: str) -> str:
        weights, scales = self.weight(f"{name}.int8"), self.weight(f"{name}.scale")
        kind = "com.microsoft.MatMulIntegerToFloat"
        return self.op(kind, x, weights, scale, scales, zero, *(("", *bias) if bias else ()))

    def _gemm(self, name: str, x: str, dtype: str) -> str:
        stored = [key for key in (f"{name}.weight", f"{name}.bias") if key in self.stored]
        return self.op("Gemm", x, *(self.cast(self.weight(key), dtype) for key in stored), transB=1)

    def _norm(self, name: str, x: str) -> str:
        affine = (self.cast(self.weight(f"{name}.{p}"), self._float) for p in ("weight", "bias"))
        return self.op("LayerNormalization", x, *affine, epsilon=self._config.layer_norm_eps)

    def _length(self) -> str:
        """S, as [1]."""
        return self.op("Shape", self.layout("mask"), start=1)

    def _on_grid(self, x: str) -> str:
        return self.op("Gather", x, self.layout("grid"))

    def _firsts(self, x: str) -> str:
        return self.op("Gather", x, self.layout("starts"))


def write_packed(
    folder: Path,
    config: Any,
    heads: Mapping[str, tuple[Callable[[PackedBert], None], Sequence[Feed]]],
) -> dict[str, Graphs]:
    """Write each head's graphs. A head is its builder, and real batches to fit int8 scales on."""

    def build(head: Callable[[PackedBert], None], precision: Precision, cuda: bool) -> PackedBert:
        graph = PackedBert(folder, config, precision, cuda)
        head(graph)
        return graph

    samples = Samples()
    for head, feeds in heads.values():
        graph = build(head, "float32", cuda=False)
        for group, (value, _) in graph.dense_inputs.items():
            graph.output(f"{group}.input", value)
        tapped = folder / "calibration.onnx"
        graph.save(tapped)
        engine = Engine(tapped, "cpu")
        for feed in feeds:
            taps = engine.run(feed)[-len(graph.dense_inputs) :]
            samples.add(dict(zip(graph.dense_inputs, taps, strict=True)))
        tapped.unlink()
    groups = {group: names for group, (_, names) in graph.dense_inputs.items()}
    quantized = quantize(load_file(folder / WEIGHTS), groups, samples, graph.after_gelu)
    (folder / INT8_WEIGHTS).write_bytes(save(quantized))

    written = {}
    for name, (head, _) in heads.items():
        written[name] = graphs = Graphs(cpu=f"{name}.cpu.onnx", cuda=f"{name}.cuda.onnx")
        build(head, "int8", cuda=False).save(folder / graphs.cpu)
        build(head, "float16", cuda=True).save(folder / graphs.cuda)
        build(head, "float16", cuda=False).save(folder / f"{name}.{STAND_IN}.onnx")
    return written
