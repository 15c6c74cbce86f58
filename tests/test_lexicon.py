import numpy as np
import pytest

from jinyi.errors import BundleError
from jinyi.lexicon import Lexicon, write_lexicon


@pytest.fixture
def lexicon(tmp_path):
    chunks = [(["退款", "发票"], np.array([[2, 0], [0, 4.0]])), (["退款"], np.array([[9, 9.0]]))]
    return write_lexicon(tmp_path, chunks, "test")


def test_an_unknown_word_counts_as_zeros_in_the_mean(lexicon):
    means, unknown = lexicon.means([["退款", "发票"], ["退款", "龘"], ["龘"]])
    assert means.tolist() == [[1, 2], [1, 0], [0, 0]]
    assert unknown == 2


def test_the_first_vector_of_a_repeated_word_counts(lexicon):
    assert len(lexicon) == 2
    assert lexicon.lookup(["退款"])[0].tolist() == [[2, 0]]


def test_a_folder_that_is_no_lexicon_is_named(tmp_path):
    with pytest.raises(BundleError, match="is not a lexicon"):
        Lexicon(tmp_path)
