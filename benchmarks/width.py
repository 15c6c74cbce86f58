"""Each feature through each interface, at a usual size and at ten times that. Needs Linux.

Growth is the larger time over the smaller: about 10 is linear, and less means a fixed cost.
"""

import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, NamedTuple
from unittest import mock

import numpy as np
import orjson
from typer import Option

from benchmarks import cli, load
from benchmarks.common import BenchmarkError, Pairs, note, seconds_a_call
from benchmarks.servers import JINYI, Server, serving_jinyi
from jinyi import Matcher, TruncationWarning
from jinyi.bundle import Bundle
from jinyi.engine import TOKEN_BUDGET, stream_count

_PEAK = Path(__file__).with_name("peak.py")
_SHORTEST_TIMING = 0.3
_VECTOR_WIDTH = 200
_HEADER = ["Feature", "Through", "Size", "Usual", "Ten times", "Growth"]


class Timing(NamedTuple):
    seconds: float
    megabytes: float | None = None

    def describe(self, count: int | None = None) -> str:
        parts = [f"{self.seconds:,.2f} s" if self.seconds >= 1 else f"{self.seconds * 1e3:.1f} ms"]
        parts += [f"{count / self.seconds:,.0f}/s"] if count else []
        parts += [f"{self.megabytes:,.0f} MB"] if self.megabytes else []
        return ", ".join(parts)


Row = list[str]


def once(feature: str, through: str, timing: Timing) -> Row:
    return [feature, through, "", timing.describe()]


def scaled(feature: str, through: str, size: int, unit: str, time: Callable[[int], Timing]) -> Row:
    usual, large = time(size), time(10 * size)
    timings = usual.describe(size), large.describe(10 * size)
    return [feature, through, f"{size:,} {unit}", *timings, f"{large.seconds / usual.seconds:.1f}"]


def command(*arguments: object) -> Timing:
    words = [*JINYI, *map(str, arguments)]
    done = subprocess.run([sys.executable, _PEAK, *words], capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"{' '.join(words)} failed:\n{done.stderr}")
    return Timing(*map(float, done.stdout.split()))


def call(function: Callable[..., object], *arguments: object) -> Timing:
    return Timing(seconds_a_call(partial(function, *arguments), _SHORTEST_TIMING))


def post(server: Server, path: str, body: object) -> Timing:
    return call(server.post, path, orjson.dumps(body))


def import_vectors(scratch: Path, words: int) -> Timing:
    """From word2vec text, as Tencent's vectors come."""
    values = np.random.default_rng(0).normal(0, 0.2, (100, _VECTOR_WIDTH))
    vectors = [" ".join(f"{value:.6f}" for value in row) for row in values]
    with (scratch / "vectors.txt").open("w", encoding="utf-8") as file:
        file.write(f"{words} {_VECTOR_WIDTH}\n")
        file.writelines(f"词{n} {vectors[n % len(vectors)]}\n" for n in range(words))
    return command("vectors", "import", file.name, "-o", scratch / "lexicon")


def fine_tune(scratch: Path, pairs: Pairs, count: int) -> Timing:
    """The default model for one epoch, with its export. Texts of like length count as similar."""
    source = scratch / "labelled.jsonl"
    rows = (
        load.one_pair([p]) | {"label": int(abs(len(p[0]) - len(p[1])) < 2)}
        for p in load.repeated(pairs, count)
    )
    source.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
    return command("train", source, "-o", scratch / "tuned", "--epochs", 1)


