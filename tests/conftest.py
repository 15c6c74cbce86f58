import json
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from jinyi import Matcher, engine
from jinyi.cli import main
from jinyi.engine import cuda_obstacle
from jinyi.models import load_model
from jinyi.models.base import run_all
from support import serving, toy_pairs, toy_vocabulary, write_pairs

os.environ["HF_HUB_OFFLINE"] = "1"
# Tiny models gain nothing from more threads, and lose much when the cores are busy.
os.environ["OMP_NUM_THREADS"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (obstacle := cuda_obstacle()):
        pytest.skip(obstacle)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test reads the developer's settings or touches their FAQs."""
    for name in [name for name in os.environ if name.startswith("JINYI_")]:
        del os.environ[name]
    folder = tmp_path_factory.mktemp("user-data")
    os.environ["XDG_DATA_HOME"] = str(folder)


@pytest.fixture(scope="session")
def matcher():
    """The default model on CPU."""
    return Matcher.load(device="cpu")


@pytest.fixture(scope="session")
def client(matcher):
    with serving([matcher.model]) as client:
        yield client


@pytest.fixture
def jinyi(monkeypatch, capsys):
    """Run the command line in this process, and return its stdout.

    A failure raises SystemExit with the message that the user would see.
    """

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["jinyi", *map(str, arguments)])
        capsys.readouterr()
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    return run


@pytest.fixture
def node_places(monkeypatch, tmp_path):
    """For an engine opened from now on, the kinds of node that it ran on the GPU and on the CPU."""
    plain_options = engine.onnxruntime.SessionOptions

    def profiling_options():
        options = plain_options()
        options.enable_profiling = True
        options.profile_file_prefix = tempfile.mkdtemp(dir=tmp_path) + "/profile"
        return options

    def places(opened):
        events = json.loads(Path(opened._session.end_profiling()).read_bytes())
        nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
        return [
            {node["op_name"] for node in nodes if node["provider"] == f"{name}ExecutionProvider"}
            for name in ("CUDA", "CPU")
        ]

    monkeypatch.setattr(engine.onnxruntime, "SessionOptions", profiling_options)
    return places


@pytest.fixture
def on_cuda(node_places):
    """A bundle's results on the CPU and on CUDA, where no heavy node may fall back to the CPU."""

    def run(path, items):
        models = [load_model(path, device) for device in ("cpu", "cuda")]
        results = [run_all(model, items) for model in models]
        on_gpu, on_cpu = node_places(models[1].engine)
        heavy = re.compile("Gemm|MatMul|LSTM|Softmax|Attention|Normalization|Gelu|Erf|Tanh")
        assert any(map(heavy.search, on_gpu))
        assert not [kind for kind in on_cpu if heavy.search(kind)]
        return results

    return run


@pytest.fixture(scope="session")
def pairs_file(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("data") / "pairs.tsv", toy_pairs())


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A random two-layer BERT in Hugging Face format."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("backbone")
    vocabulary = {token: number for number, token in enumerate(toy_vocabulary())}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=64,
    )
    BertModel(config).save_pretrained(folder)
    return folder
