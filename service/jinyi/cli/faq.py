"""`jinyi faq`. It uses the database that `jinyi serve` uses, whether or not that is running."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from jinyi.cli import options as o

if TYPE_CHECKING:
    from jinyi.faq.entries import Entry, Summary
    from jinyi.faq.store import Store

app = Typer(
    help="Store FAQs and match questions to them. JINYI_DATABASE_URL names the database.",
    no_args_is_help=True,
)


@contextmanager
def _store() -> Iterator["Store"]:
    from jinyi.faq.store import Store

    store = Store(os.environ.get("JINYI_DATABASE_URL"))
    with closing(store.database):
        yield store


def _read(file: Path, question: str | None, answer: str | None) -> list["Entry"]:
    from jinyi.faq.entries import checked_entries
    from jinyi.tables import Columns, read_faq

    return checked_entries(read_faq(file, Columns(question=question, answer=answer)))


def _print(summary: "Summary") -> None:
    print(f"{summary.name}: {summary.entries:,} entries, {summary.phrasings:,} phrasings")


@app.command()
def load(
    name: str,
    file: Annotated[Path, Argument(exists=True, dir_okay=False)],
    model: o.ModelOption = "default",
    device: o.Device = "auto",
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
) -> None:
    """Create or replace an FAQ from a table or JSON."""
    from jinyi.faq.library import Library
    from jinyi.models.base import run_all

    entries = _read(file, question_column, answer_column)
    loaded = o.load_matcher(model, device).model
    with _store() as store, o.progress_bar("Embedding") as advance:
        library = Library(store, loaded, lambda embedder, texts: run_all(embedder, texts, advance))
        summary = library.replace(name, entries)
    _print(summary)


@app.command("list")
def list_faqs() -> None:
    """List the stored FAQs."""
    with _store() as store:
        for summary in store.summaries():
            _print(summary)


@app.command()
def export(
    name: str,
    output: Annotated[Path, Option("--output", "-o", help="A .csv, .tsv, .xlsx or .json(l) file.")],
) -> None:
    """Save an FAQ as a file that `load` reads back."""
    from jinyi.tables import FaqRow, write_faq

    with _store() as store:
        write_faq([FaqRow(*entry) for entry in store.entries(name)], output)


@app.command("set")
def set_entry(
    name: str,
    id: str,
    question: Annotated[list[str], Option("--question", "-q", help="A phrasing; repeat it.")],
    answer: Annotated[str, Option("--answer", "-a")],
) -> None:
    """Add an entry, or replace the one with this id."""
    from jinyi.faq.entries import Entry, checked_entry

    with _store() as store:
        _print(store.set_entry(name, id, checked_entry(Entry(id, question, answer))))


@app.command()
def delete(
    name: str, entry: Annotated[str | None, Option(metavar="ID", help="Only this entry.")] = None
) -> None:
    """Delete an FAQ, or one of its entries."""
    with _store() as store:
        if entry is None:
            store.delete(name)
        else:
            _print(store.set_entry(name, entry, None))


@app.command()
def match(
    name: str,
    queries: Annotated[list[str], Argument(metavar="QUERY...")],
    top_k: Annotated[int, Option(min=1, max=30)] = 3,
    model: o.ModelOption = "default",
    device: o.Device = "auto",
) -> None:
    """Match messages, and print a line of JSON for each."""
    from jinyi.faq.library import Library
    from jinyi.faq.matching import Search, match_all
    from jinyi.text.normalize import checked

    texts = [checked(query, "the query") for query in queries]
    loaded = o.load_matcher(model, device).model
    with _store() as store:
        library = Library(store, loaded)
        index = library.index(name)
    for outcome in match_all(library.retriever, [Search(index, text, top_k) for text in texts]):
        print(json.dumps(outcome.as_json(loaded), ensure_ascii=False))


@app.command()
def check(
    source: Annotated[str, Argument(metavar="FILE|NAME", help="A file, or else a stored FAQ.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write; without it, CSV on stdout.")
    ] = None,
    threshold: Annotated[
        float, Option(min=0, max=1, help="The pair score from which two questions are close.")
    ] = 0.9,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 if anything is found.")] = False,
    model: o.ModelOption = "default",
    device: o.Device = "auto",
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
) -> None:
    """List repeated questions, and near-identical questions with different answers."""
    from jinyi.errors import InputError, NotFoundError
    from jinyi.faq.check import Finding
    from jinyi.faq.check import check as find
    from jinyi.faq.library import Library, index_of
    from jinyi.tables.writing import open_writer

    loaded = o.load_matcher(model, device).model
    if Path(source).is_file():
        index = index_of(_read(Path(source), question_column, answer_column), loaded.embedder)
    else:
        try:
            with _store() as store:
                index = Library(store, loaded).index(source)
        except (InputError, NotFoundError):
            raise NotFoundError(f"{source!r} is neither a file nor a stored FAQ") from None
    with o.progress_bar("Checking", index.phrasings) as advance:
        findings, truncation_note = find(index, loaded, threshold, advance)
    with open_writer(output, list(Finding._fields)) as write:
        write([list(found._replace(score=round(found.score, 6))) for found in findings])
    if truncation_note:
        o.note(truncation_note)
    o.note(f"{len(findings):,} found among {index.phrasings:,} phrasings")
    if strict and findings:
        raise Exit(1)
