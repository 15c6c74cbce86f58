"""The normal form of a text: what is left when spelling that carries no meaning is removed."""

import unicodedata

import opencc
import regex

from jinyi.errors import InputError

MAX_CHARACTERS = 10_000

_INVISIBLE = regex.compile(r"[[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]--\s]+", regex.V1)
# Unicode's own bound (UAX #15). Normalising takes time quadratic in such a run.
_MOST_MARKS = 30
_MARK_RUN = regex.compile(rf"[\p{{M}}\uff9e\uff9f]{{{_MOST_MARKS + 1}}}")
_to_simplified = opencc.OpenCC("t2s").convert


def _visible(text: str) -> str:
    # By default regex gives up the interpreter lock, and getting it back takes far longer.
    return str(_INVISIBLE.sub("", text, concurrent=False))


def normalize(text: str) -> str:
    """NFKC, case folding, simplified script, and no invisible characters or outer white space."""
    # Removed first, because an invisible character keeps its neighbours from composing.
    text = unicodedata.normalize("NFKC", _visible(text))
    if (folded := text.casefold()) != text:
        text = unicodedata.normalize("NFKC", folded)
    return str(_to_simplified(text)).strip()


def checked(text: object, field: str, limit: int = MAX_CHARACTERS) -> str:
    """The normal form of a user's text, or an error that names `field` and the cause."""
    if not isinstance(text, str):
        raise InputError(f"{field} must be a string, not {type(text).__name__}", field=field)
    if len(text) > limit:
        raise InputError(
            f"{field} has {len(text):,} characters, and the limit is {limit:,}", field=field
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{field} has a lone surrogate (half an emoji?) at position {error.start}", field=field
        ) from None
    if len(text) > _MOST_MARKS and _MARK_RUN.search(_visible(text), concurrent=False):
        raise InputError(f"{field} has over {_MOST_MARKS} combining marks in a row", field=field)
    if normal := normalize(text):
        return normal
    raise InputError(f"{field} is empty, or only white space and invisible characters", field=field)
