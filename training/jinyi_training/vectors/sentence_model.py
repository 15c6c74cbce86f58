"""A sentence-embedding model run over words, which is how the paper uses NetEase's bce."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import transformers
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from sklearn.decomposition import PCA

from jinyi.bundle import staged
from jinyi.errors import InputError, TableError
from jinyi.lexicon import FILES, Lexicon, write_lexicon
from jinyi.tables import Columns
from jinyi.text.segment import Segmenter, store_user_dict
from jinyi_training.user_dict import read_user_dict
from jinyi_training.vectors.corpus import read_sentences

# The centre and the axes are fitted on the first chunk, so that a long list needs no more memory.
_WORDS_A_CHUNK = 50_000
_WORDS_A_STEP = 2048
_BATCH_SIZE = 128


def read_words(
    files: Sequence[Path], columns: Columns, user_dict: Sequence[str], min_count: int
) -> list[str]:
    """The distinct words of pair files and FAQs, most frequent first, then of `.txt` lists."""
    lists = [path for path in files if ".txt" in path.suffixes]
    sentences = read_sentences([path for path in files if path not in lists], columns)
    segmenter = Segmenter(user_dict)
    counts = Counter(word for text in sentences for word in segmenter.words(text))
    words = [word for word, count in counts.most_common() if count >= min_count]
    words += [entry.split()[0] for path in lists for entry in read_user_dict(path) if entry]
    if not words:
        raise TableError("no words to embed: give more text, or lower --min-count")
    return list(dict.fromkeys(words))


def lexicon_from_model(
    name: str,
    words: Sequence[str],
    target: Path,
    user_dict: Sequence[str],
    width: int | None,
    advance: Callable[[int], None],
) -> Lexicon:
    with staged(target, FILES) as folder:
        write_lexicon(folder, _chunks(_load(name), words, width, advance), Path(name).name)
        store_user_dict(folder, user_dict)
    return Lexicon(target)


def _load(name: str) -> SentenceTransformer:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return SentenceTransformer(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"the model {name} cannot be loaded: {error}") from error


def _chunks(
    model: SentenceTransformer,
    words: Sequence[str],
    width: int | None,
    advance: Callable[[int], None],
) -> Iterator[tuple[Sequence[str], NDArray[np.float32]]]:
    largest = min(len(words), model.get_embedding_dimension() or len(words))
    if width and width > largest:
        raise InputError(f"--width can be at most {largest} with this model and these words")
    for start in range(0, len(words), _WORDS_A_CHUNK):
        chunk = words[start : start + _WORDS_A_CHUNK]
        vectors = _embed(model, chunk, advance)
        if not start:
            # Uncentred, all means point nearly the same way and their difference says little.
            centre = vectors.mean(axis=0)
            axes = PCA(width, random_state=0).fit(vectors).components_ if width else None
        vectors -= centre
        yield chunk, vectors if axes is None else vectors @ axes.T


def _embed(
    model: SentenceTransformer, words: Sequence[str], advance: Callable[[int], None]
) -> NDArray[np.float32]:
    parts = []
    for start in range(0, len(words), _WORDS_A_STEP):
        step = list(words[start : start + _WORDS_A_STEP])
        parts.append(model.encode(step, batch_size=_BATCH_SIZE, show_progress_bar=False))
        advance(len(step))
    return np.concatenate(parts, dtype=np.float32)
