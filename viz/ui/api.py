"""The experiments as named API endpoints, and the stream that `--remote` listens to."""

import asyncio
import base64
import inspect
import tempfile
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

import gradio as gr

from ...core.experiments import EXPERIMENTS, Experiment
from ...core.runs import InputError, Option, Result
from .host import COMMAND_LINE_ONLY, Host
from .panel import Panel

MOST_UPLOAD_BYTES = 64 * 2**20


def add_endpoints(host: Host, panels: Iterable[Panel]) -> None:
    uploadable = {(panel.experiment, name) for panel in panels for name in panel.uploads}
    for each in EXPERIMENTS.values():
        if each.name not in COMMAND_LINE_ONLY:
            gr.api(_endpoint(host, each), api_name=each.name, api_description=each.summary)

    async def stream(experiment: str, options: dict, files: dict) -> AsyncIterator[dict]:
        """Progress and partial results. `files` maps an option to its file's `name` and base64 `data`."""
        with tempfile.TemporaryDirectory(prefix="linlens-") as folder:
            try:
                if not (isinstance(experiment, str) and isinstance(files, dict)):
                    raise InputError("stream takes an experiment's name, its options, and its files")
                if not all((experiment, option) in uploadable for option in files):
                    raise InputError(f"{experiment} takes no such upload")
                paths = {name: await asyncio.to_thread(_saved, file, folder) for name, file in files.items()}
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
            given = {each.name: value for each, value in zip(options, values, strict=True)}
            config = await asyncio.to_thread(host.admit, experiment.name, given)
            job = host.start(experiment.name, config, Result.to_dict)
            async for update in job.watch():
                if update.output is not None:
                    yield update.output
        except InputError as error:
            raise gr.Error(str(error), print_exception=False) from None

    parameters = [_parameter(each) for each in options]
    run.__signature__ = inspect.Signature(parameters, return_annotation=dict)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": dict}
    return run


def _parameter(option: Option) -> inspect.Parameter:
    kind: Any = list[option.kind] if option.many else option.kind  # type: ignore[name-defined]
    default = list(option.default) if option.many and option.default else option.default
    about = {"default": default, "annotation": kind | None if option.optional else kind}
    return inspect.Parameter(option.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, **about)


def _saved(file: Any, folder: str) -> str:
    try:
        path, data = Path(folder, Path(file["name"]).name), base64.b64decode(file["data"], validate=True)
        if len(data) <= MOST_UPLOAD_BYTES:
            path.write_bytes(data)
            return str(path)
    except (KeyError, TypeError, ValueError, OSError):
        raise InputError("an upload needs a file name and base64 data") from None
    raise InputError(f"the upload is larger than the limit of {MOST_UPLOAD_BYTES >> 20} MiB")
