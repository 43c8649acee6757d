"""Moments, entropies and counts. `axis=None` means all axes."""

import math

from numpy.typing import DTypeLike

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import FLOAT64, INT32, DataType, is_inexact, real_dtype
from samediff.graph.shapes import require_same_shape
from samediff.graph.variable import Axes, SDVariable, SizeLike, constant
from samediff.ops.base.indexing import as_int64, checked_indices
from samediff.ops.base.reductions import reduction
from samediff.ops.base.scattering import rows_needed
from samediff.ops.primitives.arithmetic import chain, chain_product, maximum, stop_gradient, where
from samediff.ops.primitives.elementary import log
from samediff.ops.primitives.indexing import Scatter
from samediff.ops.primitives.movement import broadcast, filled
from samediff.ops.sizes import as_count

__all__ = [
    "confusion_matrix", "count_non_zero", "count_zero", "entropy", "log_entropy", "moments",
    "normalize_moments", "shannon_entropy", "standardize", "zero_fraction",
]  # fmt: skip


@reduction
def moments(
    x: Floating, axis: Axes = None, *, keepdims: bool = False
) -> tuple[SDVariable, SDVariable]:
    """The mean and the variance along `axis`, both dividing by the count."""
    return x.mean(axis, keepdims=keepdims), x.var(axis, keepdims=keepdims)


@composite
def normalize_moments(
    count: SDVariable, total: Floating, total_of_squares: Floating, shift: float = 0.0
) -> tuple[SDVariable, SDVariable]:
    """The mean and the variance, from the count and the sums of x - shift and of its square."""
    count = count.astype(total.dtype)
    offset = total / count
    return offset + shift, total_of_squares / count - offset * offset


@composite
def standardize(x: Floating, axis: Axes = None) -> SDVariable:
    """(x - mean) / standard deviation along `axis`, with the shape of `x`; 0 if x is constant."""
    # The mean of equal numbers may be off by a rounding, which the division would blow up to 1.
    x = x - stop_gradient(x).max(axis, keepdims=True, initial=-math.inf)
    spread = x.std(axis, keepdims=True)
    return where(spread == 0, 0, (x - x.mean(axis, keepdims=True)) / spread)


@reduction
def entropy(x: Floating, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """-sum(x * ln(x)) along `axis`, to which a zero adds nothing."""
    return _surprise(x).sum(axis, keepdims=keepdims)


@composite
def _surprise(x: Floating) -> SDVariable:
    return chain_product(x, -log(x))


@_surprise.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -1 - log(x))


@reduction
def log_entropy(x: Floating, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """The natural logarithm of `entropy` along `axis`."""
    return log(entropy(x, axis, keepdims=keepdims))


@reduction
def shannon_entropy(x: Floating, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """-sum(x * log2(x)) along `axis`: the entropy in bits."""
    return entropy(x, axis, keepdims=keepdims) / math.log(2)


@reduction
def count_non_zero(x: SDVariable, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """How many elements along `axis` are not 0, as int64."""
    return (x != 0).sum(axis, keepdims=keepdims)


@reduction
def count_zero(x: SDVariable, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """How many elements along `axis` are 0, as int64."""
    return (x == 0).sum(axis, keepdims=keepdims)


def fraction_of(mask: SDVariable, tested: DataType, axis: Axes, keepdims: bool) -> SDVariable:
    """The share of true elements, as precise as the floats that were tested, or else float64."""
    dtype = real_dtype(tested) if is_inexact(tested) else FLOAT64
    return mask.astype(dtype).mean(axis, keepdims=keepdims)


@reduction
def zero_fraction(x: SDVariable, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """The fraction of the elements along `axis` that are 0."""
    return fraction_of(x == 0, x.dtype, axis, keepdims)


@composite
def confusion_matrix(
    labels: SDVariable,
    predictions: SDVariable,
    weights: SDVariable | None = None,
    num_classes: SizeLike | None = None,
    dtype: DTypeLike | None = None,
) -> SDVariable:
    """(classes, classes): how often, or with what weight, label i came with prediction j.

    By default the classes end with the largest that occurs, and the dtype is that of `weights`,
    or else int32.
    """
    require_same_shape(labels.sizes, predictions.sizes, "labels", "predictions")
    pair = as_int64(labels, "labels"), as_int64(predictions, "predictions")
    classes = rows_needed(maximum(*pair)) if num_classes is None else as_count(num_classes)
    places = [checked_indices(x, classes, axis, wrap=False) for axis, x in enumerate(pair)]
    weights = constant(1, INT32) if weights is None else weights
    weights = broadcast(weights.astype(weights.dtype if dtype is None else dtype), labels.sizes)
    empty = filled(0, (classes, classes), weights.dtype)
    return Scatter(mode="add").apply(empty, weights, *places)[0]
