"""The experiments as named API endpoints, and the stream that `--remote` listens to."""

import asyncio
import base64
import inspect
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Any

import gradio as gr

from ...core.experiments import EXPERIMENTS, Experiment
from ...core.runs.errors import InputError
from ...core.runs.options import Option
from ...core.runs.result import Result
from .host import COMMAND_LINE_ONLY, Host
from .panel import Panel

MOST_UPLOAD_BYTES = 64 * 2**20


class Blocks(gr.Blocks):
    """An endpoint takes its options by position, so a call that leaves out the last gets their defaults."""

    async def preprocess_data(self, block_fn: Any, inputs: list[Any], *rest: Any, **more: Any) -> Any:
        if block_fn.api_name in (*EXPERIMENTS, "stream"):
            parameters = list(inspect.signature(block_fn.fn).parameters.values())
            inputs = [*inputs, *(each.default for each in parameters[len(inputs) :])]
        return await super().preprocess_data(block_fn, inputs, *rest, **more)


def add_endpoints(host: Host, panels: Iterable[Panel]) -> None:
    uploadable = {(panel.experiment, name) for panel in panels for name in panel.uploads}
    for each in EXPERIMENTS.values():
        if each.name not in COMMAND_LINE_ONLY:
            gr.api(_endpoint(host, each), api_name=each.name, api_description=each.summary)

    async def stream(experiment: str = "", options: dict = {}, files: dict = {}) -> AsyncIterator[dict]:  # noqa: B006
        """Progress and partial results. `files` maps an option to its file's `name` and base64 `data`."""
        with tempfile.TemporaryDirectory(prefix="linlens-") as folder:
            try:
                if not (isinstance(experiment, str) and isinstance(files, dict)):
                    raise InputError(
                        "stream takes an experiment's name, its options, and its files by option"
                    )
                if not all((experiment, option) in uploadable for option in files):
                    raise InputError(f"{experiment} takes no such upload")
                paths = await asyncio.to_thread(_saved, files, Path(folder))
                config = await asyncio.to_thread(host.admit, experiment, options, paths)
                async for update in host.start(experiment, config, Result.to_json).watch():
                    yield {**vars(update.progress), "result": update.output}
            except InputError as error:
                yield {"error": str(error)}
            else:
                yield {"done": True}

    gr.api(stream, api_name="stream", api_visibility="undocumented")


def _endpoint(host: Host, experiment: Experiment) -> Any:
    options = [each for each in experiment.config.options().values() if not each.local]

    async def run(*values: Any) -> AsyncIterator[dict]:
        try:
            given = {each.name: value for each, value in zip(options, values, strict=False)}
            config = await asyncio.to_thread(host.admit, experiment.name, given)
            job = host.start(experiment.name, config, Result.to_dict)
            async for update in job.watch():
                if update.output is not None:
                    yield update.output
        except InputError as error:
            raise gr.Error(str(error), print_exception=False) from None

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(
            o.name, kind, default=list(o.default) if o.many and o.default else o.default, annotation=_type(o)
        )
        for o in options
    ]
    run.__signature__ = inspect.Signature(parameters, return_annotation=dict)  # type: ignore[attr-defined]
    run.__annotations__ = {**{each.name: _type(each) for each in options}, "return": dict}
    return run


def _type(option: Option) -> Any:
    kind: Any = list[option.kind] if option.many else option.kind  # type: ignore[name-defined]
    return kind | None if option.optional else kind


def _saved(files: Mapping[str, Any], folder: Path) -> dict[str, str]:
    paths = {}
    for option, file in files.items():
        try:
            data = base64.b64decode(file["data"], validate=True)
            if len(data) > MOST_UPLOAD_BYTES:
                raise InputError(f"the upload is larger than the limit of {MOST_UPLOAD_BYTES >> 20} MiB")
            path = folder / Path(file["name"]).name
            path.write_bytes(data)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OSError):
            raise InputError(f"the upload for {option} needs a file name and base64 data") from None
        paths[option] = str(path)
    return paths
