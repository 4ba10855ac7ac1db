"""Kimi's tokenizer. Its files hold the tokens, but only the model's own code says how text is cut first."""

import base64
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer

FILE = "tiktoken.model"
_SIGN = r"[^\r\n\p{L}\p{N}]?"  # such as the space before a word
_UPPER, _LOWER = (rf"[{x}\p{{Lm}}\p{{Lo}}\p{{M}}&&[^\p{{Han}}]]" for x in (r"\p{Lu}\p{Lt}", r"\p{Ll}"))
_CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = "|".join(
    (
        r"\p{Han}+",
        f"{_SIGN}{_UPPER}*{_LOWER}+{_CONTRACTION}",
        f"{_SIGN}{_UPPER}+{_LOWER}*{_CONTRACTION}",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+|\s+(?!\S)|\s+",
    )
)


def kimi_tokenizer(folder: Path, settings: dict[str, Any]) -> Tokenizer:
    """`settings` are those of tokenizer_config.json, which numbers the special tokens."""
    from transformers.convert_slow_tokenizer import TikTokenConverter

    class Converter(TikTokenConverter):
        @staticmethod
        def load_tiktoken_bpe(path: str) -> dict[bytes, int]:
            """A token and its rank on each line. This spares users the tiktoken package."""
            lines = map(bytes.split, Path(path).read_bytes().strip().splitlines())
            return {base64.b64decode(token): int(rank) for token, rank in lines}

    tokenizer = Converter(str(folder / FILE), PATTERN).converted()
    special = {int(n): each["content"] for n, each in settings.get("added_tokens_decoder", {}).items()}
    numbers = range(tokenizer.get_vocab_size(), min(max(special, default=0) + 1, 2**20))
    names = (special.get(number, f"<|reserved_token_{number}|>") for number in numbers)
    tokenizer.add_special_tokens([AddedToken(name, normalized=False, special=True) for name in names])
    return tokenizer
