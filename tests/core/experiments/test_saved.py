"""A result from outside is checked once, as it loads."""

import base64
import json
import zlib

import pytest

import linlens
from linlens.core.experiments import EXPERIMENTS
from linlens.core.runs import recorded
from linlens.core.runs.errors import InputError
from linlens.core.runs.result import Result
from linlens.viz.export.pack import pack, unpack


@pytest.mark.parametrize(
    ("name", "path", "value", "cause"),
    [
        ("decide", ("config", "budget"), "8", "budget is not of its type"),
        ("decide", ("config", "budget"), [8], "budget must be a finite number"),
        ("decide", ("config", "layers"), 10**9, "layers must be at most"),
        ("decide", ("config", "mechanisms"), "elu", "mechanisms is not of its type"),
        ("decide", ("rows", 0, "value"), "8", "'value' must be a number"),
        ("decide", ("window",), "8", "'window' must be a number"),
        ("recall_age", ("rows", 0, "chance"), "x", "'chance' must be a number"),
        ("recall_age", ("rows", 0, "chance"), [0], "'chance' in a row"),
        ("recall_age", ("rows", 0, "pairs"), 10**100, "'pairs' must be a number"),
        ("recall_age", ("rows",), [{"mechanism": f"m{i}"} for i in range(1000)], "1,000 values of mechanism"),
        ("sharpness", ("maps",), {f"m{i}": [] for i in range(1000)}, "'maps' is too large"),
        ("sharpness", ("view", "heads"), 10**9, "'heads' must be a count"),
        ("sharpness", ("view", "heads"), "8" * 99, "'heads' must be a count"),
        ("sharpness", ("view",), [], "'view' must be an object"),
        ("sharpness", ("tokens",), "abc", "'tokens' must be a list"),
        ("sharpness", ("rows", 0, "token"), 5, "'token' must be text"),
        ("sharpness", ("unknown",), {"deep": ["text"]}, "'deep' must be a number"),
        ("sharpness", ("unknown",), [[[[[[[[[1]]]]]]]]], "too deeply nested"),
        ("compare", ("asked",), "word", "'asked' must be an object"),
        ("sweep", ("rows",), [{"mechanism": "elu", "dim": d} for d in range(17)], "17 values of dim"),
        ("throughput", ("rows",), [{"mechanism": "elu", "batch": b} for b in range(641)], "641 lines"),
    ],
    ids=lambda x: str(x)[:20],
)
def test_a_wrong_type_or_count_is_refused(name, path, value, cause):
    node = data = json.loads(recorded.load(name).to_json())
    for step in path[:-1]:
        node = node[step]
    node[path[-1]] = value
    with pytest.raises(InputError, match=f"damaged: .*{cause}"):
        Result.from_dict(data)


def undeclared(x, kind):
    if isinstance(x, dict):
        for name, each in x.items():
            own = kind.get(name, kind.get("*"))
            yield from undeclared(each, own) if own is not None else [name]
    elif isinstance(x, list):
        for each in x:
            yield from undeclared(each, kind[0])


@pytest.mark.parametrize("name", recorded.names())
def test_all_that_a_recording_holds_is_declared(name):
    result = recorded.load(name)
    declared = EXPERIMENTS[result.experiment].declaration
    assert set(undeclared(result.rows, [{"mechanism": str, **declared.rows}])) == set()
    assert set(undeclared(result.extra, declared.extra)) == set()


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_declaration_names_real_columns_and_options(name):
    declared, options = EXPERIMENTS[name].declaration, EXPERIMENTS[name].config.options()
    assert {*declared.lines, *declared.most, declared.variant} <= {*declared.rows, None}
    assert all(options[each].local for each in (*declared.reads, declared.weights, declared.folder) if each)


def test_numbers_that_a_later_release_adds_are_kept():
    data = json.loads(recorded.load("recall_age").to_json()) | {"newer": {"grid": [[1, 2.5]]}}
    data["rows"][0]["newer"] = 1.5
    assert Result.from_dict(data).to_dict() == data


def test_a_small_embed_cannot_unpack_to_a_huge_one():
    bomb = base64.urlsafe_b64encode(zlib.compress(b"[" + b"[]," * 2_000_000 + b"[]]")).decode()
    with pytest.raises(InputError, match="unpacks to more than"):
        unpack(bomb)


def test_the_most_repetitive_real_result_still_unpacks():
    result = linlens.run(
        "sharpness", source="random", length=1100, dim=1, scale=0, mechanisms="relu,identity,gated"
    )
    assert unpack(pack(result)).rows == result.rows
