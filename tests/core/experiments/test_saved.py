"""A result from outside is checked once, as it loads."""

import base64
import json
import zlib

import pytest

import linlens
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
        ("decide", ("rows", 0, "value"), "8", "'value' in a row"),
        ("decide", ("window",), "8", "'window' must be a number"),
        ("recall_age", ("rows", 0, "chance"), "x", "'chance' must be a number"),
        ("recall_age", ("rows", 0, "chance"), [0], "'chance' in a row"),
        ("recall_age", ("rows", 0, "pairs"), 10**100, "'pairs' must be a number"),
        ("recall_age", ("rows",), [{"mechanism": f"m{i}"} for i in range(1000)], "1,000 values of mechanism"),
        ("sharpness", ("maps",), {f"m{i}": [] for i in range(1000)}, "'maps' is too large"),
        ("sharpness", ("view", "heads"), 10**9, "'heads' is not a count"),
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


def test_a_small_embed_cannot_unpack_to_a_huge_one():
    bomb = base64.urlsafe_b64encode(zlib.compress(b"[" + b"[]," * 2_000_000 + b"[]]")).decode()
    with pytest.raises(InputError, match="unpacks to more than"):
        unpack(bomb)


def test_the_most_repetitive_real_result_still_unpacks():
    result = linlens.run(
        "sharpness", source="random", length=1100, dim=1, scale=0, mechanisms="relu,identity,gated"
    )
    assert unpack(pack(result)).rows == result.rows
