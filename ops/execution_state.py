"""What a call provides besides its feeds: random keys, and whether it is training."""

from collections.abc import Sequence
from typing import Any, Protocol, cast

from samediff.graph.dtypes import BOOL, UINT64
from samediff.graph.function import DifferentialFunction
from samediff.graph.scope import scope_of
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, constant, variables_in

_GOLDEN = 0x9E3779B97F4A7C15


class Call(Protocol):
    """What a graph that is being prepared for execution knows of its calls."""

    training: bool

    def random_state(self) -> SDVariable:
        """The seed and the call count, as a uint64 vector."""


def mixed(key: SDVariable, counter: SDVariable | int) -> SDVariable:
    """64 random bits for each counter: the output function of SplitMix64, from state `key`."""
    steps = constant(counter, UINT64) if isinstance(counter, int) else counter.astype(UINT64)
    z = key + (steps + 1) * constant(_GOLDEN, UINT64)
    z = (z ^ (z >> 30)) * constant(0xBF58476D1CE4E5B9, UINT64)
    z = (z ^ (z >> 27)) * constant(0x94D049BB133111EB, UINT64)
    return z ^ (z >> 31)


class RandomKey(DifferentialFunction):
    """A uint64 scalar that depends on the seed, the call count, `stream` and the loop indices."""

    op_name = "random_key"
    stream: int

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(UINT64, ())]

    def expand(self) -> Sequence[SDVariable]:
        seed, calls = cast(Call, self.scope.root).random_state()
        key = mixed(mixed(mixed(seed, 0), self.stream), calls)
        for scope in self.scope.lineage:
            key = key if scope.step is None else mixed(key, scope.step)
        return [key]


class IsTraining(DifferentialFunction):
    """A bool scalar: the `training` argument of the call."""

    op_name = "is_training"

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(BOOL, ())]

    def expand(self) -> Sequence[SDVariable]:
        return [constant(cast(Call, self.scope.root).training)]


def random_key(*neighbours: Any) -> SDVariable:
    """A new key, in the graph of the variables among `neighbours` or else in the current one.

    Call it outside composites and pass the key in, since a composite's body runs many times.
    """
    scope = scope_of(variables_in(neighbours))
    graph: Any = scope.root
    graph.random_streams += 1
    with scope.entered():
        return RandomKey(stream=graph.random_streams).apply()[0]


def is_training() -> SDVariable:
    return IsTraining().apply()[0]
