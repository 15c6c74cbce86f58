"""FAQ matching: its accuracy, its constants and its speed. Run as `python -m benchmarks.faq`.

A phrasing is a query twice: with only itself left out of the FAQ (in scope), and with its whole
entry left out (out of scope). The figures weigh the second kind as a fifth of all queries.
"""

import copy
import json
import os
import random
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from typer import Option, Typer

from benchmarks.common import seconds_a_call
from benchmarks.servers import JINYI, serving
from jinyi.cli import options as o
from jinyi.faq.entries import Entry, checked_entries
from jinyi.faq.index import Index, Indexed
from jinyi.faq.library import index_of
from jinyi.faq.matching import (
    SHORTLIST,
    Outcome,
    Retriever,
    Search,
    Shortlist,
    decide,
    evidence,
    probabilities,
)
from jinyi.faq.weights import Weights
from jinyi.models.base import run_all
from jinyi.models.pair import PairModel, Scored
from jinyi.tables import read_faq, read_lines
from jinyi.text.normalize import normalize

DATA = Path(__file__).parent / "data"
CACHE = Path(__file__).parents[1] / "runs" / "faq"
SHARES = {"in scope": 0.8, "out of scope": 0.2, "off topic": 0.1}
# The aim is 95% on other FAQs, so the FAQs that chose the threshold must show more.
PRECISION = 0.97
# Too few queries score higher than this for their precision to mean anything.
HIGHEST_THRESHOLD = 0.85
OFF_TOPIC_REFUSED = 0.95

app = Typer(help=__doc__, no_args_is_help=True, add_completion=False, rich_markup_mode=None)


class Trial(NamedTuple):
    kind: str
    truth: str | None
    shortlist: Shortlist
    scored: list[Scored]


def _searches(faq: Index, most: int | None) -> Iterator[tuple[str, str | None, Search]]:
    items, rng = list(faq), random.Random(0)

    def without(query: str, entry_id: str | None = None) -> Search:
        """The query, against at most `most` other phrasings of each entry."""
        kept = []
        for position, entry, texts, vectors in items:
            rows = [row for row, text in enumerate(texts) if text != query]
            rows = rng.sample(rows, most) if most and len(rows) > most else rows
            if rows and entry.id != entry_id:
                thinned = entry._replace(questions=[entry.questions[row] for row in rows])
                kept.append(Indexed(position, thinned, [texts[r] for r in rows], vectors[rows]))
        return Search(Index().changed(kept), query)

    for item in items:
        for text in item.texts:
            if len(set(item.texts)) > 1:
                yield "in scope", item.entry.id, without(text)
            yield "out of scope", None, without(text, item.entry.id)
    for _, line in read_lines(DATA / "off-topic.txt"):
        yield "off topic", None, without(normalize(line))


def _trials(retriever: Retriever, file: Path, most: int | None) -> list[Trial]:
    faq = index_of(checked_entries(read_faq(file)), retriever.embedder)
    found = [
        (kind, truth, run_all(retriever, [search])[0]._replace(search=search._replace(faq=Index())))
        for kind, truth, search in _searches(faq, most)
    ]
    cache = CACHE / f"{retriever.model.bundle.id}.json"
    known = {(a, b): s for a, b, s in json.loads(cache.read_text())} if cache.exists() else {}
    new = list({min(p, p[::-1]) for *_, shortlist in found for p in shortlist.pairs} - set(known))
    known |= {p: r.score for p, r in zip(new, run_all(retriever.model, new), strict=True)}
    CACHE.mkdir(parents=True, exist_ok=True)
    cache.write_text(json.dumps([[*pair, score] for pair, score in known.items()]))
    return [
        Trial(kind, truth, short, [Scored(known[min(p, p[::-1])], False) for p in short.pairs])
        for kind, truth, short in found
    ]


def _figures(trials: Sequence[Trial], weights: Weights) -> dict[str, float]:
    results: dict[str, list[tuple[Outcome, bool]]] = {kind: [] for kind in SHARES}
    for trial in trials:
        outcome = decide(trial.shortlist, trial.scored, weights)
        results[trial.kind].append((outcome, outcome.matches[0].id == trial.truth))

    def share(kind: str, decision: str | None = None, right: bool = False) -> float:
        hits = [decision in (None, r.decision) and (ok or not right) for r, ok in results[kind]]
        return statistics.fmean(hits) if hits else float("nan")

    answered = sum(SHARES[kind] * share(kind, "answer") for kind in ("in scope", "out of scope"))
    return {
        "top-1": share("in scope", right=True),
        "precision": SHARES["in scope"] * share("in scope", "answer", True) / max(answered, 1e-9),
        "answered": answered,
        "in:answer": share("in scope", "answer"),
        "in:none": share("in scope", "none"),
        "out:none": share("out of scope", "none"),
        "off:none": share("off topic", "none"),
    }


