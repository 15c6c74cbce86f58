"""The `jinyi` command. Subcommands import what they need as they run, so that `--help` is quick."""

import logging
import sys

import typer

from jinyi.cli import distill, evaluate, faq, score, serve, train, vectors
from jinyi.errors import JinyiError

_TRAINING_MODULES = {
    "accelerate",
    "gensim",
    "onnx",
    "onnxscript",
    "safetensors",
    "sentence_transformers",
    "sklearn",
    "torch",
    "transformers",
}

app = typer.Typer(
    help="Tell whether two Chinese sentences ask the same thing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# Its flags are the fields of Settings, which parses them itself.
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(serve.serve)
for command in (
    score.compare,
    score.score,
    evaluate.evaluate,
    evaluate.calibrate,
    train.train,
    train.export,
    distill.distill,
):
    app.command()(command)
app.add_typer(vectors.app, name="vectors")
app.add_typer(faq.app, name="faq")


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("jinyi_training").setLevel(logging.INFO)
    try:
        app()
    except JinyiError as error:
        sys.exit(f"error: {error.message}")
    except OSError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in _TRAINING_MODULES:
            raise
        sys.exit('error: this command needs the train extra: in a clone, pip install ".[train]"')
