"""Text files as people save them, in any encoding and with any line ends."""

import codecs
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from .errors import Advice, InputError, OptionName
from .files import read_whole

# A larger file is read as Unicode or refused: one stray byte would have all of it read as something else.
MOST_GUESSED_BYTES = 2**20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_STRETCH = re.compile(r"(?s).{1,1000}\S{0,100}")


class Text(NamedTuple):
    text: str
    charset: str | None  # where it is not Unicode: a guess that the user should see


def read_text(path: str | Path, limit_bytes: int, charset: str | None = None) -> Text:
    text, charset = decode(read_whole(Path(path), limit_bytes), Path(path).name, charset)
    return Text(tidied(text), charset)


def decode(data: bytes, name: str, charset: str | None = None) -> Text:
    """`name` is what messages call the bytes."""
    import chardet  # here, so that a run without a file does not wait for it

    found = chardet.detect(
        data,
        max_bytes=MOST_GUESSED_BYTES,
        include_encodings=_UNICODE if len(data) > MOST_GUESSED_BYTES else None,
        exclude_encodings=("hz", "utf-7"),  # plain text can look like these
        no_match_encoding="utf-8",
        prefer_superset=True,
    )["encoding"]
    if found is None:
        raise InputError(f"{name} is not a text file: it holds binary data")
    charset = charset or found
    try:
        text = data.decode(charset)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        cause = f"{name} is not valid {charset.upper()} text (line {line:,}); save it as UTF-8"
        raise InputError(cause, Advice("set", "charset")) from None
    unicode = data.isascii() or codecs.lookup(charset).name.startswith("utf")
    return Text(text.removesuffix("\x1a"), None if unicode else charset)  # DOS ends with Ctrl-Z


def tidied(text: str) -> str:
    """In NFC, with "\\n" for every line end, and without the byte-order marks that joined files carry."""
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # A stretch at a time, since composing takes time quadratic in a run of marks.
    return _STRETCH.sub(lambda found: unicodedata.normalize("NFC", found[0]), text)


def check_charset(charset: str | None) -> str | None:
    try:
        if charset and codecs.lookup(charset).name in ("punycode", "idna"):  # for host names, and slow
            raise LookupError
        "a".encode(charset or "utf-8")
    except (LookupError, ValueError):
        cause = f" must name an encoding, such as utf-8 or cp1250, not {charset!r}"
        raise InputError(OptionName("charset"), cause) from None
    return charset
