"""Any encoder, traced by PyTorch's exporter and run on a padded grid in float32.

Only the encoder is traced, once. The heads are those of the packed graph, the feed is the same,
and the weights stay in the bundle's one fp16 file.
"""

import logging
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx.inliner import inline_local_functions
from torch import Tensor, nn

from jinyi.bundle import Graphs
from jinyi.errors import BundleError
from jinyi_training.graphs.bert import PackedBert

_INPUTS = ["encoder.ids", "encoder.types", "encoder.mask", "encoder.extra"]
_OUTPUT = "encoder.states"
_OPSET = 20


def states(bert: Any, ids: Tensor, types: Tensor, mask: Tensor, extra: Any = 0) -> Tensor:
    """The last layer, [B, S, H], with `extra` added to the token embeddings.

    Given embeddings, an encoder counts positions from the left, so padding must be on the right.
    """
    # BART has no token types and XLM-RoBERTa has one, whatever their tokenizers give.
    kinds = getattr(bert.config, "type_vocab_size", 0)
    typed = {"token_type_ids": types.clamp(max=kinds - 1)} if kinds else {}
    embedded = bert.get_input_embeddings()(ids) + extra
    last: Tensor = bert(inputs_embeds=embedded, attention_mask=mask, **typed).last_hidden_state
    return last


class _Encoder(nn.Module):
    def __init__(self, bert: Any) -> None:
        super().__init__()
        # Under this name its parameters are called as they are in the weights file.
        self.bert = bert

    def forward(self, ids: Tensor, types: Tensor, mask: Tensor, extra: Tensor) -> Tensor:
        return states(self.bert, ids, types, mask, extra)


def _trace(bert: Any) -> onnx.GraphProto:
    mask = torch.ones(3, 7).tril(4).long()
    extra = torch.zeros(*mask.shape, bert.get_input_embeddings().embedding_dim)
    grid = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    # The exporter's notices are about its own internals, and the result is checked afterwards.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                _Encoder(bert).eval(),
                (mask.clone(), torch.zeros_like(mask), mask, extra),
                input_names=_INPUTS,
                output_names=[_OUTPUT],
                dynamic_shapes=[grid] * len(_INPUTS),
                opset_version=_OPSET,
                # Optimising would fold weights into copies. ONNX Runtime does it as it loads.
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise BundleError(
            f"export failed: PyTorch cannot trace this {bert.config.model_type}: {cause}"
        ) from error
    # Serialising the weights would copy them all, and fail past 2 GB.
    for name in program.model.graph.initializers.keys() & _Encoder(bert).state_dict().keys():
        del program.model.graph.initializers[name]
    traced: onnx.GraphProto = inline_local_functions(program.model_proto).graph
    for node in traced.node:
        # These hold stack traces, with the paths of the machine that exported.
        del node.metadata_props[:]
    return traced


class PaddedEncoder(PackedBert):
    def __init__(self, folder: Path, bert: Any, traced: onnx.GraphProto) -> None:
        super().__init__(folder, bert.config, "float32", cuda=False)
        self._traced = traced
        self._embedding_width = bert.get_input_embeddings().embedding_dim

    def encode(self, overlap: bool = False, first_only: bool = False) -> str:
        ids, types = (self._on_grid(self.input(name, "int64", ["T"])) for name in ("ids", "types"))
        if overlap:
            extra = self._on_grid(self._rows("overlap.weight", "overlap"))
        else:
            width = self.integers(self._embedding_width)
            extra = self.op(
                "ConstantOfShape", self.op("Concat", self.op("Shape", ids), width, axis=0)
            )
        self._splice(ids, types, self.cast(self.layout("mask"), "int64"), extra)
        if first_only:
            return self.op("Gather", _OUTPUT, self.constant(0, "int64"), axis=1)
        rows = self.op("Reshape", _OUTPUT, self.integers(-1, self._config.hidden_size))
        return self.op("Gather", rows, self.layout("cells"))

    def _splice(self, *inputs: str) -> None:
        """Add the traced nodes, reading `inputs` and the stored weights."""
        given = dict(zip(_INPUTS, inputs, strict=True))
        self._initializers |= {tensor.name: tensor for tensor in self._traced.initializer}
        for original in self._traced.node:
            node = onnx.NodeProto()
            node.CopyFrom(original)
            node.input[:] = [given.get(name, name) for name in original.input]
            if node.op_type == "Gather" and node.input[0] in self.stored:
                # A table stays in fp16, mapped from its file, and only the rows read are widened.
                node.output[0] += ".half"
                self.weight(node.input[0])
                self._nodes[node.output[0]] = node
                node = onnx.helper.make_node(
                    "Cast", node.output, original.output, to=onnx.TensorProto.FLOAT
                )
            node.input[:] = [
                self.cast(self.weight(name), "float32") if name in self.stored else name
                for name in node.input
            ]
            self._nodes[node.output[0]] = node


def write_padded(
    folder: Path, bert: Any, heads: Mapping[str, Callable[[PackedBert], None]]
) -> dict[str, Graphs]:
    """Write each head's graph, which serves both devices."""
    traced = _trace(bert)
    written = {}
    for name, head in heads.items():
        graph = PaddedEncoder(folder, bert, traced)
        head(graph)
        written[name] = Graphs(cpu=f"{name}.onnx", cuda=f"{name}.onnx")
        graph.save(folder / written[name].cpu)
    return written
