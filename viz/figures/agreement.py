"""The Method tab's figures: how closely the forms agree, and what each computes."""

import math

from ...core.runs import Result, Row
from ...core.runs.units import counted
from . import Cell, Chart, Figure, claims, draw, theme, ticks, words
from .regrouping import regrouping
from .throughput.costs import WAYS, way

_CHUNKS, _CHUNK = 4, 4  # of the sketch
_ERROR = "The error is ‖out − ref‖ / ‖ref‖."
_CHECKS = {
    "finite": "Finite",
    "causal": "Causal",
    "separate": "Heads apart",
    "resumed": "Same when resumed",
    "gradients": "Gradients right",
}


def _power(x: float) -> str:
    return f"{x:.1e}".replace(".0e", "e").replace("e-0", "e-").replace("-", "−")


def _name(row: Row) -> str:
    return "Kernel, interpreted" if row["interpreted"] else way(row)


def checks(result: Result) -> Chart | None:
    if not (rows := result.extra["checks"]):
        return None
    other = result.config.get("equal_to")
    headings = _CHECKS | ({"equal": f"Equals {words.named(other)}"} if other else {})
    table = [[Cell(""), *map(Cell, headings.values())]]
    for name, own in draw.grouped(rows).items():
        found = {row["check"]: _mark(row) for row in own}
        table.append([Cell(theme.label(name)), *(found.get(check, Cell("not tried")) for check in headings)])
    failed = [
        f"{words.capital(words.named(row['mechanism']))} fails “{headings[row['check']]}”: {row['reason']}."
        for row in sorted(rows, key=lambda row: row["check"] == "equal")  # a fault before a mere difference
        if row["status"] != "ok"
    ]
    who = "Each of these" if len(table) > 2 else words.capital(words.named(rows[0]["mechanism"]))
    takeaway, *others = failed or [f"{who} passes every check."]
    note = "On a few random tokens in fp64, with finite differences. “Finite” is of all tokens, in fp32."
    return Chart(None, takeaway, " ".join([*others, note]), rows=rows, table=table)


def _mark(row: Row) -> Cell:
    if row["status"] == "ok":
        return Cell("✓\u00a0yes", row["reason"] or "", theme.GOOD)
    return Cell("✗ no", colour=theme.BAD, html='<b class="wrong">✗ no</b>')


def errors(result: Result) -> Chart | None:
    """Its forms can agree although a rule fails a check, which is the other figure's to tell."""
    done = [row for row in result.rows if row["error"] is not None]
    if not done:
        return None
    names, roundoff = list(draw.grouped(result.rows)), result.extra["roundoff"]
    figure = draw.canvas("Relative error against fp64", height=max(360, 120 + 56 * len(names)))
    least = roundoff / 100  # where an exact 0 is drawn
    for place, (name, look) in enumerate(WAYS.items()):
        if rows := [row for row in done if way(row) == name]:
            x = [max(row["error"], least) for row in rows]
            y = [names.index(row["mechanism"]) + 0.17 * (place - 1.5) for row in rows]
            texts = [f"{_name(r)}: output {r['error']:.1e}, final state {r['state_error']:.1e}" for r in rows]
            marks: Row = {"mode": "markers", "marker_size": 11, "hovertext": texts, "hoverinfo": "text"}
            draw.line(figure, name, x, y, name=_name(rows[0]), look=look, meta=None, **marks)
    name = f"one {result.config['dtype']} rounding"
    draw.guide(figure, name, [roundoff] * 2, [-0.5, len(names) - 0.5], hoverinfo="skip", showlegend=False)
    above = {"y": 1, "yref": "y domain", "yanchor": "top", "xanchor": "right", "textangle": -90}
    figure.add_annotation(x=math.log10(roundoff), text=name, showarrow=False, font_color=theme.MUTED, **above)
    values = [roundoff, *(max(row["error"], least) for row in done)]
    ends = min(values) / 5, max(values) * 5
    figure.update_xaxes(ticks.decimal(ends, _power, across=True), range=list(map(math.log10, ends)))
    figure.update_yaxes(ticks.listed([theme.escape(theme.label(x)).replace(", ", ",<br>") for x in names]))
    for edge in range(1, len(names)):
        figure.add_hline(edge - 0.5, line_color=theme.GRID)
    worst = max(done, key=lambda row: row["error"])
    forms = {row["form"] for row in done if row["backend"] != "triton"}
    who = "The three forms" if len(forms) == 3 else "The forms that ran"
    who += " and the kernel" * any(row["backend"] == "triton" for row in done)
    missing = [row for row in result.rows if row["error"] is None]
    if any(row["status"] == "failed" for row in missing):
        who = "Some runs failed (see below). The others"
    takeaway = (
        f"{who} are within {worst['error']:.1e} of the definition, "
        f"which is {worst['error'] / roundoff:,.1f} times one {result.config['dtype']} rounding."
    )
    gaps = [
        f"{words.listing(list(dict.fromkeys(map(way, own))))} {own[0]['status']} for "
        f"{words.listing(list(map(words.named, draw.grouped(own))))}: {reason}."
        for reason, own in draw.grouped(missing, "reason").items()
    ]
    shape = "{length:,} random tokens, d = {dim}, chunks of {chunk} or the most that the kernel fits."
    return Chart(figure, takeaway, " ".join([shape.format(**result.config), _ERROR, *gaps]))


