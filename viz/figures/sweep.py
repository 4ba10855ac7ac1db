"""The trained models: recall against width, and how much of the gap to softmax the gates close."""

from operator import itemgetter
from statistics import fmean

from ...core.runs.result import Result, Row
from . import Chart, Figure, draw, theme
from .curves import has_state, recall_curves
from .words import listing, named, percent

_TASKS = {"plain": "Plain MQAR", "filler": "With filler", "overwrite": "With overwriting"}
_ON = {"plain": "on plain MQAR", "filler": "with filler", "overwrite": "with overwriting"}
# Each mechanism that can forget, and the one that it would be if it could not.
_UNGATED = {
    "gated": "identity",
    "selective": "identity",
    "delta": "identity",
    "gated_delta": "identity",
    "elu_gated": "elu",
}
_SOFTMAX = ("softmax", "recency")
_LEAST_GAP = 0.05  # below this, a share of the gap would be mostly noise


def _method(result: Result) -> str:
    config, missing = result.config, result.extra["missing"]
    rates = listing([f"{rate:g}" for rate in config["learning_rates"]])
    seeds = f"The mean of {config['seeds']} seeds" if config["seeds"] > 1 else "One seed"
    rate = f"whichever of {rates} validated best" if len(config["learning_rates"]) > 1 else rates
    note = (
        f"One-layer models, {config['pairs']} pairs in {config['length']} tokens, {config['steps']:,} steps. "
        f"{seeds}, on fresh sequences; the learning rate is {rate}."
    )
    if missing:
        names = [named(name) for name in draw.grouped(missing)]
        note += f" Not trained at every width: {listing(names)}."
    return note


def trained(result: Result) -> Chart:
    tasks = draw.grouped(result.rows, "task")
    dims = sorted({row["dim"] for row in result.rows})
    axis = {"title": {"text": "Width d"}, "type": "log", "tickvals": dims}
    figure = recall_curves({_TASKS[task]: rows for task, rows in tasks.items()}, itemgetter("dim"), axis, 400)
    task, dim = next(iter(tasks)), dims[(len(dims) - 1) // 2]
    rows = sorted((row for row in tasks[task] if row["dim"] == dim), key=itemgetter("accuracy"), reverse=True)
    states = [row for row in rows if has_state(row["mechanism"])]
    said = [row for row in rows if row["mechanism"] == "softmax"] + states[:1]
    said += [row for row in states[1:] if row["mechanism"] in ("identity", "elu")]
    scores = [f"{percent(row['accuracy'])} for {named(row['mechanism'])}" for row in said or rows]
    takeaway = f"After training, recall {_ON[task]} at d = {dim} is {listing(scores)}."
    if states and (larger := states[0]["state_bytes"] / min(draw.column(states, "state_bytes"))) >= 1.5:
        takeaway += f" The best of these states is {larger:.0f} times the size of the smallest."
    note = _method(result) + " Bands run from the worst seed to the best."
    if "overwrite" in tasks:
        note += (
            " The models have no positions, so with no gate or recency bias they guess between two values."
        )
    return Chart(figure, takeaway, note)


def gaps(rows: list[Row]) -> list[Row]:
    """For each task and gate, the share of the gap between its ungated twin and softmax that it closes.

    Gains and gaps are summed over the widths before dividing, so a width with no gap left adds no noise.
    """
    found = []
    for task, own in draw.grouped(rows, "task").items():
        score = {(row["mechanism"], row["dim"]): row for row in own}
        for gate, plain in _UNGATED.items():
            cells = [
                (score[gate, dim], score[plain, dim], max(best))
                for dim in draw.grouped(own, "dim")
                if (best := [score[name, dim]["accuracy"] for name in _SOFTMAX if (name, dim) in score])
                and {(gate, dim), (plain, dim)} <= score.keys()
            ]
            if not cells or (gap := fmean(top - base["accuracy"] for _, base, top in cells)) < _LEAST_GAP:
                continue
            shares = {
                name: round(fmean(gated[key] - base["accuracy"] for gated, base, _ in cells) / gap, 4)
                for name, key in (("recovered", "accuracy"), ("low", "low"), ("high", "high"))
            }
            found.append({"mechanism": gate, "task": task, "ungated": plain, "gap": round(gap, 4), **shares})
    return found


def recovered(result: Result) -> Chart | None:
    if not (rows := gaps(result.rows)):
        return None
    lowest = min(0, *draw.column(rows, "low")) - 0.08
    highest = max(1, *draw.column(rows, "high")) + 0.08
    figure = draw.canvas(
        y="Share of the gap closed", barmode="group", bargap=0.12, bargroupgap=0.1, barcornerradius=2
    )
    figure.update_layout(
        yaxis={
            "tickformat": ".0%",
            "range": [lowest, highest],
            "zeroline": True,
            "zerolinecolor": theme.MUTED,
        }
    )
    for gate, own in draw.grouped(rows).items():
        figure.add_bar(
            x=[_TASKS[row["task"]] for row in own],
            y=draw.column(own, "recovered"),
            name=theme.escape(theme.label(gate)),
            marker_color=theme.look(gate).colour,
            text=[f"{round(100 * row['recovered'])}%" for row in own],
            textposition="outside",
            textfont_size=13,
            customdata=[(row["low"], row["high"], row["gap"]) for row in own],
            hovertemplate="%{y:.0%} (seeds %{customdata[0]:.0%} to %{customdata[1]:.0%}) of a gap of "
            "%{customdata[2]:.0%}",
            meta={"mechanism": gate},
        )
    note = (
        "0% is the same state with no gate; 100% is softmax, with a learned recency bias where that does "
        "better. Pooled over the widths. "
    )
    return Chart(figure, _closed(rows), note + _method(result), rows=rows)


def _closed(rows: list[Row]) -> str:
    """Gates and the delta rule are told apart: the delta rule also writes differently."""
    clauses = []
    for subject, delta in (
        ("the best gate closes", False),
        ("the delta rule, gated or not, closes at best", True),
    ):
        tasks = draw.grouped((row for row in rows if row["mechanism"].endswith("delta") == delta), "task")
        shares = {task: round(100 * max(draw.column(own, "recovered"))) for task, own in tasks.items()}
        if said := [
            f"{share}% {_ON[task]}" if share > 0 else f"none {_ON[task]}" for task, share in shares.items()
        ]:
            clauses.append(f"{subject} {listing(said)}")
    return f"Of the gap to softmax, {'; '.join(clauses)}."


FIGURES = (
    Figure("recovered", "How much of the gap to softmax do gates close?", recovered, wide=True),
    Figure("trained", "What do trained models recall?", trained, wide=True),
)
