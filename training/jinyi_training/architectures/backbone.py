"""A pretrained encoder, and the files that every architecture built on one keeps."""

import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from jinyi.bundle import LEXICON, TOKENIZER, Bundle
from jinyi.errors import InputError
from jinyi.lexicon import Lexicon
from jinyi.text.segment import store_user_dict, stored_user_dict
from jinyi_training.options import TrainOptions
from jinyi_training.user_dict import read_user_dict


def _loading() -> dict[str, Any]:
    # On CPU the fused attention's backward pass takes a third of a step on short sentences.
    attention = {} if torch.cuda.is_available() else {"attn_implementation": "eager"}
    return {"dtype": torch.float32} | attention


def pretrained(name: str, folder: Path) -> tuple[Any, nn.Linear | None]:
    """Load a hub name or a folder, and store its tokenizer in `folder`.

    Also returns its classifier if it is a BERT that already scores pairs with one logit.
    """
    transformers.logging.set_verbosity_error()
    try:
        config = AutoConfig.from_pretrained(name)
        tokenizer: Any = AutoTokenizer.from_pretrained(name)
        tokenizer.backend_tokenizer.save(str(folder / TOKENIZER), pretty=False)
        if config.architectures == ["BertForSequenceClassification"] and config.num_labels == 1:
            model = AutoModelForSequenceClassification.from_pretrained(name, **_loading())
            return model.bert, model.classifier
        return AutoModel.from_pretrained(name, **_loading()), None
    except (OSError, ValueError) as error:
        raise InputError(f"--backbone {name} cannot be loaded: {error}") from error


def described(encoder: Any) -> dict[str, Any]:
    """The encoder's configuration, without the path that it was read from."""
    return {k: v for k, v in encoder.config.to_diff_dict().items() if not k.startswith("_")}


def untrained(description: dict[str, Any]) -> Any:
    return AutoModel.from_config(AutoConfig.for_model(**description), **_loading())


def store_knowledge(folder: Path, options: TrainOptions, start: Bundle | None) -> None:
    """Copy in the lexicon, and every user dictionary that its words or the user rely on."""
    lexicon = options.lexicon or (start.path / LEXICON if start else None)
    entries = stored_user_dict(start.path) if start else []
    if options.lexicon:
        Lexicon(options.lexicon)
        entries += stored_user_dict(options.lexicon)
    store_user_dict(folder, entries + read_user_dict(options.user_dict))
    if lexicon and lexicon.exists():
        shutil.copytree(lexicon, folder / LEXICON, copy_function=shutil.copyfile)


def on_grid(feed: dict[str, NDArray[Any]], *names: str) -> dict[str, Tensor]:
    """The named per-token arrays of a packed batch, padded to [B, S], and their `mask`."""
    grid, mask = feed["grid"], feed["mask"]
    padded = {name: torch.from_numpy(feed[name][grid] * mask).long() for name in names}
    return padded | {"mask": torch.from_numpy(mask).long()}
