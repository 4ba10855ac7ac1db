"""A panel as Gradio components and events. `static/panel.js` is the other half."""

import asyncio
import html
import json
from collections.abc import AsyncIterator
from typing import Any
from weakref import WeakValueDictionary

import gradio as gr

from ...core.runs import recorded
from ...core.runs.errors import InputError
from ..export.pack import script_json
from . import board, controls
from .host import Host
from .jobs import Job
from .panel import Panel

_QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "trigger_mode": "multiple"}


def mount(part: str, name: str, markup: str = "") -> gr.HTML:
    """An element that `linlens.mount[part]` fills. Gradio finds its events by their quoted names here."""
    return gr.HTML(
        markup,
        html_template="${value}" if markup else "",
        js_on_load=f"linlens.mount.{part}('{name}', {{element, trigger, props, watch}}) // 'run' 'fill'",
        head='<script src="linlens/page.js"></script>',
        apply_default_css=False,
        elem_classes=f"ll-{part}-mount",
    )


class Wiring:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.specs: dict[str, dict[str, Any]] = {}
        # Runs in flight, by the random ticket that only their browser knows.
        self.running: WeakValueDictionary[str, Job] = WeakValueDictionary()

    def add(self, panel: Panel) -> None:
        values = controls.opening(panel)
        widgets: dict[str, Any] = {}
        with gr.Column(elem_id=f"panel-{panel.name}", elem_classes="ll-panel"):
            intro = f"<p>{html.escape(panel.intro)}</p>" if panel.intro else ""
            heading = f'<div class="ll-heading"><h2>{html.escape(panel.title)}</h2>{intro}</div>'
            gr.HTML(heading, apply_default_css=False, js_on_load=None)
            with gr.Row(elem_classes="ll-body"):
                if panel.run is not None:
                    with gr.Column(elem_classes="ll-rail"):
                        widgets, button = self._rail(panel, values)
                with gr.Column(elem_classes="ll-main"):
                    status, figures = mount("status", panel.name), mount("board", panel.name)
        self.specs[panel.name] = _spec(panel, values, widgets)
        if panel.run is not None:
            self._connect(panel, widgets, button, status, figures)

    def _rail(self, panel: Panel, values: dict[str, Any]) -> tuple[dict[str, Any], gr.Button]:
        def make(names: Any) -> dict[str, Any]:
            made = {}
            for name in names:
                made[name] = controls.widget(panel, panel.options[name], values[name])
                if name == panel.reading:
                    gr.HTML(
                        '<p class="ll-reading" role="status"></p>', apply_default_css=False, js_on_load=None
                    )
            return made

        widgets = make(panel.shown)
        button = gr.Button(str(panel.run), variant="primary", elem_classes="ll-run")
        if rest := panel.controls[len(panel.shown) :]:
            with gr.Accordion("More settings", open=False, elem_classes="ll-more"):
                widgets |= make(rest)
        return widgets, button

    def _connect(
        self, panel: Panel, widgets: dict[str, Any], button: gr.Button, status: gr.HTML, figures: gr.HTML
    ) -> None:
        def call(method: str) -> str:
            return f"(...values) => linlens.panels['{panel.name}'].{method}(values)"

        async def run(event: gr.EventData, *paths: str | None) -> AsyncIterator[tuple[Any, Any]]:
            files = {name: path for name, path in zip(uploads, paths, strict=True) if path}
            async for update in self._updates(
                panel, event._data if isinstance(event._data, dict) else {}, files
            ):
                yield update

        every = list(widgets.values())
        uploads = [name for name in widgets if name in panel.uploads]
        boxes = [each.submit for each in every if isinstance(each, gr.Textbox | gr.Number)]
        gr.on([button.click, *boxes], None, every, js=call("submit"), **_QUIET)
        if every:
            gr.on([each.change for each in every], None, every, js=call("edit"), **_QUIET)
        if plain := [each for name, each in widgets.items() if name not in uploads]:
            figures.fill(None, None, plain, js=call("widgetValues"), **_QUIET)
        started = figures.run(run, [widgets[name] for name in uploads], [status, figures], **_QUIET)
        started.failure(None, js=call("lost"), **_QUIET)

    async def _updates(
        self, panel: Panel, request: dict[str, Any], files: dict[str, str]
    ) -> AsyncIterator[tuple[Any, Any]]:
        """Pairs of status and view. The last has no view, since Gradio sends the last one twice."""
        ticket = str(request.get("ticket"))

        def status(state: str, message: str = "", **more: Any) -> str:
            return json.dumps({"ticket": ticket, "state": state, "message": message, **more})

        try:
            if (config := await asyncio.to_thread(board.settings, self.host, panel, request, files)) is None:
                yield status("ignored"), gr.skip()
                return
            job = self.running[ticket] = self.host.start(
                panel.experiment,
                config,
                lambda result: script_json({**board.view(panel, result), "ticket": ticket}),
            )
            async for update in job.watch():
                running = status("running", update.progress.message, fraction=update.progress.fraction)
                yield running, update.output or gr.skip()
        except InputError as error:
            yield status("error", str(error)), gr.skip()
        else:
            yield status("done" if job.complete else "stopped"), gr.skip()


def _spec(panel: Panel, values: dict[str, Any], widgets: dict[str, Any]) -> dict[str, Any]:
    boxes = [name for name, each in widgets.items() if isinstance(each, gr.Textbox) and each.lines > 1]
    live = [*widgets, "mechanisms"] if panel.live is True else list(panel.live or ())
    return {
        "controls": list(widgets),
        "values": {**dict.fromkeys(widgets), **controls.shown_values(panel, values)},
        "mechanisms": values.get("mechanisms"),
        "uploads": list(panel.uploads),
        "local": [name for name, option in panel.options.items() if option.local],
        "live": [name for name in live if name not in boxes],
        "typed": [name for name, each in widgets.items() if isinstance(each, gr.Textbox | gr.Number)],
        "when": {name: {k: list(v) for k, v in rule.items()} for name, rule in panel.when.items()},
        "fixed": dict(panel.fixed),
        "recorded": {name: label for name, label in panel.recorded.items() if name in recorded.names()},
        "presets": {label: dict(options) for label, options in panel.presets.items()},
        "beside": panel.beside,
        "picks": panel.picks,
        "clicks": panel.on_click is not None,
        "run": panel.run,
    }
