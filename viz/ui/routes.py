"""Routes beside Gradio's own. None of them runs an experiment or keeps anything of a visitor's."""

import gzip
from collections.abc import Awaitable, Callable
from functools import cache, lru_cache
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from ...core.runs import recorded
from ...core.runs.errors import InputError
from ...core.runs.result import Result
from ..export import assets, documents, files, slide
from ..export.pack import MOST_BYTES, script_json, unpack
from ..figures import card
from . import board
from .page import Page

Handler = Callable[[Request, bytes], Response]


def routes(page: Page) -> list[Route]:
    script = page.script()

    @lru_cache(maxsize=64)
    def recording(panel: str, name: str) -> bytes:
        if panel not in page.panels:
            raise InputError(f"there is no panel {panel[:60]!r}")
        return gzip.compress(script_json(board.view(page.panels[panel], recorded.load(name))).encode(), 6)

    def reopen(request: Request, body: bytes) -> Response:
        result = Result.from_json(body, request.query_params.get("name", "this file")[:80])
        return _json(board.view(board.home(page.panels, result), result))

    def stop(request: Request, body: bytes) -> Response:
        job = page.wiring.running.get(request.path_params["ticket"])
        if job is not None:
            job.cancelled = True
        return _json(job is not None)

    table: list[tuple[str, str, Handler]] = [
        ("GET", "/linlens/page.js", lambda *_: Response(script, media_type="text/javascript")),
        ("GET", "/linlens/plotly.js", lambda *_: _gzipped(_plotly(), "text/javascript", "max-age=86400")),
        (
            "GET",
            "/linlens/recorded/{panel}/{name}",
            lambda request, _: _gzipped(recording(**request.path_params), "application/json", "no-cache"),
        ),
        ("POST", "/linlens/open", reopen),
        ("POST", "/linlens/stop/{ticket}", stop),
        (
            "POST",
            "/linlens/knows/{ticket}",
            lambda r, _: _json(r.path_params["ticket"] in page.wiring.running),
        ),
        ("POST", "/linlens/export/{figure}.{kind}", _export),
        ("GET", "/embed/{name}/{figure}", _embed_recorded),
        ("GET", "/embed/{figure}", _embed_carried),
    ]
    return [Route(path, _endpoint(handler), methods=[method]) for method, path, handler in table]


def _endpoint(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BYTES:
                return PlainTextResponse(f"the file is larger than the limit of {MOST_BYTES >> 20} MiB", 413)
        try:
            return await run_in_threadpool(handler, request, bytes(body))
        except InputError as error:
            return PlainTextResponse(str(error), 400)

    return endpoint


def _style(request: Request) -> slide.Style:
    query = request.query_params
    return slide.Style(slide=query.get("style", "slide") == "slide", dark=query.get("theme") == "dark")


def _export(request: Request, body: bytes) -> Response:
    """A figure of the packed result in the body. The browser turns `image` into PNG or SVG itself."""
    result, kind, style = unpack(body.decode("latin-1")), request.path_params["kind"], _style(request)
    drawn = card(result, request.path_params["figure"])
    if kind == "image":
        return _json(slide.poster(drawn, style))
    if kind == "card":
        return _json(slide.staged(drawn, style))
    if kind not in ("html", "csv", "json"):
        raise InputError("the formats are html, csv and json")
    return Response(files.render(result, drawn, kind, style), media_type="application/octet-stream")


def _embed_recorded(request: Request, body: bytes) -> Response:
    drawn = card(recorded.load(request.path_params["name"]), request.path_params["figure"])
    return HTMLResponse(documents.page([drawn], _style(request), plotly_at="../../linlens/plotly.js"))


def _embed_carried(request: Request, body: bytes) -> Response:
    """A live figure travels in the address's fragment, which the script sends back to be drawn."""
    return HTMLResponse(documents.page([], _style(request), plotly_at="../linlens/plotly.js"))


@cache
def _plotly() -> bytes:
    return gzip.compress(assets.plotly().encode(), 4)


def _gzipped(data: bytes, kind: str, caching: str) -> Response:
    return Response(data, media_type=kind, headers={"Content-Encoding": "gzip", "Cache-Control": caching})


def _json(value: Any) -> Response:
    return Response(script_json(value), media_type="application/json")
