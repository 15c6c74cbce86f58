"""`jinyi vectors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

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
