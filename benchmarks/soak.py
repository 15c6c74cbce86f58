"""Overload, fairness and memory figures, from a server that this command starts on loopback.

    python benchmarks/soak.py [--size 0.01] [-- FLAGS OF jinyi serve]

It fails if any reply is of a kind that the service promises never to give.
"""

import argparse
import asyncio
import itertools
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import aiohttp
import httpx
import numpy as np
import orjson
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import TOPICS, random_pairs, serving_process

OVERLOAD = 10
# Twice what the default chat queue holds, so that lone requests can fill it.
MOST_CONNECTIONS = 2048
USUAL_CONNECTIONS = 32


class Call(NamedTuple):
    path: str
    body: bytes = b""
    method: str = "POST"
    expected: int = 200


class Reply(NamedTuple):
    status: int | str
    seconds: float


def scoring(pairs: Sequence[tuple[str, str]]) -> Call:
    items = [{"text1": a, "text2": b} for a, b in pairs]
    if len(items) == 1:
        return Call("/similarity", orjson.dumps(items[0]))
    return Call("/similarity/batch", orjson.dumps({"pairs": items}))


def requests_of(size: int) -> Iterator[Call]:
    return itertools.cycle([scoring(random_pairs(size, seed)) for seed in range(200)])


def mixed_requests() -> Iterator[Call]:
    """Good and bad requests. No text or unknown path repeats, so an unbounded cache shows."""
    rng, pairs = random.Random(0), random_pairs(2000)
    for n in itertools.count():
        (a, b), others = rng.choice(pairs), [text for text, _ in rng.sample(pairs, 6)]
        a += str(n)
        shares = {
            scoring([(a, b)]): 80,
            scoring([(a * 40, b)]): 1,
            scoring([(a, other) for other in others]): 3,
            Call("/rerank", orjson.dumps({"query": a, "documents": others})): 3,
            Call("/faqs/soak/match", orjson.dumps({"query": a})): 3,
            Call("/similarity", orjson.dumps({"text1": a}), expected=422): 4,
            Call("/similarity", a.encode(), expected=422): 3,
            Call(f"/nowhere/{n}", expected=404): 2.9,
            Call("/metrics", method="GET"): 0.1,
        }
        yield rng.choices(list(shares), list(shares.values()))[0]


def spread(replies: Sequence[Reply]) -> str:
    if not replies:
        return "none"
    p50, p99, most = np.percentile([1000 * reply.seconds for reply in replies], [50, 99, 100])
    return f"{len(replies):,} replies, p50 {p50:.1f} ms, p99 {p99:.1f} ms, slowest {most:.1f} ms"


