"""Attention. What a mask hides has no effect, even a NaN. A query that sees nothing gives 0."""

import math
from typing import Any, Literal

from samediff.errors import one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import is_inexact
from samediff.graph.shapes import broadcast_shapes, require_at_least, require_equal, require_rank
from samediff.graph.variable import Operand, SDVariable
from samediff.ops.base.indexing import positions
from samediff.ops.execution_state import random_key
from samediff.ops.nn.activations import softmax
from samediff.ops.nn.layers import dropped
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.elementary import sqrt, tanh
from samediff.ops.primitives.movement import broadcast, reshaped
from samediff.ops.primitives.reduction import Contract
from samediff.ops.sizes import size_value

__all__ = [
    "dot_product_attention", "dot_product_attention_v2", "multi_head_dot_product_attention",
    "scaled_dot_product_attention",
]  # fmt: skip


def _require_matching(queries: SDVariable, keys: SDVariable, values: SDVariable) -> None:
    rank = min(queries.ndim, keys.ndim, values.ndim)
    require_at_least(rank, 2, "queries, keys and values need an axis of time and one of features")
    require_equal(queries.sizes[-1], keys.sizes[-1], "queries have {0} features but keys have {1}")
    require_equal(keys.sizes[-2], values.sizes[-2], "there are {0} keys but {1} values")


def _weights(scores: SDVariable, masks: list[SDVariable], causal: bool) -> SDVariable:
    """The softmax of those scores (..., queries, keys) that all the bool `masks` allow."""
    if causal:
        masks = [*masks, positions(scores.sizes[-2:], 1) <= positions(scores.sizes[-2:], 0)]
    if not masks:
        return softmax(scores)
    allowed = masks[0]
    for mask in masks[1:]:
        allowed = allowed & mask
    allowed = broadcast(allowed, scores.sizes)
    return where(allowed, softmax(where(allowed, scores, -math.inf)), 0)


def _blend(weights: SDVariable, values: SDVariable, masked: bool) -> SDVariable:
    """weights @ values, in which a weight that is masked to 0 silences its value."""
    if not masked:
        return weights @ values
    batch = broadcast_shapes(weights.sizes[:-2], values.sizes[:-2])
    labels = range(3, 3 + len(batch))
    product = Contract(
        left=(*labels, 0, 1), right=(*labels, 1, 2), result=(*labels, 0, 2), exact=(True, False)
    )
    return product.apply(*(broadcast(x, batch + x.sizes[-2:]) for x in (weights, values)))[0]


def _dropout_key(rate: Operand, *neighbours: Any) -> SDVariable | None:
    return random_key(rate, *neighbours) if isinstance(rate, SDVariable) or rate else None


def scaled_dot_product_attention(
    queries: Operand,
    keys: Operand,
    values: Operand,
    mask: Operand | None = None,
    *,
    causal: bool = False,
    scale: Operand | None = None,
    dropout_rate: Operand = 0.0,
    name: str | None = None,
) -> SDVariable:
    """softmax(scale * queries @ keys.mT) @ values, with a scale of 1 / sqrt(features) by default.

    `queries` (..., m, features), `keys` (..., n, features) and `values` (..., n, out) give
    (..., m, out); the leading axes broadcast. `mask` broadcasts to (..., m, n): if it is a float it
    is added to the scores, and otherwise it is true where a query may look. With `causal`, query i
    sees keys 0 to i. `dropout_rate` applies to the weights, in training.

    >>> x = SameDiff().constant([[0.0], [np.nan]])
    >>> scaled_dot_product_attention(x, x, x + 5, [[True, False], [False, False]]).eval().tolist()
    [[5.0], [0.0]]
    """
    key = _dropout_key(dropout_rate, queries, keys, values)
    return _scaled_dot_product_attention(
        queries, keys, values, mask, scale, causal, key, dropout_rate, name=name
    )


@composite
def _scaled_dot_product_attention(
    queries: Floating,
    keys: Floating,
    values: Floating,
    mask: SDVariable | None,
    scale: SDVariable | None,
    causal: bool,
    key: SDVariable | None,
    dropout_rate: SDVariable,
) -> SDVariable:
    _require_matching(queries, keys, values)
    scale = 1 / sqrt(size_value(keys.sizes[-1])) if scale is None else scale
    scores, masks = queries @ keys.mT * scale.astype(keys.dtype), []
    if mask is not None and is_inexact(mask.dtype):
        scores, masks = scores + mask.astype(scores.dtype), [mask != -math.inf]
    elif mask is not None:
        masks = [mask != 0]
    weights = dropped(_weights(scores, masks, causal), key, dropout_rate)
    return _blend(weights, values, causal or bool(masks))


