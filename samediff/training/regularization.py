"""Pulling weights towards zero, and limiting gradients."""

import math
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from samediff.graph.dtypes import Array, is_complex
from samediff.graph.graph import Graph
from samediff.graph.variable import Reference, SDVariable
from samediff.ops.base.norms import clip_by_norm, norm2
from samediff.ops.base.shaping import as_type, stack
from samediff.ops.primitives.arithmetic import complex_, maximum, sign
from samediff.training.schedules import Rate, Scheduled
from samediff.training.settings import Setting, names_of, variables_named


class Regularization(Scheduled):
    """It applies to `variables` or name scopes; by default to all that are trained, biases too."""

    coefficient: Rate
    variables: Reference | Sequence[Reference] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._require_rates("coefficient")
        self._store(variables=names_of(self.variables))

    def applies_to(self, graph: Graph) -> list[SDVariable]:
        if self.variables is None:
            return graph.trainable()
        return variables_named(graph, self.variables)

    def slope(self, w: SDVariable) -> SDVariable:
        """The gradient of `penalty`."""
        return w

    def penalty(self, w: Array) -> float:
        """The score of these weights for a coefficient of 1."""
        return float(np.square(abs(w), dtype=np.float64).sum()) / 2


class L1(Regularization):
    """Adds coefficient * sign(w) to the gradient, before the updater."""

    def slope(self, w: SDVariable) -> SDVariable:
        return sign(w)

    def penalty(self, w: Array) -> float:
        return float(abs(w).sum(dtype=np.float64))


class L2(Regularization):
    """Adds coefficient * w to the gradient, before the updater."""


class WeightDecay(Regularization):
    """Subtracts coefficient * w after the updater, by default times the learning rate."""

    apply_learning_rate: bool = True


class Clipping(Setting):
    """A limit on the loss's gradients, which applies before regularisation."""

    limit: float

    def __post_init__(self) -> None:
        self._require(0, math.inf, "limit", above=True)

    def clipped(self, gradients: Sequence[SDVariable]) -> list[SDVariable]:
        raise NotImplementedError(f"{type(self).__name__} must define clipped")


class ClipByValue(Clipping):
    """Keeps each element, or each of its complex parts, within `limit` of zero."""

    def clipped(self, gradients: Sequence[SDVariable]) -> list[SDVariable]:
        return [
            complex_(*self.clipped([g.real, g.imag]))
            if is_complex(g.dtype)
            else g.clip(-self.limit, self.limit)
            for g in gradients
        ]


class ClipByNorm(Clipping):
    """Shortens each variable's gradient to a Euclidean length of `limit`."""

    def clipped(self, gradients: Sequence[SDVariable]) -> list[SDVariable]:
        return [clip_by_norm(g, self.limit) for g in gradients]


class ClipByGlobalNorm(Clipping):
    """Scales all gradients alike, so that together they are no longer than `limit`."""

    def clipped(self, gradients: Sequence[SDVariable]) -> list[SDVariable]:
        scale = self.limit / maximum(norm2(stack([norm2(g) for g in gradients])), self.limit)
        return [as_type(g * scale, g.dtype) for g in gradients]