def _fit(trials: Sequence[Trial]) -> Weights:
    """The weights under which the right entry, or "none of them", is likeliest."""
    from scipy.optimize import minimize

    signals = [
        list(map(evidence, t.shortlist.candidates, t.shortlist.by_candidate(t.scored)))
        for t in trials
    ]
    names = [name for name in signals[0][0] if any(row[0][name] for row in signals)]
    x = np.array([[[found[name] for name in names] for found in row] for row in signals])
    right = np.array([[c.entry.id == t.truth for c in t.shortlist.candidates] for t in trials])
    kinds = np.array([trial.kind for trial in trials])
    mass = sum((kinds == kind) * share / (kinds == kind).sum() for kind, share in SHARES.items())

    def loss(w: np.ndarray) -> float:
        p = probabilities(x @ w[:-1] + w[-1])
        likelihood = np.where(right.any(1), (p * right).sum(1), 1 - p.sum(1))
        # The penalty spreads weight over signals that agree, which carries over to other FAQs.
        penalty = 0.005 * np.square(w[:-1] * x.std((0, 1))).sum()
        return float(penalty - mass @ np.log(likelihood + 1e-12))

    # More likeness is never evidence against an entry.
    bounds = [(0, None)] * len(names) + [(None, None)]
    *w, bias = minimize(loss, np.zeros(len(names) + 1), bounds=bounds).x.round(2).tolist()
    totals = probabilities(x @ w + bias).sum(1)
    clarify = round(float(np.quantile(totals[kinds == "off topic"], OFF_TOPIC_REFUSED)), 2)
    weights = Weights(dict(zip(names, w, strict=True)), bias, HIGHEST_THRESHOLD, max(0.3, clarify))
    options = (weights._replace(answer=n / 100) for n in range(60, round(100 * HIGHEST_THRESHOLD)))
    return next((c for c in options if _figures(trials, c)["precision"] >= PRECISION), weights)


def _retrievers(model: PairModel) -> dict[str, Retriever]:
    lexical = copy.copy(model)
    lexical.embedder = None
    return {"WITH_EMBEDDING": Retriever(model), "WITHOUT_EMBEDDING": Retriever(lexical)}


@app.command()
def accuracy(
    files: o.Files,
    model: o.ModelOption = "default",
    phrasings: Annotated[int | None, Option(min=1, help="Keep this many an entry.")] = None,
) -> None:
    """Leave-one-out top-1, the precision of `answer`, and the share of each decision."""
    retriever = Retriever(o.load_matcher(model, "cpu").model)
    o.print_figures(
        {f.name: _figures(_trials(retriever, f, phrasings), retriever.weights) for f in files}
    )


@app.command()
def tune(files: o.Files, model: o.ModelOption = "default") -> None:
    """Print the constants of service/jinyi/faq/weights.py, fitted to whole and thinned FAQs."""
    for name, retriever in _retrievers(o.load_matcher(model, "cpu").model).items():
        sets = {
            f"{file.name}, {most or 'all'} an entry": _trials(retriever, file, most)
            for file in files
            for most in (None, 2, 1)
        }
        trials = [trial for some in sets.values() for trial in some]
        weights = _fit([t for t in trials if len(t.shortlist.candidates) == SHORTLIST])
        o.print_figures({label: _figures(some, weights) for label, some in sets.items()})
        print(f"{name} = {weights}\n")


@app.command()
def speed(phrasings: int = 100_000, queries: int = 300, model: o.ModelOption = "default") -> None:
    """Time an upload, lone matches and one entry's change, through HTTP."""
    rng = random.Random(0)
    seeds = [entry for file in sorted(DATA.glob("faq-*.jsonl")) for entry in read_faq(file)]
    letters = sorted({letter for seed in seeds for text in seed.questions for letter in text})

    def generated(number: int) -> Entry:
        brand = "".join(rng.choices(letters, k=4))
        texts = rng.sample(rng.choice(seeds).questions, 5)
        return Entry(str(number), [brand + text for text in texts], f"答案{number}")

    entries = [generated(number) for number in range(phrasings // 5)]
    command = [*JINYI, "serve", "--model", model, "--device", "cpu"]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JINYI_DATABASE_URL": f"sqlite:///{folder}/faq.db"}
        with serving(command, "/ready", environment=environment) as server:

            def timed(method: str, path: str, body: object) -> float:
                send, url = server.client.request, f"/faqs/speed{path}"
                return 1000 * seconds_a_call(
                    lambda: send(method, url, json=body).raise_for_status()
                )

            def match() -> float:
                return timed("POST", "/match", {"query": "请问" + rng.choice(entries).questions[0]})

            def change() -> float:
                entry = generated(rng.randrange(len(entries)))
                return timed("PUT", f"/entries/{entry.id}", entry._asdict()) + match()

            upload = timed("PUT", "", {"entries": [entry._asdict() for entry in entries]})
            print(f"upload of {5 * len(entries):,} phrasings: {upload / 1000:.1f} s")
            before = sum(server.process.cpu_times()[:2])
            median, p99 = np.percentile([match() for _ in range(queries)], [50, 99])
            cpu = 1000 * (sum(server.process.cpu_times()[:2]) - before) / queries
            print(f"match: median {median:.1f} ms, p99 {p99:.1f} ms, {cpu:.1f} ms of CPU")
            changes = statistics.median(change() for _ in range(10))
            print(f"one entry's change, with the next match: median {changes:.0f} ms")
            print(f"resident memory: {server.megabytes():.0f} MB")


if __name__ == "__main__":
    app()