@composite
def dot_product_attention(
    queries: Floating,
    keys: Floating,
    values: Floating,
    mask: SDVariable | None = None,
    scaled: bool = True,
) -> SDVariable:
    """Attention with features before time, and perhaps an axis of heads after the batch.

    `queries` (batch, features, m), `keys` (batch, features, n) and `values` (batch, out, n) give
    (batch, out, m). `mask` (batch, n) is non-zero for the keys to attend to.
    """
    if mask is not None:
        require_rank(mask.sizes, 2, "the mask")
        mask = reshaped(mask != 0, (mask.sizes[0], *[1] * (keys.ndim - 2), mask.sizes[1]))
    return scaled_dot_product_attention(
        queries.mT, keys.mT, values.mT, mask, scale=None if scaled else 1
    ).mT


@composite
def multi_head_dot_product_attention(
    queries: Floating,
    keys: Floating,
    values: Floating,
    wq: Floating,
    wk: Floating,
    wv: Floating,
    wo: Floating,
    mask: SDVariable | None = None,
    scaled: bool = True,
) -> SDVariable:
    """`dot_product_attention` between projections for each head, joined by `wo`: (batch, out, m).

    `wq`, `wk` and `wv` are (heads, projected, features), and `wo` is (heads * projected, out).
    """
    pairs = {"queries": (queries, wq), "keys": (keys, wk), "values": (values, wv)}
    for role, (x, projection) in pairs.items():
        require_rank(x.sizes, 3, role)
        require_rank(projection.sizes, 3, f"the weights for the {role}")
    y = dot_product_attention(*(w @ x[:, None] for x, w in pairs.values()), mask, scaled)
    batch, heads, projected, steps = y.sizes
    return wo.T @ reshaped(y, (batch, heads * projected, steps))


def dot_product_attention_v2(
    queries: Operand,
    values: Operand,
    keys: Operand | None = None,
    query_mask: Operand | None = None,
    value_mask: Operand | None = None,
    *,
    scale: Operand = 1.0,
    dropout_rate: Operand = 0.0,
    score_mode: Literal["dot", "concat"] = "dot",
    causal: bool = False,
    with_weights: bool = False,
    name: str | None = None,
) -> Any:
    """Attention with time before features, in which the values serve as keys by default.

    `queries` (batch, m, features), `values` (batch, n, out) and `keys` (batch, n, features) give
    (batch, m, out), and `with_weights` also the weights (batch, m, n). The masks, (batch, m) and
    (batch, n), are non-zero for what takes part. A score is scale * (query . key), or for "concat"
    the sum of tanh(scale * (query + key)).
    """
    key = _dropout_key(dropout_rate, queries, keys, values)
    arrays = queries, values if keys is None else keys, values, query_mask, value_mask
    y, weights = _attention_v2(*arrays, scale, score_mode, causal, key, dropout_rate, name=name)
    return (y, weights) if with_weights else y


@composite(op_name="dot_product_attention_v2")
def _attention_v2(
    queries: Floating,
    keys: Floating,
    values: Floating,
    query_mask: SDVariable | None,
    value_mask: SDVariable | None,
    scale: SDVariable,
    score_mode: str,
    causal: bool,
    key: SDVariable | None,
    dropout_rate: SDVariable,
) -> tuple[SDVariable, SDVariable]:
    _require_matching(queries, keys, values)
    scale = scale.astype(keys.dtype)
    if one_of(score_mode, ("dot", "concat"), "score_mode") == "dot":
        scores = queries @ keys.mT * scale
    else:
        scores = tanh(scale * (queries[..., None, :] + keys[..., None, :, :])).sum(-1)
    masks = [] if query_mask is None else [query_mask[..., None] != 0]
    masks += [] if value_mask is None else [value_mask[..., None, :] != 0]
    weights = dropped(_weights(scores, masks, causal), key, dropout_rate)
    return _blend(weights, values, causal or bool(masks)), weights