class Soak:
    def __init__(
        self, session: aiohttp.ClientSession, client: httpx.Client, pid: int, size: float
    ) -> None:
        self.session, self.client, self.size = session, client, size
        self.server = psutil.Process(pid)
        self.faults: Counter[str] = Counter()
        self.lone = requests_of(1)
        self.flood_ended = 0.0

    async def send(self, call: Call, may_refuse: bool = False) -> Reply:
        started = time.perf_counter()
        status: int | str
        try:
            async with self.session.request(call.method, call.path, data=call.body) as response:
                await response.read()
                status = response.status
                refused = status == 429 and "Retry-After" in response.headers
        except aiohttp.ClientError as error:
            status, refused = type(error).__name__, False
        if status != call.expected and not (refused and may_refuse):
            self.faults[f"{status} from /{call.path.split('/')[1]}"] += 1
        return Reply(status, time.perf_counter() - started)

    async def chat_until(self, task: asyncio.Future) -> list[Reply]:
        """One lone request at a time, 10 ms apart, until the task ends."""
        replies = []
        while not task.done():
            replies.append(await self.send(next(self.lone)))
            await asyncio.sleep(0.01)
        return replies

    def probe_health(self, task: asyncio.Future) -> list[Reply]:
        """As an orchestrator does, on a new connection each time. Not from the busy event loop."""
        replies = []
        while not task.done():
            started = time.perf_counter()
            try:
                status = self.client.get("/health", headers={"Connection": "close"}).status_code
            except httpx.TransportError as error:
                status = type(error).__name__
            if status != 200:
                self.faults[f"{status} from /health"] += 1
            replies.append(Reply(status, time.perf_counter() - started))
            time.sleep(0.05)
        return replies

    async def capacity(self, calls: Iterator[Call], connections: int, seconds: float) -> float:
        """Requests a second, from clients that each wait for their reply."""
        started, count = time.perf_counter(), 0

        async def sender() -> None:
            nonlocal count
            while time.perf_counter() < started + seconds:
                reply = await self.send(next(calls), may_refuse=True)
                count += reply.status == 200

        await asyncio.gather(*(sender() for _ in range(connections)))
        return count / (time.perf_counter() - started)

    async def flood(self, calls: Iterator[Call], rate: float, seconds: float) -> list[Reply]:
        """Requests on a timetable, whether or not the earlier ones have been answered."""
        started, tasks, free = time.perf_counter(), [], asyncio.Semaphore(MOST_CONNECTIONS)
        while (elapsed := time.perf_counter() - started) < seconds:
            if (ahead := len(tasks) / rate - elapsed) > 0:
                await asyncio.sleep(ahead)
            await free.acquire()
            tasks.append(asyncio.create_task(self.send(next(calls), may_refuse=True)))
            tasks[-1].add_done_callback(lambda _: free.release())
        self.flood_ended = time.perf_counter()
        return await asyncio.gather(*tasks)

    async def overload(self, pairs: int) -> None:
        calls, seconds = requests_of(pairs), max(1, 20 * self.size)
        capacity = await self.capacity(calls, max(8, 64 // pairs), seconds / 4)
        flood = asyncio.create_task(self.flood(calls, OVERLOAD * capacity, seconds))
        probes = asyncio.create_task(asyncio.to_thread(self.probe_health, flood))
        await flood
        while (await self.send(next(self.lone), may_refuse=True)).seconds > 0.05:
            pass
        recovery, replies = time.perf_counter() - self.flood_ended, flood.result()
        offered = len(replies) / seconds
        print(f"Overload with {pairs}-pair requests; capacity {capacity:,.0f} a second")
        print(f"  offered    {offered:,.0f} a second, {offered / capacity:.1f} times capacity")
        for status in sorted({reply.status for reply in replies}, key=str):
            print(f"  {status:<10} {spread([r for r in replies if r.status == status])}")
        print(f"  /health    {spread(await probes)}")
        print(f"  recovery   {recovery:.2f} s from the last request to a lone reply within 50 ms")

    async def chat_during_batch(self) -> None:
        count = max(100, round(10_000 * self.size))
        call = scoring(random_pairs(count))
        idle = await self.chat_until(asyncio.create_task(asyncio.sleep(1)))
        during, batches = [], []
        # One batch is over too soon to give a p99.
        for _ in range(max(1, round(5 * self.size))):
            batch = asyncio.create_task(self.send(call))
            during += await self.chat_until(batch)
            batches.append(batch.result())
        print(f"Lone requests during a {count:,}-pair batch")
        print(f"  before     {spread(idle)}\n  during     {spread(during)}")
        print(f"  the batch  {spread(batches)}")

    async def memory(self) -> None:
        step, calls = max(1, round(20_000 * self.size)), mixed_requests()
        entries = [{"questions": [f"{topic}如何办理"], "answer": topic} for topic in TOPICS]
        await self.send(Call("/faqs/soak", orjson.dumps({"entries": entries}), "PUT"))

        async def sender(share: Iterator[Call]) -> None:
            for call in share:
                await self.send(call)

        print(f"Resident memory over {10 * step:,} mixed requests")
        for tenth in range(1, 11):
            share = itertools.islice(calls, step)
            await asyncio.gather(*(sender(share) for _ in range(USUAL_CONNECTIONS)))
            processes = [self.server, *self.server.children(recursive=True)]
            resident = sum(process.memory_info().rss for process in processes)
            print(f"  {tenth * step:<10,} {resident / 2**20:.1f} MiB")


async def run(client: httpx.Client, pid: int, size: float, minutes: float) -> Counter[str]:
    async with (
        asyncio.timeout(60 * minutes),
        aiohttp.ClientSession(
            str(client.base_url),
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Content-Type": "application/json"},
        ) as session,
    ):
        soak = Soak(session, client, pid, size)
        # Memory goes first: a leak could hide in what the floods allocate and free.
        await soak.memory()
        await soak.chat_during_batch()
        await soak.overload(pairs=64)
        await soak.overload(pairs=1)
        return soak.faults


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", type=float, default=1, help="a share of the full run")
    parser.add_argument("--minutes", type=float, default=20, help="give up after this long")
    parser.add_argument("flags", nargs="*", help="flags of jinyi serve, after --")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    # The server inherits this.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MOST_CONNECTIONS), hard))
    with tempfile.TemporaryDirectory() as folder:
        own = {
            "JINYI_HOST": "127.0.0.1",
            "JINYI_API_KEY": "",
            "JINYI_DATABASE_URL": f"sqlite:///{folder}/faqs.db",
        }
        with serving_process(Path(folder, "log"), *options.flags, env=own) as (server, client):
            model = client.get("/models").json()["models"][0]
            print(f"{model['id']} on {model['device']}, {psutil.cpu_count()} cores with the client")
            try:
                faults = asyncio.run(run(client, server.pid, options.size, options.minutes))
            except TimeoutError:
                sys.exit(f"error: not finished after {options.minutes:g} minutes")
    if faults:
        sys.exit(f"error: unexpected replies: {dict(faults)}")
    print("Every reply was as expected, or under overload a 429 with Retry-After")


if __name__ == "__main__":
    main()
