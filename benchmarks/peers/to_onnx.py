"""Runs in Infinity's environment: a plain ONNX graph, and a fused one in dynamic int8."""

import json
import shutil
import sys
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from optimum.exporters.onnx import onnx_export_from_model
from transformers import BertForSequenceClassification


def main() -> None:
    job = json.load(sys.stdin)
    target = Path(job["target"])
    # The fusions of ONNX Runtime look for attention as the eager code writes it.
    model = BertForSequenceClassification.from_pretrained(
        job["source"], attn_implementation="eager"
    )
    onnx_export_from_model(model, target, task="text-classification", do_validation=False)
    for file in Path(job["source"]).glob("tokenizer*.json"):
        shutil.copyfile(file, target / file.name)
    fused = optimize_model(str(target / "model.onnx"), "bert", opt_level=0)
    counts = fused.get_fused_operator_statistics()
    if not counts["Attention"]:
        sys.exit(f"attention was not fused, which would slow Infinity: {counts}")
    fused.save_model_to_file(str(target / "fused.onnx"))
    quantize_dynamic(
        target / "fused.onnx",
        target / "model_quantized.onnx",
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    (target / "fused.onnx").unlink()


if __name__ == "__main__":
    main()
