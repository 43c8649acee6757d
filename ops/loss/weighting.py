"""SameDiff's ways of weighting and reducing a loss."""

from typing import Literal, get_args

from samediff.errors import one_of
from samediff.graph.shapes import require_same_shape
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import as_type
from samediff.ops.primitives.arithmetic import chain_product, maximum, where
from samediff.ops.primitives.movement import broadcast
from samediff.ops.sizes import size_value

Reduction = Literal["none", "sum", "mean_by_weight", "mean_by_nonzero_weight_count"]
DEFAULT: Reduction = "mean_by_nonzero_weight_count"


def matched(labels: SDVariable, predictions: SDVariable) -> SDVariable:
    """`labels` in the predictions' dtype. They never broadcast, since that hides mistakes."""
    require_same_shape(labels.sizes, predictions.sizes, "the labels", "the predictions")
    return as_type(labels, predictions.dtype)


def reduced(losses: SDVariable, weights: SDVariable | None, reduction: Reduction) -> SDVariable:
    """`losses` times `weights`, reduced. A weight of 0 drops its loss; all zeros give 0."""
    one_of(reduction, get_args(Reduction), "reduction")
    if weights is not None:
        weights = broadcast(as_type(weights, losses.dtype), losses.sizes)
        losses = chain_product(weights, losses)
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if weights is None:
        return losses.sum() / maximum(size_value(losses.size), 1)
    total = (weights if reduction == "mean_by_weight" else weights != 0).sum(dtype=losses.dtype)
    return where(total == 0, 0, losses.sum() / total)


def per_example(weights: SDVariable | None, x: SDVariable, axis: int) -> SDVariable | None:
    """Weights for a loss that sums an axis of `x`. They may have kept that axis with size 1."""
    return weights.squeeze(axis) if weights is not None and weights.ndim == x.ndim else weights