@dataclass
class Width:
    """The features of one bundle."""

    bundle: Bundle
    device: str
    pairs: Pairs
    scratch: Path
    file_rows: int

    def _some(self, count: int) -> Pairs:
        return load.repeated(self.pairs, count)

    def _texts(self, count: int) -> list[str]:
        return [second for _, second in self._some(count)]

    def _long_pair(self, characters: int) -> tuple[str, str]:
        first, second = ("。".join(side) for side in zip(*self._some(characters), strict=True))
        return first[:characters], second[:characters]

    def _command(self, *arguments: object) -> Timing:
        return command(*arguments, "--model", self.bundle.path, "--device", self.device)

    def _score_file(self, rows: int) -> Timing:
        source, target = self.scratch / "pairs.jsonl", self.scratch / "scored.csv"
        lines = (orjson.dumps(load.one_pair([pair])) + b"\n" for pair in self._some(rows))
        source.write_bytes(b"".join(lines))
        target.unlink(missing_ok=True)
        return self._command("score", source, "-o", target)

    def rows(self) -> Iterator[Row]:
        finds_entities = self.bundle.manifest.task == "entities"
        with serving_jinyi(self.bundle.path, self.device) as server:
            yield once("Start-up", "/ready", Timing(server.seconds_to_ready, server.megabytes()))
            yield from self._entities(server) if finds_entities else self._http(server)
            yield ["After these requests", "HTTP", "", "", f"{server.megabytes():,.0f} MB"]
        if not finds_entities:
            matcher = Matcher.load(self.bundle.path, self.device)
            yield from self._python(matcher)
            yield from self._command_line(matcher)

    def _command_line(self, matcher: Matcher) -> Iterator[Row]:
        size, score_file = self.file_rows // 10, cache(self._score_file)
        yield once("One pair", "jinyi compare", self._command("compare", *self.pairs[0]))
        yield scaled("A file", "jinyi score", size, "rows", score_file)
        a_pair = call(matcher.score_pairs, self._some(size)).seconds / size
        shares = [f"{a_pair * rows / score_file(rows).seconds:.0%}" for rows in (size, 10 * size)]
        yield ["Its rate against Matcher's", "jinyi score", "with start-up", *shares]

    def _entities(self, server: Server) -> Iterator[Row]:
        def many(count: int) -> Timing:
            return post(server, "/entities", {"texts": self._texts(count)})

        def long(characters: int) -> Timing:
            return post(server, "/entities", {"texts": self._long_pair(characters)[:1]})

        yield once("One text", "/entities", many(1))
        yield scaled("Texts", "/entities", 100, "texts", many)
        yield scaled("A long text", "/entities", 1000, "characters", long)

    def _http(self, server: Server) -> Iterator[Row]:
        query = self.pairs[0][0]

        def row(what: str, path: str, size: int, unit: str, body: Callable[[int], object]) -> Row:
            return scaled(what, path, size, unit, lambda n: post(server, path, body(n)))

        def against(field: str) -> Callable[[int], object]:
            return lambda count: {"query": query, field: self._texts(count)}

        def sentences(count: int) -> object:
            return {"inputs": {"source_sentence": query, "sentences": self._texts(count)}}

        def long(characters: int) -> object:
            return load.one_pair([self._long_pair(characters)])

        one, batch = "/similarity", "/similarity/batch"
        yield once("One pair", one, post(server, one, load.one_pair(self._some(1))))
        yield row("Long texts", one, 100, "characters", long)
        yield row("Longer texts", one, 1000, "characters", long)
        yield row("Pairs", batch, 100, "pairs", lambda n: load.many_pairs(self._some(n)))
        yield row("One query", batch, 1000, "candidates", against("candidates"))
        yield row("Rerank, Cohere and Jina", "/v2/rerank", 64, "documents", against("documents"))
        yield row("Rerank, TEI", "/rerank", 64, "texts", against("texts"))
        yield row("Sentences, TEI", one, 64, "sentences", sentences)

    def _python(self, matcher: Matcher) -> Iterator[Row]:
        query = self.pairs[0][0]

        def long(characters: int) -> Timing:
            return call(matcher.score, *self._long_pair(characters))

        def many(count: int) -> Timing:
            return call(matcher.score_pairs, self._some(count))

        def against(count: int) -> Timing:
            return call(matcher.score_pairs, [(query, text) for text in self._texts(count)])

        yield once("Start-up", "Matcher.load", call(Matcher.load, self.bundle.path, self.device))
        yield once("One pair", "Matcher.score", call(matcher.score, *self.pairs[0]))
        yield scaled("Long texts", "Matcher.score", 100, "characters", long)
        yield scaled("Longer texts", "Matcher.score", 1000, "characters", long)
        yield scaled("One query", "Matcher.score_pairs", 1000, "candidates", against)
        yield scaled("Pairs", "Matcher.score_pairs", 1000, "pairs", many)

        # With a GPU's batches and threads, and no time for its graph: the most that a GPU can give.
        with mock.patch.multiple(
            matcher.model,
            budget=TOKEN_BUDGET["cuda"],
            streams=stream_count("cuda"),
            logits=lambda batch: np.zeros(len(batch.pairs)),
        ):
            yield scaled("Pairs, the host's part", "Matcher.score_pairs", 1000, "pairs", many)


def main(
    pairs_file: cli.PairsFile,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="DIR", help="A bundle of any architecture. Repeat for several."),
    ] = None,
    device: cli.Device = "cpu",
    rows: Annotated[
        int, Option(min=10, max=1_000_000, help="The larger file for `jinyi score`.")
    ] = 50_000,
    words: Annotated[
        int, Option(min=10, help="The larger file for `jinyi vectors import`.")
    ] = 100_000,
) -> None:
    """Time each feature through HTTP, Python and the command line."""
    warnings.simplefilter("ignore", TruncationWarning)
    bundles = [Bundle.open(model) for model in models or ["default"]]
    pairs = load.shuffled_pairs(pairs_file)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        vectors = partial(import_vectors, scratch)
        general = [
            once("Help (target: 300 ms)", "jinyi --help", min(command("--help") for _ in range(3))),
            scaled("Fine-tuning", "jinyi train", 200, "pairs", partial(fine_tune, scratch, pairs)),
            scaled("Word vectors", "jinyi vectors import", words // 10, "words", vectors),
        ]
        cli.print_table(_HEADER, general)
        for bundle in bundles:
            note(f"Timing {bundle.id}")
            measured = list(Width(bundle, device, pairs, scratch, rows).rows())
            print(f"\n{bundle.id} ({bundle.manifest.architecture}) on {device}")
            cli.print_table(_HEADER, measured)


if __name__ == "__main__":
    cli.run(main)
