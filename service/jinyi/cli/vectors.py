"""`jinyi vectors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from jinyi.cli import options as o

if TYPE_CHECKING:
    from jinyi.lexicon import Lexicon

app = Typer(help="Build a lexicon of word vectors, for `train --lexicon`.", no_args_is_help=True)


def _report(lexicon: "Lexicon", output: Path) -> None:
    print(f"Wrote {len(lexicon):,} words of width {lexicon.width} to {output}")


@app.command()
def corpus(
    files: o.Files,
    output: o.OutputFolder,
    user_dict: o.UserDict = None,
    width: Annotated[int, Option(min=1)] = 200,
    min_count: Annotated[int, Option(min=1, help="Leave out rarer words.")] = 2,
    epochs: Annotated[int, Option(min=1)] = 10,
    seed: o.Seed = 0,
    text1_column: o.Text1Column = None,
    text2_column: o.Text2Column = None,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
) -> None:
    """Train Word2Vec on pair files, FAQs, or .txt files of one sentence a line."""
    from jinyi.tables import Columns
    from jinyi_training.user_dict import read_user_dict
    from jinyi_training.vectors.corpus import lexicon_from_corpus, read_sentences

    columns = Columns(text1_column, text2_column, None, question_column, answer_column)
    sentences, entries = read_sentences(files, columns), read_user_dict(user_dict)
    _report(lexicon_from_corpus(sentences, output, entries, width, min_count, epochs, seed), output)


@app.command("import")
def import_file(
    file: Annotated[Path, Argument(metavar="FILE", exists=True, dir_okay=False)],
    output: o.OutputFolder,
    limit: Annotated[
        int | None, Option(min=1, max=2**40, help="Read only this many words, from the top.")
    ] = None,
    binary: Annotated[
        bool | None, Option("--binary/--text", help="The format; else binary if named .bin.")
    ] = None,
) -> None:
    """Convert a word2vec file, such as Tencent's: text or binary, gzipped or not."""
    from jinyi_training.vectors.word2vec_file import lexicon_from_file, open_vectors

    with (
        open_vectors(file, ".bin" in file.suffixes if binary is None else binary) as vectors,
        o.progress_bar("Importing", vectors.size(limit)) as advance,
    ):
        lexicon = lexicon_from_file(vectors, output, limit, advance)
    _report(lexicon, output)


@app.command()
def embed(
    model: Annotated[str, Argument(metavar="MODEL", help="A hub name or a folder.")],
    files: o.Files,
    output: o.OutputFolder,
    user_dict: o.UserDict = None,
    width: Annotated[int | None, Option(min=1, help="Reduce to this width by PCA.")] = None,
    min_count: Annotated[int, Option(min=1, help="Leave out rarer words of pairs and FAQs.")] = 1,
    text1_column: o.Text1Column = None,
    text2_column: o.Text2Column = None,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
) -> None:
    """Run a sentence-embedding model over the words of pair files, FAQs, or .txt word lists."""
    from jinyi.tables import Columns
    from jinyi_training.user_dict import read_user_dict
    from jinyi_training.vectors.sentence_model import lexicon_from_model, read_words

    columns = Columns(text1_column, text2_column, None, question_column, answer_column)
    entries = read_user_dict(user_dict)
    words = read_words(files, columns, entries, min_count)
    with o.progress_bar("Embedding", len(words)) as advance:
        lexicon = lexicon_from_model(model, words, output, entries, width, advance)
    _report(lexicon, output)
