"""How long the Sharpness tab takes to repaint after a click, and how much each update sends.

Run as `python -m benchmarks.repaint`. It starts the page, so it needs the dev extras and distilgpt2.
"""

import json
from statistics import median

from playwright.sync_api import sync_playwright

from linlens.core.experiments import run
from tests.viz.ui.driver import ROOT, App, Server, launch

CLICKS = 7


def prose() -> list[str]:
    """1,024 tokens of the licence."""
    words = " ".join((ROOT / "LICENSE").read_text().split())
    return run("swap", text=words, truncate=True, heads="0.0", mechanisms="softmax").extra["tokens"]


def main() -> None:
    labels, script = prose(), (ROOT / "benchmarks" / "repaint.js").read_text()
    with Server() as server, sync_playwright() as playwright:
        panel = App(launch(playwright), server.url).open("Sharpness").panel("weights").set("source", "text")
        for tokens in (128, 1024):
            panel.set("text", "".join(labels[:tokens])).run().unfold().plot("weights")
            # A query moves by a whole pooled cell, or the heatmaps would have nothing to repaint.
            for option, first, step in (("head", 1, 1), ("query", tokens - 60, 8)):
                runs = [panel.page.evaluate(script, {option: first + step * i}) for i in range(CLICKS)]
                medians = {name: round(median(each[name] for each in runs), 3) for name in runs[0]}
                print(json.dumps({"tokens": tokens, "change": option, **medians}))


if __name__ == "__main__":
    main()
