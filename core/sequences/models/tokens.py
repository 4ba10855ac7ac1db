"""A pretrained model's tokenizer. It needs neither torch nor the model's weights."""

import re
from dataclasses import dataclass
from typing import Any

from tokenizers import Tokenizer

from ...runs import Advice, InputError, Progress, Working, first_line
from ...runs.background import Report, in_background
from ...runs.cache import BoundedCache
from ..labels import Tokens
from ..limits import MOST_LINEAR_TOKENS, MOST_TOKENS
from . import LINEAR_FAMILIES, family, tiktoken
from .hub import ModelFiles, find_model

_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "n_ctx")
_OLDER_FILES = ("vocab.json", "merges.txt", "tokenizer.model", tiktoken.FILE, "tokenizer_config.json")


@dataclass(frozen=True)
class Reader:
    """A model's tokenizer and its limits."""

    files: ModelFiles
    tokenizer: Tokenizer
    context: int

    @property
    def most_repeated(self) -> int:
        """The longest sequence that fits twice after a start token."""
        return (self.context - 1) // 2

    def tokenize(self, text: str, truncate: bool = False) -> Tokens:
        text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
        encoding = self.tokenizer.encode(text)
        added = encoding.special_tokens_mask[:2] == [1, 0]
        if added and encoding.ids[0] == encoding.ids[1]:  # the text brings its own start token
            encoding = self.tokenizer.encode(text, add_special_tokens=False)
        total = len(encoding.ids)
        if total == 0:
            raise InputError(f"the text is empty to {self.files.name}: it has no token for any of it")
        if total > self.context and not truncate:
            cause = f"the text has {total:,} tokens, past the context limit of {self.context:,}"
            raise InputError(f"{cause} for {self.files.name}; shorten it", Advice("turn on", "truncate"))
        return Tokens.first(self.context, text, encoding)

    def label(self, token: int) -> str:
        """A token on its own. One that is only part of a character has no spelling, so gets its number."""
        text = self.tokenizer.decode([token], skip_special_tokens=False)
        return text if text and "\ufffd" not in text else f"[token {token}]"


_readers: BoundedCache[Reader] = BoundedCache(most_bytes=0, most_entries=4)


def open_reader(name: str) -> Working[Reader]:
    if known := _readers.get(name):
        return known
    reader = yield from in_background(lambda report: _open(name, report), Progress(f"Looking for {name}"))
    return _readers.put(name, reader)


def download(name: str) -> Working[None]:
    """Fetch all of a model's files, without loading it."""
    reader = yield from open_reader(name)
    yield from in_background(reader.files.fetch_weights, Progress(f"Looking for the weights of {name}"))


def _open(name: str, report: Report) -> Reader:
    files = find_model(name, report)
    config = files.config
    context = next((config[key] for key in _CONTEXT_KEYS if isinstance(config.get(key), int)), MOST_TOKENS)
    most = MOST_LINEAR_TOKENS if family(config.get("model_type")) in LINEAR_FAMILIES else MOST_TOKENS
    # What is here already is used, so that no network is needed to learn that the Hub has nothing newer.
    modern = (files.folder / "tokenizer.json").is_file()
    if not (modern or _has_older(files) or (modern := files.fetch("tokenizer.json", report))):
        for older in _OLDER_FILES:
            files.fetch(older, report)
    if not (modern or _has_older(files)):
        raise InputError(f"{name} has no tokenizer: save one beside the model")
    try:
        tokenizer = Tokenizer.from_file(str(files.folder / "tokenizer.json")) if modern else _convert(files)
    except Exception as error:  # tokenizers raises the bare class
        raise InputError(f"cannot read the tokenizer of {name}: {first_line(error)}") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return Reader(files, tokenizer, min(context, most))


def _has_older(files: ModelFiles) -> bool:
    """Whether there is a tokenizer in the files that came before tokenizer.json."""
    here = {name for name in _OLDER_FILES if (files.folder / name).is_file()}
    kimi = {tiktoken.FILE, "tokenizer_config.json"} <= here
    return kimi or "tokenizer.model" in here or {"vocab.json", "merges.txt"} <= here


def _convert(files: ModelFiles) -> Any:
    from transformers import AutoTokenizer

    if (files.folder / tiktoken.FILE).is_file():
        if not str(files.read_json("config.json").get("model_type")).startswith("kimi"):
            raise ValueError(f"only Kimi's {tiktoken.FILE} is known; save a tokenizer.json beside it")
        return tiktoken.kimi_tokenizer(files.folder, files.read_json("tokenizer_config.json"))
    loaded: Any = AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False, local_files_only=True)
    return loaded.backend_tokenizer
