"""Losses on how far predictions are from labels of the same shape. By default each is a mean.

`weights` broadcast to the unreduced loss, which has that shape too unless it says otherwise.
"""

from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import require_at_least
from samediff.graph.sizes import product
from samediff.graph.variable import SDVariable
from samediff.ops.loss.weighting import DEFAULT, Reduction, matched, per_example, reduced
from samediff.ops.nn.activations import relu
from samediff.ops.primitives.arithmetic import maximum, where
from samediff.ops.primitives.movement import reshaped
from samediff.ops.primitives.squares import squared_magnitude
from samediff.ops.sizes import size_value

__all__ = [
    "absolute_difference", "cosine_distance", "hinge_loss", "huber_loss", "l2_loss",
    "mean_pairwise_squared_error", "mean_squared_error",
]  # fmt: skip


@composite
def l2_loss(x: Floating) -> SDVariable:
    """sum(x ** 2) / 2, a scalar."""
    return 0.5 * squared_magnitude(x).sum()


@composite
def absolute_difference(
    labels: SDVariable,
    predictions: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
) -> SDVariable:
    """|predictions - labels|"""
    return reduced(abs(predictions - matched(labels, predictions)), weights, reduction)


@composite
def mean_squared_error(
    labels: SDVariable,
    predictions: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
) -> SDVariable:
    """(predictions - labels) ** 2

    >>> mean_squared_error([1, 2], SameDiff().constant([1.0, 5.0])).eval().item()
    4.5
    """
    error = predictions - matched(labels, predictions)
    return reduced(squared_magnitude(error), weights, reduction)


@composite
def huber_loss(
    labels: SDVariable,
    predictions: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
    delta: float = 1.0,
) -> SDVariable:
    """Half the squared difference up to `delta`, and from there on a line of slope `delta`."""
    error = predictions - matched(labels, predictions)
    line = delta * (abs(error) - delta / 2)
    losses = where(abs(error) > delta, line, 0.5 * squared_magnitude(error))
    return reduced(losses, weights, reduction)


@composite
def hinge_loss(
    labels: SDVariable,
    predictions: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
) -> SDVariable:
    """max(0, 1 - sign * predictions), where the sign is -1 for a label of 0 and 1 for one of 1."""
    signs = 2 * matched(labels, predictions) - 1
    return reduced(relu(1 - signs * predictions), weights, reduction)


@composite(op_name="cosine_distance_loss")
def cosine_distance(
    labels: SDVariable,
    predictions: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
    axis: int = -1,
) -> SDVariable:
    """1 - sum(labels * predictions) along `axis`, for vectors that have length 1 already."""
    losses = 1 - (matched(labels, predictions) * predictions).sum(axis)
    return reduced(losses, per_example(weights, predictions, axis), reduction)


@composite
def mean_pairwise_squared_error(
    labels: SDVariable,
    predictions: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
) -> SDVariable:
    """For each example along axis 0, twice the mean of (d[i] - d[j]) ** 2 over pairs of elements.

    d is predictions - labels. An example with one element has no pairs, and a loss of 0.
    """
    require_at_least(predictions.ndim, 2, "the predictions need an axis besides the batch")
    errors = predictions - matched(labels, predictions)
    errors = reshaped(errors, (errors.sizes[0], product(errors.sizes[1:])))
    scatter = squared_magnitude(errors - errors.mean(1, keepdims=True)).sum(1)
    losses = 4 * scatter / maximum(size_value(errors.sizes[1] - 1), 1)
    if weights is not None and weights.ndim > 1:
        weights = weights.squeeze(range(1, weights.ndim))
    return reduced(losses, weights, reduction)
