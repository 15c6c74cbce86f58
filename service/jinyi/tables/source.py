"""From a path or an upload to unpacked bytes, and from bytes to lines of text."""

import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from jinyi.errors import TableError, TooLargeError

_ENCODINGS = ["utf_8", "gb18030", "utf_16"]
_BLOCK = 1 << 18
# The longest prefix that ends between two characters in every one of these encodings.
_WHOLE_CHARACTERS = re.compile(rb"(?:..)+(?=[\x00-\x2f][^\xdc-\xdf])|.*", re.DOTALL)
# What pairs of GBK bytes turn into if they happen to be valid UTF-8: 什么 becomes ʲô.
_STRAY_LETTERS = re.compile(r"[\x80-\u07ff]{2}|(?<![\w ])[\u0100-\u07ff](?![\w ])")
_SAVE_AS = 'Save it as "CSV UTF-8" or .xlsx.'


def check_size(size: int, name: str, max_bytes: int | None) -> None:
    if max_bytes is not None and size > max_bytes:
        raise TooLargeError(
            f"{name} unpacks to more than the limit of {max_bytes:,} bytes. Split it into parts."
        )


def peek(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    head = stream.read(size)
    stream.seek(0)
    return head


@contextmanager
def open_bytes(source: Path | IO[bytes], name: str, max_bytes: int | None) -> Iterator[IO[bytes]]:
    """The unpacked content, seekable. A stream that the caller passed in is left open."""
    with ExitStack() as stack:

        def spool(stream: IO[bytes] | gzip.GzipFile) -> IO[bytes]:
            copy = stack.enter_context(tempfile.TemporaryFile())
            while block := stream.read(_BLOCK):
                check_size(copy.tell() + len(block), name, max_bytes)
                copy.write(block)
            return copy

        try:
            stream = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
            if stream is source or not stream.seekable():
                stream = spool(stream)
            if peek(stream, 2) == b"\x1f\x8b":
                stream = spool(gzip.GzipFile(fileobj=stream, mode="rb"))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise TableError(f"{name} is a damaged gzip file ({error}). Copy it again.") from error
        except OSError as error:
            raise TableError(f"Cannot read {name}: {error.strerror or error}.") from error
        check_size(stream.seek(0, io.SEEK_END), name, max_bytes)
        yield stream


def _rival_encoding(sample: bytes, text: str, encoding: str) -> str | None:
    """Another encoding that fits as well. On short files, charset-normalizer cannot tell."""
    if encoding == "utf_8" and _STRAY_LETTERS.search(text) and max(text) < "\u0800":
        return None if "\ufffd" in sample.decode("gb2312", "replace") else "GBK"
    if encoding == "gb18030":
        # Read as GBK, about half of Big5's characters fall outside the everyday set.
        wide = len(text) - len(text.encode("ascii", "ignore"))
        rare = len(text) - len(text.encode("gb2312", "ignore").decode("gb2312"))
        if rare > wide / 8 and sample.decode("cp950", "replace").count("\ufffd") <= wide / 100:
            return "Big5"
    return None


class TextLines:
    """The lines of a text file, with any line ending read as \\n. Each iteration starts again."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        from charset_normalizer import from_bytes

        sample = peek(stream, _BLOCK)
        if len(sample) == _BLOCK:
            sample = _WHOLE_CHARACTERS.findall(sample)[0]
        # Customers' messages are messy by nature, so mess alone must not rule an encoding out.
        matches = from_bytes(
            sample, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
        )
        # In a tiny file several can fit, and valid UTF-8 is hardly ever an accident.
        match = min(matches, key=lambda found: found.encoding != "utf_8", default=None)
        if match is None:
            raise TableError(f"{name} is not UTF-8, GBK or UTF-16 text. {_SAVE_AS}")
        if not match.bom and (rival := _rival_encoding(sample, str(match), match.encoding)):
            line = next(n for n, raw in enumerate(sample.splitlines(), 1) if not raw.isascii())
            raise TableError(
                f"{name}, line {line}: the text may be {rival}, and would be garbled if read as "
                f"{match.encoding}. {_SAVE_AS}"
            )
        self._name = name
        self._encoding = match.encoding
        self._text = io.TextIOWrapper(stream, match.encoding, errors="surrogateescape")

    def __iter__(self) -> Iterator[str]:
        self._text.seek(0)
        number = 0
        try:
            for line in self._text:
                number += 1
                # Undecodable bytes became surrogates, which fail here with the line known.
                line.encode()
                # Files joined with `cat` have a byte-order mark at each seam.
                yield line.lstrip("\ufeff")
        except UnicodeError as error:
            raise TableError(
                f"{self._name}, line {number}: the text stops being {self._encoding}, as the file "
                f"began. {_SAVE_AS}"
            ) from error

    def has_both_endings(self) -> bool:
        """Whether the text read so far has both CRLF and bare LF line endings."""
        seen = self._text.newlines
        return isinstance(seen, tuple) and {"\n", "\r\n"} <= set(seen)

    def close(self) -> None:
        self._text.close()
