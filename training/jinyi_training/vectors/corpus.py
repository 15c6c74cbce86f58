"""Word2Vec on the user's own text, for domain vectors."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from gensim.models import Word2Vec
from numpy.typing import NDArray

from jinyi.bundle import staged
from jinyi.errors import TableError
from jinyi.lexicon import FILES, Lexicon, write_lexicon
from jinyi.tables import Columns, is_faq, read_faq, read_lines, read_pairs
from jinyi.text.normalize import normalize
from jinyi.text.segment import Segmenter, store_user_dict


def read_sentences(files: Iterable[Path], columns: Columns) -> list[str]:
    """The distinct sentences, in normal form, of pair files, FAQs and `.txt` files of lines."""
    texts: list[str] = []
    for path in files:
        if ".txt" in path.suffixes:
            texts += [line for _, line in read_lines(path)]
        elif is_faq(path, columns):
            texts += [text for entry in read_faq(path, columns) for text in entry.questions]
        else:
            texts += [text for pair in read_pairs(path, columns) for text in pair[:2]]
    return list(dict.fromkeys(filter(None, map(normalize, texts))))


def word2vec(
    sentences: Sequence[Sequence[str]],
    width: int,
    min_count: int,
    epochs: int,
    seed: int,
    skip_gram: bool = True,
) -> tuple[list[str], NDArray[np.float32]]:
    """The words, most frequent first, and their vectors."""
    # More than one worker would make the result depend on timing.
    model = Word2Vec(vector_size=width, min_count=min_count, sg=skip_gram, seed=seed, workers=1)
    model.build_vocab(sentences)
    if not len(model.wv):
        raise TableError(f"no word occurs {min_count} times: give more text, or lower --min-count")
    model.train(sentences, total_examples=len(sentences), epochs=epochs)
    return model.wv.index_to_key, model.wv.vectors


def lexicon_from_corpus(
    sentences: Sequence[str],
    target: Path,
    user_dict: Sequence[str],
    width: int,
    min_count: int,
    epochs: int,
    seed: int,
) -> Lexicon:
    with staged(target, FILES) as folder:
        segmenter = Segmenter(user_dict)
        cut = [segmenter.words(text) for text in sentences]
        words, vectors = word2vec(cut, width, min_count, epochs, seed)
        # Uncentred, all means point nearly the same way and their difference says little.
        vectors = vectors - vectors.mean(axis=0)
        write_lexicon(folder, [(words, vectors)], f"Word2Vec on {len(cut):,} sentences")
        store_user_dict(folder, user_dict)
    return Lexicon(target)
