"""Runs on another linlens server, or on a Space, through its `stream` endpoint."""

import base64
import contextlib
import os
import time
from pathlib import Path
from typing import Any

from gradio_client import Client
from huggingface_hub import get_token

from ...core.runs import Config, InputError, Progress, Result, Steps

SILENCE_SECONDS = 30  # a working server speaks every second


class Remote:
    """`address` is a URL, or a Space as owner/name."""

    def __init__(self, address: str) -> None:
        self.address = address

    def __call__(self, name: str, config: Config) -> Steps:
        yield Progress(f"Connecting to {self.address}")
        options, files = _split(config)
        client = self._connect()
        try:
            job = client.submit(name, options, files, api_name="/stream")
        except Exception:  # it has no such endpoint, or one with other arguments
            client.close()
            raise InputError(f"{self.address} is not a linlens server") from None
        try:
            yield from self._listen(job, name)
        finally:
            if not job.done():
                with contextlib.suppress(Exception):  # a server that is gone has nothing to cancel
                    job.cancel()
            client.close()

    def _connect(self) -> Client:
        os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # the client heeds this, and not its argument
        # Only a Space named as owner/name is sent the user's token; a URL may be anyone's.
        token: Any = False if "://" in self.address else get_token()
        quiet: dict[str, Any] = {"verbose": False, "analytics_enabled": False}
        try:
            return Client(self.address, token, httpx_kwargs={"timeout": 20}, **quiet)
        except Exception as error:  # the client raises many kinds, for a refusal, a 503 or a sleeping Space
            raise self._away(type(error).__name__) from None

    def _listen(self, job: Any, name: str) -> Steps:
        progress, heard, read = Progress(f"Waiting for {self.address}"), time.monotonic(), 0
        while True:
            ended = job.done()
            for message in job.outputs()[read:]:
                heard, read = time.monotonic(), read + 1
                match message:
                    case {"error": error}:
                        raise InputError(str(error)[:500])
                    case {"done": True}:
                        return
                    case {"message": str(said), "fraction": int() | float() | None, "result": str() | None}:
                        progress = Progress(said[:200], message["fraction"])
                    case _:
                        raise InputError(f"{self.address} sent something that is not a linlens reply")
                if text := message["result"]:
                    result = Result.from_json(text.encode(errors="replace"), "the server's answer")
                    if result.experiment != name:
                        raise InputError(f"{self.address} answered with the result of another experiment")
                    yield result
            if ended or time.monotonic() - heard > SILENCE_SECONDS:
                raise self._away("the connection ended" if ended else "it fell silent")
            yield progress
            time.sleep(0.05)

    def _away(self, cause: str) -> InputError:
        return InputError(f"{self.address} is asleep, busy or gone ({cause}); try again in a minute")


def _split(config: Config) -> tuple[dict[str, Any], dict[str, Any]]:
    options, files = config.to_dict(), {}
    for name, option in config.options().items():
        if option.local and (path := options.pop(name)) not in (option.default, None):
            data = base64.b64encode(Path(path).read_bytes()).decode()
            files[name] = {"name": Path(path).name, "data": data}
    return options, files
