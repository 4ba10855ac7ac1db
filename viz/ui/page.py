"""The page: a bar, and one builder for each tab."""

import html
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from string import Template
from typing import Any

import gradio as gr

from ..export import assets
from ..export.pack import script_json
from ..figures import STOPPED
from . import api, spec
from .host import Host
from .jobs import MOST_JOBS
from .panel import Panel
from .wiring import lay_out, mount

TABS = ("start", "sharpness", "memory", "twins", "speed", "decide", "method")
STORY = "start"  # the one tab that shows all of its sections at once
UPLOAD_SECONDS = 3600  # an upload is deleted this long after it came
# These touch nothing outside themselves, so they are tested without a browser.
PURE_SCRIPTS = ("derive.js", "state.js", "links.js")
_PLUMBING = ("gradio.js", "server.js", "runs.js", "history.js")
_PARTS = ("choices.js", "picker.js", "status.js", "board.js", "share.js", "page.js", "views/*.js")


class Page:
    """What a tab's `build` is given."""

    def __init__(self, host: Host, notice: str = "") -> None:
        self.host = host
        self.panels: dict[str, Panel] = {}
        self.sections: dict[str, dict[str, str]] = {}  # each one's tab, and its label in that tab's list
        self.specs: dict[str, dict[str, Any]] = {}
        self.blocks = gr.Blocks(
            title="linlens", analytics_enabled=False, fill_width=True, delete_cache=(300, UPLOAD_SECONDS)
        )
        with self.blocks:
            mount("header", "", Template(assets.read("header.html")).substitute(notice=html.escape(notice)))
            with gr.Tabs(elem_classes="ll-tabs", overflow_behavior="wrap"):
                for self._tab in TABS:
                    with gr.Tab(self._tab.capitalize(), id=self._tab):
                        if self._tab != STORY:
                            mount("questions", self._tab)
                        import_module(f"linlens.viz.ui.{self._tab}").build(self)
            api.add_endpoints(host, self.panels.values())
        # The host has its own queue. Left alone, Gradio's would hold one event on ZeroGPU.
        self.blocks.queue(default_concurrency_limit=None, max_size=10 * MOST_JOBS)

    @contextmanager
    def section(self, name: str, label: str) -> Iterator[None]:
        """One question of the tab. Links use `name`, so it never changes."""
        if name in self.sections:
            raise ValueError(f"two sections are called {name!r}")
        self.sections[name] = {"tab": self._tab, "label": label}
        with gr.Column(elem_id=f"panel-{name}", elem_classes="ll-step" if self._tab == STORY else "ll-panel"):
            yield

    def add(self, *panels: Panel) -> None:
        for panel in panels:
            with self.section(panel.name, panel.title):
                self.panels[panel.name], self.specs[panel.name] = panel, lay_out(self.host, panel)

    def layout(self) -> str:
        """What the scripts must know of the page, as JSON."""
        parts = {"sections": self.sections, "panels": self.specs, "mechanisms": spec.mechanisms()}
        return script_json({**parts, "story": STORY, "stopped": STOPPED, "usual": spec.USUAL})

    def script(self) -> str:
        code = f"{assets.scripts()}\nlinlens.layout = {self.layout()};\n"
        code += assets.read(*PURE_SCRIPTS, *_PLUMBING, *_PARTS)
        return f"{code}\nlinlens.start('{zlib.crc32(code.encode()):x}');\n"
