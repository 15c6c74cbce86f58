"""An untrained compact BERT that starts from its teacher's token embeddings."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

from jinyi.bundle import TOKENIZER, Bundle
from jinyi.errors import InputError
from jinyi_training.architectures.base import PairNetwork
from jinyi_training.architectures.knowledge_bert import KnowledgeBert

_HEAD_WIDTH = 64


def write_student(teacher: PairNetwork, folder: Path, layers: int, width: int, seed: int) -> None:
    """Write it as a backbone in Hugging Face format."""
    if width % _HEAD_WIDTH:
        raise InputError(f"--width must be a multiple of {_HEAD_WIDTH}")
    # A teacher without subwords lends no vocabulary. The default model's is bert-base-chinese's.
    source = teacher.folder if isinstance(teacher, KnowledgeBert) else Bundle.open().path
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(source / TOKENIZER))
    torch.manual_seed(seed)
    student = BertModel(
        BertConfig(
            vocab_size=len(tokenizer),
            hidden_size=width,
            num_hidden_layers=layers,
            num_attention_heads=width // _HEAD_WIDTH,
            intermediate_size=4 * width,
            hidden_dropout_prob=0,
            attention_probs_dropout_prob=0,
        )
    )
    if isinstance(teacher, KnowledgeBert):
        table = teacher.bert.get_input_embeddings().weight[: len(tokenizer)]
        _start_from(student.embeddings.word_embeddings.weight, table)
    student.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@torch.no_grad()
def _start_from(own: Tensor, table: Tensor) -> None:
    """Fill `own` with the principal components of `table`, at twice its random scale."""
    centred = table - table.mean(0)
    components = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[: own.shape[1]].T
    own[: len(components), : components.shape[1]] = components * (2 * own.std() / components.std())
