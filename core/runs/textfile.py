"""Text files as people save them: with a byte-order mark, in UTF-16, with CRLF, or in Windows-1252."""

import codecs
import re
import unicodedata
from pathlib import Path

from .errors import InputError
from .files import read_whole

# UTF-32's mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BINARY = re.compile("[\x00-\x08\x0e-\x19]")
# Western text has accents here and there. Other scripts, and UTF-8 with a damaged byte, give longer runs
# or well-formed UTF-8 pairs.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def read_text(path: str | Path, *, limit_bytes: int) -> str:
    """The file's text in NFC, with "\\n" for every line end. A file that is not text is refused."""
    return decode(read_whole(Path(path), limit_bytes), Path(path).name)


def decode(data: bytes, name: str) -> str:
    """`read_text` for bytes; `name` is what messages call them."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        if encoding == "utf-8" and b"\0" in data:
            raise InputError(f"{name} is not a text file: it holds binary data") from None
        raise InputError(
            f"{name} is not valid {encoding.upper()} text (line {line}); save it as UTF-8"
        ) from None
    if _BINARY.search(text):
        raise InputError(f"{name} is not a text file: it holds binary data")
    # Joined files carry a mark in the middle, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    return unicodedata.normalize("NFC", re.sub("\r*\n|\r", "\n", text))


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[::2].count(0), data[1::2].count(0)
    if len(data) % 2 == 0 and max(even, odd) > max(len(data) // 8, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    if _decodes(data, "utf-8") or _NOT_WESTERN.search(data) or not _decodes(data, "cp1252"):
        return "utf-8"
    return "cp1252"


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True
