"""Finding a model's files: in a folder, in the local cache, or on the Hugging Face Hub."""

import io
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from tqdm import tqdm

from ...runs import InputError, Progress, units
from ...runs.background import Report
from ...runs.memory import available_bytes
from .. import twins

T = TypeVar("T")

_ANSWER_SECONDS = 5
_XET_WAS_DISABLED = constants.HF_HUB_DISABLE_XET
_downloads: list[None] = []  # one entry for each in flight
_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path
    on_hub: bool  # the folder is a snapshot in the Hub's cache, named after its commit

    def fetch(self, filename: str, report: Report) -> bool:
        """Whether the model has this file, which is then in `folder`."""
        if (self.folder / filename).is_file():
            return True
        return self.on_hub and _download(self.name, filename, self.folder.name, report) is not None

    def read_json(self, filename: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / filename).read_bytes()))
        except (OSError, ValueError, TypeError):
            raise InputError(f"{filename} of {self.name} is missing or is not valid JSON") from None

    @property
    def config(self) -> dict[str, Any]:
        """Of a model that also sees images, that of its language part is laid over it."""
        whole = self.read_json("config.json")
        return whole | (whole["text_config"] if isinstance(whole.get("text_config"), dict) else {})

    def fetch_weights(self, report: Report) -> None:
        """Their sizes are asked for first, so that a model which cannot be loaded is never downloaded."""
        shards = [_WEIGHTS]
        if (self.folder / _SHARD_INDEX).is_file() or self._size(_WEIGHTS) is None:
            if not self.fetch(_SHARD_INDEX, report):
                raise InputError(f"{self.name} has no safetensors weights, and pickled ones are never loaded")
            shards = sorted(set(self.read_json(_SHARD_INDEX).get("weight_map", {}).values()))
        sizes = {}
        for shard in shards:
            if not shard.endswith(".safetensors") or (size := self._size(shard)) is None:
                raise InputError(f"{self.name} lacks the safetensors weights that its index lists as {shard}")
            sizes[shard] = size
        self._check_room(sizes)
        for shard in shards:
            self.fetch(shard, report)

    def _size(self, filename: str) -> int | None:
        """None if the model has no such file."""
        if (self.folder / filename).is_file():
            return (self.folder / filename).stat().st_size
        if not self.on_hub:
            return None
        return _ask(self.name, filename, self.folder.name, lambda found: found.size or 0)

    def _check_room(self, sizes: dict[str, int]) -> None:
        config = self.config
        half = "16" in str(config.get("dtype") or config.get("torch_dtype"))
        needed = sum(sizes.values()) * (4 if config.get("quantization_config") else 2 if half else 1)
        if needed > (memory := available_bytes()):
            raise InputError(
                f"{self.name} would take {units.size(needed)} of memory in fp32, and this machine has only "
                f"{units.size(memory)} free; choose a smaller model, or size this one with Decide"
            )
        missing = sum(size for name, size in sizes.items() if not (self.folder / name).is_file())
        if missing > (disk := shutil.disk_usage(self.folder).free):
            free = f"only {units.size(disk)} is free"
            raise InputError(f"{self.name} would download {units.size(missing)}, and {free}")


def find_model(name: str, report: Report) -> ModelFiles:
    """Fetches config.json at most. A model that is in the cache needs no network."""
    if name in twins.MODELS:
        cause = f"{name} is a twin, which compare, sharpness and facts open"
        raise InputError(f"{cause}; this needs a pretrained model")
    folder = Path(name).expanduser()
    if len(name) < 256 and folder.is_dir():
        return ModelFiles(name, folder.resolve(), on_hub=False)
    try:
        cached = hub.try_to_load_from_cache(name, "config.json")
        config = Path(cached) if isinstance(cached, str) else _download(name, "config.json", "main", report)
    except HFValidationError:
        config = None
    if config is None:
        raise InputError(f"unknown model {name[:80]!r}: it is not a folder, nor an open model on the Hub")
    return ModelFiles(name, config.parent, on_hub=True)


def _download(name: str, filename: str, revision: str, report: Report) -> Path | None:
    """None if the Hub has no such file."""

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.total:
                message = f"Downloading {name}: {self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB"
                report(Progress(message, min(1.0, self.n / self.total)))

    def download(_: Any) -> Path:
        with _over_http():
            return Path(hub.hf_hub_download(name, filename, revision=revision, tqdm_class=Bar))

    return _ask(name, filename, revision, download)


def _ask(name: str, filename: str, revision: str, use: Callable[[Any], T]) -> T | None:
    """What `use` makes of a file's metadata. None if the Hub has no such file."""
    url = hub.hf_hub_url(name, filename, revision=revision)
    try:
        # With no network a download would retry for half a minute; this asks once.
        return use(hub.get_hf_file_metadata(url, timeout=_ANSWER_SECONDS))
    except Exception as error:  # the Hub's HTTP client, and so its errors, change between releases
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
        # A mirror may answer 403 for an absent file, but for the config that is a model that we may not have.
        if status in (401, 404) or (status == 403 and filename != "config.json"):
            return None
        cause = f"it answers {status}" if status else getattr(error, "strerror", None) or type(error).__name__
        raise InputError(
            f"the model {name} is not on this machine, and its {filename} could not be downloaded from the "
            f"Hugging Face Hub ({cause}); check the network and your access to it, or take a twin, "
            "which needs no download"
        ) from None


@contextmanager
def _over_http() -> Iterator[None]:
    """A cancel ends a download by raising from its progress bar, and Xet would swallow that and go on."""
    _downloads.append(None)
    constants.HF_HUB_DISABLE_XET = True
    try:
        yield
    finally:
        _downloads.pop()
        constants.HF_HUB_DISABLE_XET = bool(_downloads) or _XET_WAS_DISABLED
