"""Cross-entropy losses, computed from logits."""

from __future__ import annotations

from samediff.errors import DTypeError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import is_integer
from samediff.graph.shapes import require_same_shape
from samediff.graph.variable import SDVariable
from samediff.ops.base.indexing import checked_indices, positions
from samediff.ops.loss.weighting import DEFAULT, Reduction, reduced
from samediff.ops.nn.activations import log_softmax, softplus
from samediff.ops.primitives.arithmetic import chain_product, where
from samediff.ops.sizes import size_value

__all__ = ["sigmoid_cross_entropy", "softmax_cross_entropy", "sparse_softmax_cross_entropy"]


@composite
def sparse_softmax_cross_entropy(logits: Floating, labels: SDVariable) -> SDVariable:
    """Each example's loss: logits (..., classes) and integer labels (...) give (...)."""
    if not is_integer(labels.dtype):
        hint = "The logits come first. For one-hot labels use softmax_cross_entropy."
        raise DTypeError(f"labels must be integers, not {labels.dtype}", hint)
    log_probabilities = log_softmax(logits)
    require_same_shape(labels.sizes, logits.sizes[:-1], "labels", "the logits' leading axes")
    classes = checked_indices(labels, logits.sizes[-1], logits.ndim - 1, wrap=False)
    chosen = classes[..., None] == positions(logits.sizes, logits.ndim - 1)
    return -where(chosen, log_probabilities, 0).sum(-1)


@composite
def softmax_cross_entropy(
    labels: SDVariable,
    logits: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
    label_smoothing: float = 0.0,
) -> SDVariable:
    """The loss of logits (..., classes) against label probabilities of the same shape.

    `weights` broadcast to the examples (...). By default the result is their mean, a scalar.
    """
    require_same_shape(labels.sizes, logits.sizes, "labels", "logits")
    labels = _smoothed(labels, logits, label_smoothing, size_value(logits.sizes[-1]))
    return reduced(-chain_product(labels, log_softmax(logits)).sum(-1), weights, reduction)


@composite
def sigmoid_cross_entropy(
    labels: SDVariable,
    logits: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
    label_smoothing: float = 0.0,
) -> SDVariable:
    """The binary loss of logits against labels in [0, 1] of the same shape; by default its mean."""
    require_same_shape(labels.sizes, logits.sizes, "labels", "logits")
    labels = _smoothed(labels, logits, label_smoothing, 2)
    losses = chain_product(labels, softplus(-logits)) + chain_product(1 - labels, softplus(logits))
    return reduced(losses, weights, reduction)


def _smoothed(
    labels: SDVariable, logits: SDVariable, smoothing: float, classes: SDVariable | int
) -> SDVariable:
    labels = labels.astype(logits.dtype)
    return labels * (1 - smoothing) + smoothing / classes if smoothing else labels
