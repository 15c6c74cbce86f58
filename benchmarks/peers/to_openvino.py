"""Runs in OpenVINO's environment: the model as it is, and in static int8 fitted on real pairs."""

import json
import shutil
import sys
from pathlib import Path

import nncf
import openvino

from benchmarks.peers.openvino_loop import load_tokenizer, sorted_batches


def main() -> None:
    job = json.load(sys.stdin)
    source, target = Path(job["source"]), Path(job["target"])
    for name in ("tokenizer.json", "config.json"):
        shutil.copyfile(source / name, target / name)
    feeds = [feed for _, feed in sorted_batches(load_tokenizer(source), job["pairs"], 8)]
    model = openvino.Core().read_model(source / "model.onnx")
    # On some CPUs without VNNI, OpenVINO's int8 is the slower of the two.
    openvino.save_model(model, target / "unquantised.xml", compress_to_fp16=False)
    model = nncf.quantize(
        model,
        nncf.Dataset(feeds),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(feeds),
    )
    openvino.save_model(model, target / "int8.xml", compress_to_fp16=False)


if __name__ == "__main__":
    main()
