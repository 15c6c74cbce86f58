"""Real pairs as HTTP requests, and the clients that send them."""

import itertools
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import orjson

from benchmarks.common import BenchmarkError, Pairs
from benchmarks.servers import Server
from jinyi.tables import read_pairs

_SCRIPT = Path(__file__).with_suffix(".lua")


def shuffled_pairs(path: Path) -> Pairs:
    """In a fixed random order, so that any stretch of them is a fair sample."""
    pairs = [(pair.text1, pair.text2) for pair in read_pairs(path)]
    random.Random(0).shuffle(pairs)
    return pairs


def repeated(pairs: Pairs, count: int) -> Pairs:
    return list(itertools.islice(itertools.cycle(pairs), count))


def one_pair(pairs: Pairs) -> object:
    [(first, second)] = pairs
    return {"text1": first, "text2": second}


def many_pairs(pairs: Pairs) -> object:
    return {"pairs": [one_pair([pair]) for pair in pairs]}


def query_and_documents(pairs: Pairs) -> object:
    return {"query": pairs[0][0], "documents": [second for _, second in pairs]}


class Requests(NamedTuple):
    path: str
    size: int
    bodies: list[bytes]


def requests(path: str, shape: Callable[[Pairs], object], pairs: Pairs, size: int) -> Requests:
    """The pairs, `size` to a request."""
    pairs = repeated(pairs, max(size, len(pairs) // size * size))
    starts = range(0, len(pairs), size)
    return Requests(path, size, [orjson.dumps(shape(pairs[n : n + size])) for n in starts])


class Load(NamedTuple):
    pairs_a_second: float
    median_ms: float
    p99_ms: float
    slowest_ms: float


def under_load(server: Server, sent: Requests, clients: int, seconds: int) -> Load:
    """Each of wrk's clients sends its next request on getting a reply. Any failure is fatal."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\n".join(sent.bodies))
        file.flush()
        command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}", "--timeout", "60", "-s"]
        command += [str(_SCRIPT), str(server.client.base_url.join(sent.path)), "--", file.name]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"wrk failed: {done.stderr}")
    result = json.loads(done.stdout.splitlines()[-1])
    if result["refused"] or result["broken"]:
        raise BenchmarkError(
            f"{sent.path} with {clients} clients: {result['refused']} replies were not 2xx, and "
            f"{result['broken']} connections broke or timed out"
        )
    if not result["answered"]:
        raise BenchmarkError(f"{sent.path} answered nothing in {seconds} s: raise --seconds")
    # Waits behind the requests that wrk abandoned, so that they do not slow the next load.
    server.post(sent.path, sent.bodies[0])
    rate = result["answered"] * sent.size / result["seconds"]
    return Load(rate, result["p50"] / 1e3, result["p99"] / 1e3, result["max"] / 1e3)


def bulk_rate(server: Server, sent: Requests, clients: int, seconds: int) -> float:
    """Pairs a second. These requests take seconds, so each is finished, which wrk does not do."""
    bodies = itertools.cycle(sent.bodies)
    start = time.perf_counter()

    def client(_: int) -> int:
        answered = 0
        while time.perf_counter() - start < seconds:
            server.post(sent.path, next(bodies))
            answered += 1
        return answered

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients))) * sent.size / (time.perf_counter() - start)