def along(result: Result) -> Chart | None:
    first = result.rows[0]["mechanism"]
    curves = zip(result.rows, result.extra["along"], strict=True)
    found = [(row, curve) for row, curve in curves if curve and row["mechanism"] == first]
    if not found or len(found[0][1]["errors"]) < 4:
        return None
    figure, data, growth = draw.canvas("Position (tokens)", "Relative error"), [], {}
    for row, curve in found:
        ys, name = curve["errors"], _name(row)
        xs = [min((i + 1) * curve["span"], result.config["length"]) for i in range(len(ys))]
        draw.line(figure, first, xs, [y or None for y in ys], name=name, look=WAYS[way(row)], mode="lines")
        points = zip(xs, ys, strict=True)
        data += [{"mechanism": first, "way": name, "position": x, "error": y} for x, y in points]
        quarter = len(ys) // 4
        growth[name] = sum(ys[-quarter:]) / quarter, sum(ys[:quarter]) / quarter
    figure.update_yaxes(ticks.decimal(draw.column(data, "error"), _power))
    worst = max(growth, key=lambda name: growth[name][0])
    late, early = growth[worst]
    grows = claims.greater(late, 2 * early)
    takeaway = (
        f"The error {'builds up' if grows else 'builds up little or not at all'}: where it ends "
        f"highest, its mean is {late:.1e} in the last quarter, against {early:.1e} in the first."
    )
    span = counted(found[0][1]["span"], "token")
    note = f"{theme.label(first)}; the sentence is of “{worst}”. Each point covers {span}."
    return Chart(figure, takeaway, note, rows=data)


def blocks(result: Result) -> Chart | None:
    """Which query-key pairs each form scores one by one, and which it gets from the state."""
    if "chunked" not in draw.column(result.rows, "form"):
        return None
    N, size = _CHUNKS * _CHUNK, {"Parallel": _CHUNKS * _CHUNK, "Chunked": _CHUNK, "Recurrent": 1}
    axis = {"showgrid": False, "showticklabels": False, "ticks": "", "constrain": "domain"}
    yaxis = axis | {"title": {"text": "Query"}, "autorange": "reversed"}
    figure = draw.facets(list(size), axis | {"title": {"text": "Key"}}, yaxis)
    direct, carried = theme.look("elu").colour, theme.SEQUENTIAL[1][1]
    for i, c in enumerate(size.values()):
        z = [[None if s > t else int(c > 1 and s // c == t // c) for s in range(N)] for t in range(N)]
        scale = {"zmin": 0, "zmax": 1, "colorscale": [[0, carried], [1, direct]], "showscale": False}
        figure.add_heatmap(z=z, xgap=1, ygap=1, hoverinfo="skip", **scale, **draw.facet(i))
        draw.axis(figure, "yaxis", i).update(scaleanchor=draw.facet(i)["xaxis"])
    length, chunk = result.config["length"], result.config["chunk"]
    scored = {"parallel": _scored(length, length), "chunked": _scored(length, chunk), "recurrent": 0}
    takeaway = (
        f"Chunks score {words.percent(scored['chunked'] / scored['parallel'])} of the query-key pairs one by "
        "one, and any others arrive summed in the state."
    )
    note = (
        f"The share is for {length:,} tokens in chunks of {chunk}, and the sketch for {N} in chunks of "
        f"{_CHUNK}. Orange is scored; blue is read from the state."
    )
    name = result.rows[0]["mechanism"]
    rows = [{"mechanism": name, "form": form, "pairs_scored": n} for form, n in scored.items()]
    return Chart(figure, takeaway, note, rows=rows)


def _scored(length: int, chunk: int) -> int:
    whole, rest = divmod(length, chunk)
    return (whole * chunk * (chunk + 1) + rest * (rest + 1)) // 2


FIGURES = (
    Figure("errors", "Do the three forms and the kernel agree?", errors),
    Figure("checks", "Is it a sound rule?", checks),
    Figure("along", "Does the error build up along the sequence?", along),
    Figure("blocks", "What does each form compute?", blocks, wide=True),
    Figure("regrouping", "Which product is smaller?", regrouping, wide=True),
)
