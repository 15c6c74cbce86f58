"""Runs in the environment of sentence-transformers, which sorts by length by itself."""

import json
import sys
from functools import partial

import torch
from sentence_transformers import CrossEncoder

from benchmarks.common import BatchScorer, fastest

_PRECISIONS = {"cpu": ("float32", "bfloat16"), "cuda": ("float16", "bfloat16")}
_BATCH_SIZES = {"cpu": (32,), "cuda": (256, 1024)}


def main() -> None:
    job = json.load(sys.stdin)
    device = job["device"]
    engines: dict[str, BatchScorer] = {}
    for precision in _PRECISIONS[device]:
        options = {"dtype": getattr(torch, precision)}
        model = CrossEncoder(job["model"], device=device, model_kwargs=options)
        engines[precision] = partial(model.predict, show_progress_bar=False)
    print(json.dumps(fastest(engines, _BATCH_SIZES[device], job["pairs"], job["seconds"])))


if __name__ == "__main__":
    main()
