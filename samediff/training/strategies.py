"""The ways in which MPI ranks can train one model together."""

import math
from dataclasses import field
from typing import Literal

from samediff.errors import ArgumentError, one_of
from samediff.training.settings import Setting


class Strategy(Setting):
    """Every rank is given the same data and takes its part of each batch; or, if `sharded`, each
    is given data of its own, and `batch_size` is for one rank.

    `reduction` says whether the loss is a mean or a sum over examples, which decides how ranks are
    weighted. By default that is read from the graph.
    """

    sharded: bool = field(default=False, kw_only=True)
    reduction: Literal["mean", "sum"] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.reduction is not None:
            one_of(self.reduction, ("mean", "sum"), "reduction")


class AllReduce(Strategy):
    """Ranks add up their gradients, and then all make the step that one process would."""


class GradientSharing(Strategy):
    """Each rank runs the updater on its own gradient, and sends the update in whole thresholds.

    What is left over waits in a residual. The threshold starts at `threshold`, by default one that
    suits the first update. Each step multiplies or divides it by `adaptation` (1 keeps it fixed),
    until the share of elements sent lies within `sparsity`.
    With a `residual_limit`, residuals are clipped to that many thresholds every fifth step.
    """

    threshold: float | None = None
    sparsity: tuple[float, float] = (1e-4, 1e-2)
    adaptation: float = 2 ** (1 / 20)
    residual_limit: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None:
            self._require(0, math.inf, "threshold", above=True)
        self._require(1, math.inf, "adaptation")
        if self.residual_limit is not None:
            self._require(1, math.inf, "residual_limit")
        bounds = tuple(self.sparsity) if isinstance(self.sparsity, tuple | list) else ()
        if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1] <= 1:
            raise ArgumentError(f"sparsity must be (low, high) within 0 to 1, not {self.sparsity}")
        self._store(sparsity=bounds)
