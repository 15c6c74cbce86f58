"""jinyi and its peers, one after another, on the same encoder, pairs and cores.

Needs Linux and wrk. Nothing caches results. jinyi runs with its defaults and its word-vector
fusion; the peers run the bare encoder, each in the fastest of its settings.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from joblib import cpu_count
from typer import Option

from benchmarks import cli, load
from benchmarks.common import BenchmarkError, Pairs, note, pairs_a_second, seconds_a_call
from benchmarks.load import Load, Requests, bulk_rate, requests, under_load
from benchmarks.peers.prepare import Peers, encoder_config
from benchmarks.servers import Server, serving_jinyi
from jinyi import Matcher
from jinyi.bundle import Bundle
from jinyi.cli.options import ModelOption
from jinyi.models.base import plan
from jinyi.models.pair import PairModel
from jinyi.text.normalize import normalize

_BULK = 1000
_BASE_WIDTH = 768


class Targets(NamedTuple):
    """On CPU, ratios to the peer. On CUDA, pairs a second."""

    many_clients: float
    many_pairs: float
    latency: float
    in_process: float
    cuda_in_process: float
    cuda_bulk: float | None
    cuda_latency_ms: float = 2.5


_COMPACT = Targets(3, 2.5, 1 / 4, 1.3, cuda_in_process=100_000, cuda_bulk=None)
_BASE = Targets(2, 2, 1 / 2, 1.2, cuda_in_process=40_000, cuda_bulk=30_000)


@dataclass
class Service:
    """What both services are measured on."""

    seconds_to_ready: float
    curve: dict[int, Load]
    rerank: float
    megabytes: float


def measure_service(
    server: Server, single: Requests, pairs: Pairs, clients: list[int], seconds: int
) -> Service:
    rerank = requests("/rerank", load.query_and_documents, pairs, 32)
    server.post(rerank.path, rerank.bodies[0])
    under_load(server, single, 8, 1)
    curve = {count: under_load(server, single, count, seconds) for count in clients}
    rate = under_load(server, rerank, 4, seconds).pairs_a_second
    return Service(server.seconds_to_ready, curve, rate, server.megabytes())


def bare_graph_rate(model: PairModel, pairs: Pairs, seconds: int) -> float:
    """The graph alone, on the threads and batches of bulk requests, encoded beforehand."""
    batches = []
    for start in range(0, len(pairs), _BULK):
        items = [(normalize(a), normalize(b)) for a, b in pairs[start : start + _BULK]]
        for numbers in plan([model.cost(item) for item in items], model.budget, model.streams):
            batches.append(model.encode([items[number] for number in numbers]))
    with ThreadPoolExecutor(model.streams) as pool:
        return len(pairs) / seconds_a_call(lambda: list(pool.map(model.logits, batches)), seconds)


def sample_for(matcher: Matcher, pairs: Pairs, seconds: int) -> Pairs:
    """As many pairs as jinyi scores in about `seconds`. Every library gets these same ones."""
    probe = pairs[:200]
    matcher.score_pairs(probe)
    return pairs[: max(len(probe), int(pairs_a_second(matcher.score_pairs, probe, 0) * seconds))]


def verdict(value: float, target: float | None, at_most: bool = False) -> list[str]:
    if target is None:
        return []
    met = value <= target if at_most else value >= target
    return [f"{'<=' if at_most else '>='} {target:,g}", "met" if met else "MISSED"]


def against(
    what: str, ours: float, peer: str, theirs: float, target: float | None = None, ms: bool = False
) -> list[str]:
    ratio, form = ours / theirs, ",.2f" if ms else ",.0f"
    figures = [what, format(ours, form), peer, format(theirs, form), f"{ratio:.2f}"]
    return figures + verdict(ratio, target, at_most=ms)


_AGAINST = ["Pairs a second, unless stated", "jinyi", "Peer", "Peer's", "Ratio", "Target", "Result"]
_IN_PROCESS = "Python, from text"


def bulk_rows(bulk: dict[int, float], bare: float) -> list[list[str]]:
    return [
        against(f"HTTP, {_BULK:,} pairs a request, clients: {n}", rate, "our bare graph", bare)
        for n, rate in bulk.items()
    ]


@dataclass
class Comparison:
    bundle: Bundle
    peers: Peers
    pairs: Pairs
    seconds: int
    targets: Targets

    def _in_process(self, device: str) -> tuple[Pairs, float, float]:
        """The libraries' sample, jinyi's rate on it from text, and the bare graph's."""
        note("Timing jinyi in process")
        matcher = Matcher.load(self.bundle.path, device)
        sample = sample_for(matcher, self.pairs, self.seconds)
        rate = pairs_a_second(matcher.score_pairs, sample, self.seconds)
        return sample, rate, bare_graph_rate(matcher.model, sample, self.seconds)

    def _bulk(self, server: Server) -> dict[int, float]:
        sent = requests("/similarity/batch", load.many_pairs, self.pairs, _BULK)
        return {clients: bulk_rate(server, sent, clients, self.seconds) for clients in (2, 1)}

    def on_cpu(self, clients: list[int]) -> dict[str, dict[int, Load]]:
        pairs, seconds, targets = self.pairs, self.seconds, self.targets
        note("Timing Infinity")
        with self.peers.infinity() as server:
            single = requests("/rerank", load.query_and_documents, pairs, 1)
            theirs = measure_service(server, single, pairs, clients, seconds)
        note("Timing jinyi over HTTP")
        with serving_jinyi(self.bundle.path, "cpu") as server:
            single = requests("/similarity", load.one_pair, pairs, 1)
            ours = measure_service(server, single, pairs, clients, seconds)
            batches = requests("/similarity/batch", load.many_pairs, pairs, 32)
            independent = under_load(server, batches, 4, seconds).pairs_a_second
            bulk = self._bulk(server)
        sample, rate, bare = self._in_process("cpu")
        loop, loop_setting = self.peers.openvino(sample, seconds)
        library, library_setting = self.peers.sentence_transformers(sample, seconds)

        def http(
            what: str, a: float, b: float, target: float | None, ms: bool = False
        ) -> list[str]:
            return against(f"HTTP, {what}", a, "Infinity", b, target, ms)

        lone, their_lone = ours.curve[1], theirs.curve[1]
        crowd, their_crowd = ours.curve[64].pairs_a_second, theirs.curve[64].pairs_a_second
        rows = [
            http("64 clients, one pair", crowd, their_crowd, targets.many_clients),
            http("4 clients, a query and 32 texts", ours.rerank, theirs.rerank, targets.many_pairs),
            http("4 clients, 32 pairs (peer as above)", independent, theirs.rerank, None),
            http(
                "one client, median ms", lone.median_ms, their_lone.median_ms, targets.latency, True
            ),
            against(_IN_PROCESS, rate, "OpenVINO loop", loop, targets.in_process),
            against(_IN_PROCESS, rate, "sentence-transformers", library),
            *bulk_rows(bulk, bare),
            against(
                "Seconds to ready",
                ours.seconds_to_ready,
                "Infinity",
                theirs.seconds_to_ready,
                ms=True,
            ),
            against("Resident MB after load", ours.megabytes, "Infinity", theirs.megabytes),
        ]
        cli.print_table(_AGAINST, rows)
        print(f"\nIn process: {len(sample):,} pairs a call. Infinity: fused ONNX, dynamic int8.")
        print(f"OpenVINO: {loop_setting}. sentence-transformers: {library_setting}.")
        return {"jinyi": ours.curve, "Infinity (ONNX, int8)": theirs.curve}

    def on_cuda(self, clients: list[int]) -> dict[str, dict[int, Load]]:
        seconds, targets = self.seconds, self.targets
        note("Timing jinyi over HTTP")
        single = requests("/similarity", load.one_pair, self.pairs, 1)
        with serving_jinyi(self.bundle.path, "cuda") as server:
            # One client goes first, with no warm-up, so its slowest reply shows a new shape's cost.
            curve = {count: under_load(server, single, count, seconds) for count in clients}
            bulk = self._bulk(server)
            megabytes = server.megabytes()
        sample, rate, bare = self._in_process("cuda")
        library, setting = self.peers.sentence_transformers(sample, seconds)

        def alone(what: str, value: float, form: str, *result: str) -> list[str]:
            return [what, format(value, form), "", "", "", *result]

        two_clients, one_client = bulk_rows(bulk, bare)
        lone = curve[1]
        rows = [
            against(_IN_PROCESS, rate, "sentence-transformers", library)
            + verdict(rate, targets.cuda_in_process),
            two_clients + verdict(bulk[2], targets.cuda_bulk),
            one_client,
            alone("HTTP, 64 clients, one pair", curve[64].pairs_a_second, ",.0f"),
            alone("HTTP, one client, median ms", lone.median_ms, ".2f")
            + verdict(lone.median_ms, targets.cuda_latency_ms, at_most=True),
            alone("HTTP, one client, 99th percentile ms", lone.p99_ms, ".2f"),
            alone("HTTP, one client, slowest since start ms", lone.slowest_ms, ".2f"),
            alone("Seconds to ready", server.seconds_to_ready, ".2f"),
            alone("Resident MB after load", megabytes, ",.0f"),
        ]
        cli.print_table(_AGAINST, rows)
        print(f"\nIn process: {len(sample):,} pairs a call. sentence-transformers: {setting}.")
        return {"jinyi": curve}


