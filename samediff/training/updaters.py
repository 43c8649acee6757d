"""Updaters: rules that turn a gradient into the amount to subtract from a weight."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar

from samediff.graph.dtypes import is_complex
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.arithmetic import maximum
from samediff.ops.primitives.elementary import sqrt
from samediff.training.schedules import Clock, Rate, Scheduled, current

Variables = Sequence[SDVariable]
Update = tuple[SDVariable, Variables]


class Updater(Scheduled):
    """Subclass it with `slots`, the names of the arrays kept for each weight, and `update`."""

    slots: ClassVar[tuple[str, ...]] = ()
    # The slots that hold magnitudes, and so are real for a complex weight too.
    real_slots: ClassVar[tuple[str, ...]] = ()

    def initial(self, slot: str) -> float:
        return 0.0

    def rate(self, clock: Clock) -> float:
        """The learning rate now; 1 for an updater that has none."""
        return current(getattr(self, "learning_rate", 1.0), clock)

    def factors(self, clock: Clock) -> tuple[float, ...]:
        """The numbers that differ from step to step. They are fed, so none is compiled in."""
        return (self.rate(clock),)

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        """Record the amount to subtract for the gradient `g`, and the next value of each slot."""
        raise NotImplementedError(f"{type(self).__name__} must define update")


def _squared(g: SDVariable) -> SDVariable:
    return g.real * g.real + g.imag * g.imag if is_complex(g.dtype) else g * g


def _average(old: SDVariable, new: SDVariable, decay: float) -> SDVariable:
    return decay * old + (1 - decay) * new


class NoOp(Updater):
    """Subtracts the gradient itself."""

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        return g, ()


class Sgd(Updater):
    """Subtracts the gradient times the learning rate."""

    learning_rate: Rate = 1e-3

    def __post_init__(self) -> None:
        self._require_rates("learning_rate")

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        return factors[0] * g, ()


class Nesterovs(Updater):
    """Nesterov's momentum."""

    slots = ("velocity",)
    learning_rate: Rate = 0.1
    momentum: Rate = 0.9

    def __post_init__(self) -> None:
        self._require_rates("learning_rate")
        self._require_rates("momentum", below=1)

    def factors(self, clock: Clock) -> tuple[float, ...]:
        return self.rate(clock), current(self.momentum, clock)

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        rate, momentum = factors
        velocity = momentum * state[0] - rate * g
        return rate * g - momentum * velocity, [velocity]


class _Normalizing(Updater):
    """Divides the gradient by the root of its accumulated squares, which start at `epsilon`."""

    slots = real_slots = ("squares",)
    learning_rate: Rate = 0.1
    epsilon: float = 1e-6

    def __post_init__(self) -> None:
        self._require_rates("learning_rate")
        self._require(0, math.inf, "epsilon", above=True)

    def initial(self, slot: str) -> float:
        return self.epsilon

    def _scaled(self, g: SDVariable, squares: SDVariable, rate: SDVariable) -> Update:
        return rate * g / (sqrt(squares) + self.epsilon), [squares]


class AdaGrad(_Normalizing):
    """Divides by the root of the sum of all squared gradients so far."""

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        return self._scaled(g, state[0] + _squared(g), *factors)


class RmsProp(_Normalizing):
    """Divides by the root of a moving average of squared gradients."""

    epsilon: float = field(default=1e-8, kw_only=True)
    decay: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, 1, "decay")

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        return self._scaled(g, _average(state[0], _squared(g), self.decay), *factors)


class AdaDelta(Updater):
    """Scales by the ratio of recent updates to recent gradients, and needs no learning rate."""

    slots = real_slots = ("squares", "squared_updates")
    rho: float = 0.95
    epsilon: float = 1e-6

    def __post_init__(self) -> None:
        self._require(0, 1, "rho")
        self._require(0, math.inf, "epsilon", above=True)

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        squares = _average(state[0], _squared(g), self.rho)
        u = g * sqrt((state[1] + self.epsilon) / (squares + self.epsilon))
        return u, [squares, _average(state[1], _squared(u), self.rho)]


class _WithMoments(Updater):
    learning_rate: Rate = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999

    def __post_init__(self) -> None:
        self._require_rates("learning_rate")
        self._require(0, 1, "beta1", "beta2")

    def factors(self, clock: Clock) -> tuple[float, ...]:
        return (self.rate(clock) / (1 - self.beta1 ** (clock.updater_steps + 1)),)


class AdaMax(_WithMoments):
    """Adam with a decaying maximum of |g| in place of the root of its mean square."""

    slots, real_slots = ("mean", "largest"), ("largest",)

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        mean = _average(state[0], g, self.beta1)
        largest = maximum(self.beta2 * state[1], abs(g)) + 1e-32
        return factors[0] * mean / largest, [mean, largest]


class _WithSquares(_WithMoments):
    slots: ClassVar[tuple[str, ...]] = ("mean", "squares")
    real_slots: ClassVar[tuple[str, ...]] = ("squares",)
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, math.inf, "epsilon", above=True)

    def _moments(self, g: SDVariable, state: Variables) -> tuple[SDVariable, SDVariable]:
        return _average(state[0], g, self.beta1), _average(state[1], _squared(g), self.beta2)


class Nadam(_WithSquares):
    """Adam with Nesterov's look-ahead. As in SameDiff, the mean square is not bias-corrected."""

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        mean, squares = self._moments(g, state)
        ahead = _average(mean, g, self.beta1)
        return factors[0] * ahead / (sqrt(squares) + self.epsilon), [mean, squares]


class Adam(_WithSquares):
    """Adam. As in SameDiff and TensorFlow, `epsilon` meets the uncorrected mean square."""

    def factors(self, clock: Clock) -> tuple[float, ...]:
        t = clock.updater_steps + 1
        return (self.rate(clock) * math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t),)

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        mean, squares = self._moments(g, state)
        return factors[0] * mean / (sqrt(squares) + self.epsilon), [mean, squares]


class AdamW(Adam):
    """Adam with `WeightDecay(weight_decay)` on every weight."""

    weight_decay: Rate = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_rates("weight_decay")


class AMSGrad(Adam):
    """Adam that divides by the largest mean square so far."""

    slots, real_slots = ("mean", "squares", "largest"), ("squares", "largest")

    def update(self, g: SDVariable, state: Variables, factors: Variables) -> Update:
        mean, squares = self._moments(g, state)
        largest = maximum(state[2], squares)
        return factors[0] * mean / (sqrt(largest) + self.epsilon), [mean, squares, largest]
