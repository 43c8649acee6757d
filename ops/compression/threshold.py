"""The threshold format: one word for each element that is sent, its place from 1 with its sign."""

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import INT64
from samediff.graph.sizes import min_size
from samediff.graph.variable import SDVariable, SizeLike
from samediff.ops.base.indexing import nonzero
from samediff.ops.base.shaping import as_type, ravel
from samediff.ops.compression.messages import (
    Encoded,
    Format,
    body_length,
    demand,
    message_of,
    opened,
    sendable_threshold,
    without_gradient,
)
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.elementwise import require_real
from samediff.ops.primitives.indexing import Gather, Scatter, iota
from samediff.ops.primitives.movement import narrowed, reshaped
from samediff.ops.sizes import as_count, size_value

__all__ = ["decode_threshold", "encode_threshold"]


@without_gradient
@composite
def encode_threshold(
    x: Floating, threshold: SDVariable, boundary: SizeLike | None = None
) -> Encoded:
    """An int32 message of 4 words and one for each element sent, and the residual, shaped like x.

    Each element with |x| >= threshold sends the threshold with its sign. With a `boundary` only
    the first that many do.

    >>> message, residual = encode_threshold(SameDiff().constant([0.5, -3.0, 1.0]), 1.0)
    >>> message.eval()[4:].tolist(), residual.eval().tolist()
    ([-2, 3], [0.5, -2.0, 0.0])
    """
    require_real(x.dtype)
    t, flat = sendable_threshold(threshold), ravel(x)
    is_sent = abs(flat) >= t
    (places,) = nonzero(is_sent)
    if boundary is not None:
        places = narrowed(places, 0, 0, min_size(as_count(boundary), places.size))
        is_sent = is_sent & (iota(x.size) <= places.max(initial=-1))
    entries = where(Gather()(flat, places) < 0, -1 - places, 1 + places)
    residual = where(is_sent, flat - where(flat < 0, -t, t), flat)
    message = message_of(Format.THRESHOLD, places.size, x.size, t, [entries])
    return Encoded(message, reshaped(residual, x.sizes))


@without_gradient
@composite
def decode_threshold(message: SDVariable, updates: Floating) -> SDVariable:
    """`updates` plus the values in a message that `encode_threshold` made from as many elements."""
    require_real(updates.dtype)
    t, entries = opened(message, Format.THRESHOLD, body_length(message), updates.size)
    places, n = abs(as_type(entries, INT64)) - 1, size_value(updates.size)
    low, high = places.min(initial=0), places.max(initial=-1)
    reason = "it has an entry for element {0}, which is out of range for elements 1 to {1}"
    places = demand(places, (low >= 0) & (high < n), reason, where(low < 0, low, high) + 1, n)
    values = as_type(where(entries < 0, -t, t), updates.dtype)
    return reshaped(Scatter(mode="add")(ravel(updates), values, places), updates.sizes)
