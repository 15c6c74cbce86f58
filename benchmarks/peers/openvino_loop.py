"""Runs in OpenVINO's environment: the loop that a careful user would write by hand."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from numpy.typing import NDArray
from tokenizers import Tokenizer

from benchmarks.common import BatchScorer, Pairs, fastest

_BATCH_SIZES = (16, 8, 32, 64)


def load_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    config = json.loads((folder / "config.json").read_bytes())
    tokenizer.no_padding()
    tokenizer.enable_truncation(config["max_position_embeddings"])
    return tokenizer


def sorted_batches(
    tokenizer: Tokenizer, pairs: Pairs, size: int
) -> Iterator[tuple[NDArray[np.intp], dict[str, NDArray[np.int64]]]]:
    """The pairs' numbers and inputs, in batches of like length."""
    encodings = tokenizer.encode_batch_fast([(a, b) for a, b in pairs])
    lengths = np.fromiter(map(len, encodings), np.int64)
    order = np.argsort(-lengths, kind="stable")
    for start in range(0, len(order), size):
        numbers = order[start : start + size]
        mask = np.arange(lengths[numbers[0]]) < lengths[numbers, None]
        ids, types = np.zeros((2, *mask.shape), np.int64)
        ids[mask] = [token for n in numbers for token in encodings[n].ids]
        types[mask] = [kind for n in numbers for kind in encodings[n].type_ids]
        feed = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask.astype(np.int64)}
        yield numbers, feed


def score(tokenizer: Tokenizer, queue: Any, pairs: Pairs, batch_size: int) -> NDArray[np.float32]:
    logits = np.empty(len(pairs), np.float32)

    def store(request: Any, numbers: NDArray[np.intp]) -> None:
        logits[numbers] = request.get_output_tensor().data[:, 0]

    queue.set_callback(store)
    for numbers, feed in sorted_batches(tokenizer, pairs, batch_size):
        queue.start_async(feed, numbers)
    queue.wait_all()
    scores: NDArray[np.float32] = 1 / (1 + np.exp(-logits))
    return scores


def main() -> None:
    job = json.load(sys.stdin)
    folder, cores = Path(job["model"]), job["cores"]
    core, tokenizer = openvino.Core(), load_tokenizer(folder)
    # The precision of whatever NNCF leaves unquantised.
    floats = ["f32"] + ["bf16"] * ("BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"))
    engines: dict[str, BatchScorer] = {}
    hints = [("LATENCY", 1), ("THROUGHPUT", cores)]
    for graph, (hint, streams), precision in product(folder.glob("*.xml"), hints, floats):
        options = {
            "PERFORMANCE_HINT": hint,
            "NUM_STREAMS": str(streams),
            "INFERENCE_NUM_THREADS": cores,
            "INFERENCE_PRECISION_HINT": precision,
        }
        # One request more than the streams, so that the next batch is always waiting.
        model = core.compile_model(graph, "CPU", options)
        queue = openvino.AsyncInferQueue(model, streams + 1)
        name = f"{graph.stem}, floats in {precision}, {hint.lower()} hint"
        engines[name] = partial(score, tokenizer, queue)
    print(json.dumps(fastest(engines, _BATCH_SIZES, job["pairs"], job["seconds"])))


if __name__ == "__main__":
    main()
