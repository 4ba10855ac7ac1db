"""What each command does. Each checks its arguments before it imports torch, plotly or gradio."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from linlens import plugins
from linlens.core.experiments import experiment
from linlens.core.runs import InputError, Progress, Result, Steps, recorded
from linlens.core.runs.generated import generated_folder
from linlens.core.runs.outputs import Output, free_name, is_stream
from linlens.core.sequences.twins import RESULT

FORMATS = ("html", "svg", "png", "pdf", "csv", "json")
LONGEST_TITLE, LONGEST_LABEL = 120, 80
DECK = "linlens-deck.html"


def serve(host: str | None, port: int | None, remote: str | None) -> None:
    if port is not None and not 0 < port < 2**16:
        raise InputError(f"port must be from 1 to 65535, not {port}")
    if remote is not None and not remote.startswith(("http://", "https://")) and remote.count("/") != 1:
        raise InputError(f"remote must be an http(s):// URL, or a Space as owner/name, not {remote!r}")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Idle threads that spin, as they do by default, take the cores from other visitors' runs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from linlens.viz.ui import server

    server.serve(host, port, remote)


def run(experiment_name: str, **flags: Any) -> None:
    chosen = experiment(experiment_name)
    options, declared = chosen.config.options(), chosen.declaration
    out = None if declared.folder else flags.pop("out")
    save = flags.get(declared.weights or "")
    if declared.weights and not save and out and not is_stream(out):  # weights are never thrown away
        save = flags[declared.weights] = free_name(Path(out).with_suffix(".safetensors"))
    # "64,128 256" is three lengths, but a path is whole.
    listed = {k: " ".join(v) for k, v in flags.items() if isinstance(v, list) and not options[k].local}
    config = chosen.config.parse(flags | listed)
    reads = [flags[name] for name in declared.reads if flags.get(name)]
    for path in map(Path, reads):
        if path.is_dir() or not path.exists():
            cause = "it is a folder" if path.is_dir() else "there is no such file"
            raise InputError(f"cannot read {path}: {cause}")
    if out and _format(out) in FORMATS[:-1]:
        raise InputError(f"--out takes a JSON file here; then draw it with: linlens plot FILE --out {out}")
    if out and _format(out) == "safetensors":
        raise InputError("--out takes the result, a JSON file; weights go to --save")
    output = None if out is None else Output(out, [*reads, save, *plugins.loaded])
    if save:
        Output(save, plugins.loaded)  # the run claims it, but only once torch has loaded

    def keep(result: Result) -> None:
        if not declared.folder:
            result.save(output) if output else print(result.to_json())
        made = result.provenance
        notices = [result.extra.get("reading"), made.get("fallback")]
        if "charset" in made and "reading" not in result.extra:
            notices.append(f"The file was read as {made['charset']}; --charset overrides that.")
        for notice in filter(None, notices):
            print(_printable(notice), file=sys.stderr)

    keep(_follow(chosen.steps(config), interrupted=keep))


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)  # no codes for the terminal


def _follow(steps: Steps, interrupted: Callable[[Result], None] | None = None) -> Result:
    """Run to the end, with a progress bar on a terminal. After Ctrl-C, `interrupted` gets what ran."""
    from tqdm import tqdm

    result = None
    shape = "{percentage:3.0f}%|{bar:24}| {elapsed} {desc}"
    with tqdm(total=1.0, bar_format=shape, disable=None, leave=False) as bar, closing(steps):
        try:
            for step in steps:
                if isinstance(step, Progress):
                    bar.set_description_str(step.message, refresh=step.fraction is None)
                    bar.update(0 if step.fraction is None else min(step.fraction, 1) - bar.n)
                else:
                    result = step
        except KeyboardInterrupt:
            if result is not None and interrupted is not None:
                interrupted(result.noted(stopped=True))
            raise
    assert result is not None, "an experiment ends with its result"
    return result


def _format(path: str) -> str:
    return Path(path).suffix.lower().removeprefix(".")


def _file(source: str) -> str:
    """A folder that `pretrain` wrote stands for its result."""
    return str(Path(source, RESULT)) if Path(source, RESULT).is_file() else source


def _result(source: str) -> Result:
    named = not Path(source).exists() and source in recorded.names()
    result = recorded.load(source) if named else Result.load(_file(source))
    experiment(result.experiment)
    return result


def plot(
    results: list[str],
    out: str | None,
    figure: str | None,
    slide: bool,
    paper: bool,
    dark: bool,
    labels: list[str] | None,
    only: list[str] | None,
    title: str | None,
) -> None:
    kind = None if out is None else _format(out)
    if out is not None and kind not in FORMATS:
        raise InputError(f"--out must end in .{', .'.join(FORMATS)}, not {Path(out).name!r}")
    if paper and (slide or dark or title):
        raise InputError(
            "--paper is black on white and has no heading, so it takes no --slide, --dark or --title"
        )
    if paper and kind not in ("pdf", "svg", "png"):
        raise InputError("--paper needs --out with a .pdf, .svg or .png file")
    if kind == "json" and (labels or len(results) > 1):
        raise InputError(
            "a .json file is one result as it ran, with no labels; the plotted rows go in a .csv"
        )
    output = Output(out, map(_file, results)) if out else None
    _check_line("--title", title or "", LONGEST_TITLE)
    for label in labels or ():
        _check_line("--labels", label, LONGEST_LABEL)
    from linlens.viz.export.pools import pools, split_labels

    pooled = pools([(source, _result(source)) for source in results])
    titles, renames = split_labels(labels or (), pooled, results)
    from linlens.viz.export import documents, files, plots
    from linlens.viz.export.slide import Style, printed_note

    style, names = Style(slide, dark, paper), " ".join(only or ()).replace(",", " ").split()
    asked = plots.Asked(figure if output else None, names, titles, renames)
    every = output is None or (kind == "html" and figure is None and not title)
    result = pooled[0][0][1] if len(results) == 1 else None
    if result:  # data is never thinned unasked
        cards = plots.of_one(result, asked, None if kind == "csv" else style, every)
    else:
        cards = plots.of_several(pooled, asked)
    if output is None:
        for each in cards:
            print(f"{each.name}: {each.question}\n    {each.chart.takeaway}")
        return
    if not cards:
        raise InputError("this result holds nothing to draw")
    card = replace(cards[0], question=title) if title else cards[0]
    if every:
        output.write(documents.page(cards, style).encode())
    elif result and figure is None and kind == "csv":
        output.write(files.to_csv(plots.rows(result, asked), result))
    else:
        output.write(files.render(result, card, str(kind), style))
    if paper:  # the figure has no room for its settings
        print(f"For the caption: {_printable(printed_note(card))}", file=sys.stderr)


def _check_line(flag: str, text: str, most: int) -> None:
    if len(text) > most or any(unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") for char in text):
        raise InputError(f"{flag} takes one line of at most {most} characters")


def deck(results: list[str], out: str | None, dark: bool, slides: list[str] | None) -> None:
    out = out or free_name(DECK)
    if _format(out) not in ("html", "pdf"):
        raise InputError(f"--out must end in .html or .pdf, not {Path(out).name!r}")
    output = Output(out, [*results, *(each.rpartition(":")[0] for each in slides or ())], "the deck")
    loaded = [_result(each) for each in results]
    from linlens.viz.export import documents, files
    from linlens.viz.export.deck import TITLE, deck
    from linlens.viz.export.slide import Style

    cards, style = deck(loaded, slides or (), _result), Style(slide=True, dark=dark)
    as_pdf = _format(out) == "pdf"
    output.write(files.pdf(cards, style) if as_pdf else documents.page(cards, style, title=TITLE).encode())


def site(out: str) -> None:
    with generated_folder(Path(out), ("index.html", "stage.html")) as files:
        from linlens.viz.ui.site import Site

        files.update(Site().files())
    print(f"wrote the site; open {Path(out, 'index.html')}", file=sys.stderr)


def record(names: list[str], folder: str | None, gpu: bool | None, allow_cpu: bool) -> None:
    recipes = recorded.recipes()
    if unknown := [name for name in names if name not in recipes]:
        raise InputError(f"there is no recipe {unknown[0]!r}; there are {', '.join(recipes)}")
    target = Path(folder or recorded.FOLDER)
    target.mkdir(parents=True, exist_ok=True)
    chosen = [name for name in names or recipes if gpu in (None, recipes[name].gpu)]
    from linlens.core.runs.device import pick_device

    no_gpu = not allow_cpu and pick_device().type != "cuda"
    for name in chosen[:]:
        needs = [f"the folder {each}" for each in recipes[name].reads if not Path(each).is_dir()]
        if no_gpu and recipes[name].gpu:
            needs = ["a GPU, or --allow-cpu"]
        if needs and (names or (gpu and no_gpu)):
            raise InputError(f"recording {name} needs {needs[0]}")
        if needs:
            print(f"{name} is left as it is, since it needs {needs[0]}", file=sys.stderr)
            chosen.remove(name)
    for name in chosen:
        source, output = experiment(recipes[name].experiment), Output(target / f"{name}.json", what=name)
        result = _follow(source.steps(source.config.parse(recipes[name].config)))
        result.noted(recorded=name).save(output)
