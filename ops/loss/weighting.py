"""SameDiff's ways of weighting and reducing a loss."""

from __future__ import annotations

from typing import Literal, get_args

from samediff.errors import ArgumentError
from samediff.graph.variable import SDVariable, constant
from samediff.ops.primitives.arithmetic import chain_product, where
from samediff.ops.primitives.movement import broadcast

Reduction = Literal["none", "sum", "mean_by_weight", "mean_by_nonzero_weight_count"]
DEFAULT: Reduction = "mean_by_nonzero_weight_count"


def reduced(losses: SDVariable, weights: SDVariable | None, reduction: Reduction) -> SDVariable:
    """`losses` times `weights`, reduced. A weight of 0 drops its loss; all zeros give 0."""
    if reduction not in get_args(Reduction):
        raise ArgumentError(f"reduction must be one of {get_args(Reduction)}, not {reduction!r}")
    weights = constant(1) if weights is None else weights
    weights = broadcast(weights.astype(losses.dtype), losses.sizes)
    weighted = chain_product(weights, losses)
    if reduction == "none":
        return weighted
    if reduction == "sum":
        return weighted.sum()
    total = (weights if reduction == "mean_by_weight" else weights != 0).sum(dtype=losses.dtype)
    return where(total == 0, 0, weighted.sum() / total)