def main(
    pairs_file: cli.PairsFile,
    model: ModelOption = "default",
    device: cli.Device = "cpu",
    seconds: Annotated[int, Option(min=1, help="The length of each load.")] = 5,
    chart: Annotated[
        Path | None, Option(dir_okay=False, help="Draw throughput against latency in this PNG.")
    ] = None,
    cache: Annotated[Path, Option(help="Where the peers and their models are kept.")] = Path(
        "runs/peers"
    ),
    prepare: Annotated[bool, Option("--prepare", help="Set the peers up, and stop.")] = False,
) -> None:
    """Time jinyi beside Infinity, sentence-transformers and an OpenVINO int8 loop."""
    if not prepare and not shutil.which("wrk"):
        raise BenchmarkError("wrk is not on the PATH: install it (Debian: apt install wrk)")
    bundle, pairs = Bundle.open(model), load.shuffled_pairs(pairs_file)
    config = encoder_config(bundle)
    peers = Peers(cache, bundle, pairs, device)
    if prepare:
        return
    layers, width = config["num_hidden_layers"], config["hidden_size"]
    title = f"{bundle.id} ({layers} layers of {width}) on {device}, {cpu_count()} cores"
    print(f"{title}; {pairs_file.name}; loads of {seconds} s", flush=True)
    targets = _BASE if width >= _BASE_WIDTH else _COMPACT
    comparison = Comparison(bundle, peers, pairs, seconds, targets)
    clients = [1, 4, 16, 64] if chart else [1, 64]
    curves = comparison.on_cuda(clients) if device == "cuda" else comparison.on_cpu(clients)
    if chart:
        from benchmarks.chart import draw

        draw(curves, title, chart)


if __name__ == "__main__":
    cli.run(main)
