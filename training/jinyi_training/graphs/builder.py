"""A small builder of ONNX graphs whose weights stay in safetensors files beside them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

_TYPES = {"F16": TensorProto.FLOAT16, "F32": TensorProto.FLOAT, "I8": TensorProto.INT8}
_HEADER_SIZE_BYTES = 8


def onnx_type(dtype: str) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def stored_tensors(path: Path) -> dict[str, TensorProto]:
    """Each tensor of a safetensors file, as ONNX external data that points into the file."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(_HEADER_SIZE_BYTES), "little")
        header = json.loads(file.read(size))
    tensors = {}
    for name, entry in header.items():
        if entry.get("dtype") in _TYPES:
            start, end = entry["data_offsets"]
            tensor = TensorProto(name=name, data_type=_TYPES[entry["dtype"]], dims=entry["shape"])
            tensor.data_location = TensorProto.EXTERNAL
            offset = _HEADER_SIZE_BYTES + size + start
            for key, value in ("location", path.name), ("offset", offset), ("length", end - start):
                tensor.external_data.add(key=key, value=str(value))
            tensors[name] = tensor
    return tensors


class Graph:
    """Values are named by strings. Asking twice for the same node or input gives the same value."""

    def __init__(self, *weight_files: Path) -> None:
        self.stored = {k: v for path in weight_files for k, v in stored_tensors(path).items()}
        self._initializers: dict[str, TensorProto] = {}
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._nodes: dict[str, onnx.NodeProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: str, shape: list[str | int]) -> str:
        self._inputs[name] = helper.make_tensor_value_info(name, onnx_type(dtype), shape)
        return name

    def weight(self, name: str) -> str:
        self._initializers[name] = self.stored[name]
        return name

    def constant(self, value: ArrayLike, dtype: str) -> str:
        array = np.asarray(value, dtype)
        name = f"{dtype}{array.tolist()}"
        self._initializers[name] = numpy_helper.from_array(array, name)
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, "int64")

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output. A kind such as `com.microsoft.FastGelu` names its domain."""
        key = repr((kind, inputs, attributes))
        if key not in self._nodes:
            domain, _, kind = kind.rpartition(".")
            name = f"{kind}_{len(self._nodes)}"
            node = helper.make_node(kind, inputs, [name], name, domain=domain, **attributes)
            self._nodes[key] = node
        return str(self._nodes[key].output[0])

    def cast(self, value: str, dtype: str) -> str:
        return self.op("Cast", value, to=onnx_type(dtype))

    def output(self, name: str, value: str) -> None:
        self._nodes[name] = helper.make_node("Identity", [value], [name])
        self._outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def save(self, path: Path) -> None:
        graph = helper.make_graph(
            list(self._nodes.values()),
            path.stem,
            list(self._inputs.values()),
            self._outputs,
            list(self._initializers.values()),
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="jinyi")
        path.write_bytes(model.SerializeToString())
