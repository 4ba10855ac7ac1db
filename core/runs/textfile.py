"""Text files as people save them, in any encoding and with any line ends."""

import codecs
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from .errors import InputError
from .files import read_whole

_BINARY = re.compile("[\x00-\x08\x0e-\x19]")
# Two encodings are left out because plain text can look like them.
_DETECT: dict[str, Any] = {"prefer_superset": True, "exclude_encodings": ["hz", "utf-7"]}
_MOST_MARKS = 100  # on one letter. Composing a run of them takes time quadratic in its length.


class Text(NamedTuple):
    text: str
    charset: str | None  # where it is not Unicode: a guess that the user should see


def read_text(path: str | Path, limit_bytes: int, charset: str | None = None) -> Text:
    return decode(read_whole(Path(path), limit_bytes), Path(path).name, charset)


def decode(data: bytes, name: str, charset: str | None = None) -> Text:
    """`name` is what messages call the bytes."""
    import chardet  # here, so that a run without a file does not wait for it

    charset = charset or chardet.detect(data, max_bytes=len(data) + 1, **_DETECT)["encoding"] or "utf-8"
    binary = InputError(f"{name} is not a text file: it holds binary data")
    try:
        text = data.decode(charset)
    except UnicodeError as error:
        if b"\0" in data and not charset.lower().startswith(("utf-16", "utf-32")):
            raise binary from None
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{name} is not valid {charset.upper()} text (line {line}); save it as UTF-8, or set charset"
        ) from None
    if _BINARY.search(text):
        raise binary
    unicode = data.isascii() or codecs.lookup(charset).name.startswith("utf")
    return Text(tidied(text.removesuffix("\x1a"), name), None if unicode else charset)  # DOS ends with Ctrl-Z


def tidied(text: str, name: str) -> str:
    """In NFC, with "\\n" for every line end, and without the byte-order marks that joined files carry."""
    text = re.sub("\r\r?\n|\r", "\n", text.replace("\ufeff", ""))
    if text.isascii():
        return text
    if "M" * (_MOST_MARKS + 1) in "".join(map(unicodedata.category, text))[::2]:
        raise InputError(f"{name} has more than {_MOST_MARKS} combining marks on one letter")
    return unicodedata.normalize("NFC", text)


def check_charset(charset: str | None) -> None:
    try:
        if charset and codecs.lookup(charset).name in ("punycode", "idna"):  # for host names, and slow
            raise LookupError
        "a".encode(charset or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"charset must name an encoding, such as utf-8 or cp1250, not {charset!r}") from None
