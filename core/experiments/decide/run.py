"""Cache against state, for a model and for each mechanism at one shape. Every number has its basis."""

from collections.abc import Iterator

from ...mechanisms.table import MECHANISMS, equal_window
from ...runs import Config, Progress, Result, Row, Steps, Working
from ...runs.background import in_background
from ...sequences.models.stack import Stack, parse
from .. import experiment
from . import speed
from .config import DecideConfig
from .presets import MODELS
from .sizing import Serving, designs, make_row


def steps(config: DecideConfig) -> Steps:
    found = yield from in_background(lambda _: _model(config), Progress("Reading the model"))
    uniform = yield from _uniform(config.shaped_like(found[2]) if found else config)
    if found is None:
        yield uniform
        return
    name, active, stack = found
    weights = 1e9 * active * config.weight_bits / 8
    rows = list(uniform.rows)
    for design, each in designs(stack).items():
        serving = Serving(each, config.batch, weights, config.bandwidth)
        rows += serving.rows(design, config.context, _budget(config))
    shape = {key: uniform.config[key] for key in ("layers", "heads", "kv_heads", "dim")}
    model = {"name": name, "stack": str(stack), "active": active, "weights": weights}
    extra = {"model": model, "shape": shape, **uniform.extra, "reading": f"{name}: {stack}."}
    yield Result("decide", config.to_dict(), uniform.provenance, rows, extra)


def _model(config: DecideConfig) -> tuple[str, float, Stack] | None:
    """Its name, its billions of active parameters, and its layers. A file comes before typed layers."""
    if preset := MODELS.get(config.preset or ""):
        return preset.name, preset.active if config.active is None else config.active, parse(preset.stack)
    if config.config:
        from ...sequences.models.published import read_stack  # here, since only this needs transformers

        kind, stack = read_stack(config.config)
        return f"Your {kind}", config.active or 0, stack
    return ("Your model", config.active or 0, parse(config.stack)) if config.stack else None


def _budget(config: DecideConfig) -> int:
    return int(config.budget * 2**30)


def _uniform(config: DecideConfig) -> Working[Result]:
    """Each mechanism in every layer of one shape."""
    if config.timings == "here":
        timings = [(yield from _run("throughput", config.throughput()))]
    else:
        timings = [speed.saved(config.file)] if config.file else speed.shipped()
    recall = yield from _run("recall", config.recall())
    window = equal_window(config.dim, config.dim, config.mechanisms[0])
    rows: list[Row] = []
    speedups: list[Row] = []
    for name in ("softmax", "window", *config.mechanisms):
        rows += _memory(config, name, window)
        if name in config.mechanisms:
            rows += _speed(config, name, timings, speedups)
        point = next(r for r in recall.rows if r["mechanism"] == name and r["pairs"] == config.pairs)
        detail = f"95% interval {point['low']:.0%} to {point['high']:.0%}; one untrained head"
        rows.append(make_row(name, "recall", point["accuracy"], "measured", detail))
    extra = {"window": window, "speedups": speedups, "recall": recall.rows}
    return Result("decide", config.to_dict(), _provenance(config, recall, timings), rows, extra)


def _provenance(config: DecideConfig, recall: Result, timings: list[Result]) -> Row:
    """Two runs stand behind the numbers, often on two machines, and a figure's credit must name both."""
    if config.timings == "here" or not timings:
        return recall.provenance
    timed = timings[0].provenance
    source = f"timings from {timed.get('device')} ({timed.get('dtype')}, recorded {timed.get('date')})"
    return {**recall.provenance, "device": f"{source}, recall from {recall.provenance['device']}"}


def _run(name: str, config: Config) -> Working[Result]:
    for step in experiment(name).steps(config):
        if isinstance(step, Progress):
            yield step
    assert isinstance(step, Result), "an experiment ends with its result"
    return step


def _memory(config: DecideConfig, name: str, window: int) -> Iterator[Row]:
    rule, D, budget = MECHANISMS[name].using(window=window), config.dim, _budget(config)
    # A state depends on keys and values alone, so grouped query heads share one, as they share a cache.
    heads = config.layers * config.kv_heads
    each = heads * rule.state_bytes(D, D, config.context)
    detail = f"{rule.kept(D, config.context)}, in each of {config.batch * heads:,} heads"
    yield make_row(name, "bytes", config.batch * each, "calculated", detail)
    yield make_row(name, "sequences", budget // each, "calculated", "at this context")
    # A state or a window stops growing, so once it fits, any context does. None stands for no limit.
    share, per_token = budget // (config.batch * heads), rule.pair_bytes(D, D)
    longest = None if rule.state_bytes(D, D, share + 1) <= share else per_token and share // per_token
    yield make_row(name, "longest", longest, "calculated", "at this batch")


def _speed(config: DecideConfig, name: str, timings: list[Result], speedups: list[Row]) -> list[Row]:
    """The rows on speed. The curve behind them is added to `speedups`."""
    timed = speed.curves(timings, name)
    if not timed:
        advice = "no point was timed" if config.timings == "here" else "not among these timings; time it here"
        return [make_row(name, quantity, None, None, advice) for quantity in ("crossover", "speedup")]
    forecast = speed.Forecast(timed, config.batch * config.heads, config.dim)
    for length in sorted({*forecast.lengths(), config.context}):
        point = forecast.speedup(length)
        row = make_row(name, "speedup", round(point.value, 4), point.basis, point.detail)
        speedups.append(row | {"length": length})
    found = {"crossover": forecast.crossover(), "speedup": forecast.speedup(config.context)}
    return [make_row(name, quantity, round(e.value, 4), e.basis, e.detail) for quantity, e in found.items()]
