"""A pretrained encoder, and the files that every architecture built on one keeps."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils.hub import cached_file

from jinyi.bundle import LEXICON, TOKENIZER, Bundle, Graphs
from jinyi.engine import Feed
from jinyi.errors import InputError
from jinyi.lexicon import Lexicon
from jinyi.text.segment import store_user_dict, stored_user_dict
from jinyi_training.graphs.bert import PackedBert, write_packed
from jinyi_training.graphs.general import states, write_padded
from jinyi_training.options import TrainOptions
from jinyi_training.user_dict import read_user_dict

# Their own tokenizers have no vocab.txt. Chinese checkpoints that have one mean BERT's.
_BORROW_BERT_TOKENIZER = {"albert", "bart", "mbart", "roberta"}


def _loading() -> dict[str, Any]:
    # On CPU the fused attention's backward pass takes a third of a step on short sentences.
    attention = {} if torch.cuda.is_available() else {"attn_implementation": "eager"}
    return {"dtype": torch.float32, "trust_remote_code": False} | attention


def pretrained(name: str, folder: Path) -> tuple[Any, nn.Linear | None]:
    """Load a hub name or a folder, and store its tokenizer in `folder`.

    Also returns its classifier if it is a BERT that already scores pairs with one logit.
    """
    transformers.logging.set_verbosity_error()
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        tokenizer = _tokenizer(name, config)
        if config.architectures == ["BertForSequenceClassification"] and config.num_labels == 1:
            model = AutoModelForSequenceClassification.from_pretrained(name, **_loading())
            encoder, classifier = model.bert, model.classifier
        else:
            encoder, classifier = _encoder(AutoModel.from_pretrained(name, **_loading())), None
        if obstacle := _obstacle(encoder, tokenizer):
            raise ValueError(obstacle)
        tokenizer.backend_tokenizer.save(str(folder / TOKENIZER), pretty=False)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"--backbone {name} cannot be loaded: {error}") from error
    return encoder, classifier


def _tokenizer(name: str, config: Any) -> Any:
    kind: Any = AutoTokenizer
    if config.model_type in _BORROW_BERT_TOKENIZER:
        with suppress(OSError):
            if cached_file(name, "vocab.txt"):
                kind = transformers.BertTokenizer
    return kind.from_pretrained(name, trust_remote_code=False)


def _encoder(model: Any) -> Any:
    """BART without its decoder, and so without the tied weights that a checkpoint cannot hold."""
    return model.get_encoder() if model.config.is_encoder_decoder else model


def _obstacle(encoder: Any, tokenizer: Any) -> str | None:
    """Why this model would learn nothing or break a promise, found before the training."""
    config = encoder.config
    # Without its files, transformers makes a tokenizer of the special tokens alone.
    if not tokenizer.is_fast or tokenizer.vocab_size <= len(tokenizer.all_special_ids) + 1:
        return "it needs a tokenizer.json or a vocab.txt"
    if not hasattr(config, "max_position_embeddings"):
        return f"{config.model_type} is not a text encoder that states max_position_embeddings"
    if tokenizer.vocab_size > config.vocab_size:
        return f"its tokenizer has {tokenizer.vocab_size} tokens and its model {config.vocab_size}"
    if str(getattr(config, "position_embedding_type", "")).startswith("relative_key"):
        return "transformers ignores its relative position embeddings"
    if packs(config):
        return None
    ids = torch.arange(5, 13).expand(2, -1)
    mask = torch.tensor([[1] * 4 + [0] * 4, [1] * 8])
    with torch.no_grad():
        padded, longer = states(encoder, ids, 0 * ids, mask)
        [alone] = states(encoder, ids[:1, :4], 0 * ids[:1, :4], mask[:1, :4])
    if not torch.allclose(padded[:4], alone, atol=1e-3):
        return "its output changes with padding, so a score would depend on its batch"
    if torch.equal(padded[0], longer[0]):
        return "it reads from left to right only: choose an encoder"
    return None


def packs(config: Any) -> bool:
    """Whether the packed graph computes this model."""
    return bool(
        config.model_type == "bert"
        and config.hidden_act == "gelu"
        and config.type_vocab_size > 1
        and not config.is_decoder
    )


def write_graphs(
    folder: Path,
    encoder: Any,
    heads: Mapping[str, tuple[Callable[[PackedBert], None], Sequence[Feed]]],
) -> dict[str, Graphs]:
    """Each head's graphs, as for `write_packed`: packed for BERT, padded for any other encoder."""
    if packs(encoder.config):
        return write_packed(folder, encoder.config, heads)
    return write_padded(folder, encoder, {name: head for name, (head, _) in heads.items()})


def described(encoder: Any) -> dict[str, Any]:
    """The encoder's configuration, without the path that it was read from."""
    return {k: v for k, v in encoder.config.to_diff_dict().items() if not k.startswith("_")}


def untrained(description: dict[str, Any]) -> Any:
    return _encoder(AutoModel.from_config(AutoConfig.for_model(**description), **_loading()))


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
