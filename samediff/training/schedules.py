"""Numbers that change as training goes on: a learning rate, a momentum or a coefficient."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Literal, Protocol

from samediff.errors import ArgumentError, one_of
from samediff.training.settings import Setting, as_count, require_kind


class Clock(Protocol):
    """How many iterations and epochs are complete, and how many steps this updater has made."""

    iteration: int
    epoch: int
    updater_steps: int


class Schedule(Setting):
    """A function of the iteration or, with `per="epoch"`, of the epoch. Both count from 0."""

    per: Literal["iteration", "epoch"] = field(default="iteration", kw_only=True)

    def __post_init__(self) -> None:
        one_of(self.per, ("iteration", "epoch"), "per")

    def __call__(self, i: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def at(self, clock: Clock) -> float:
        return self(clock.epoch if self.per == "epoch" else clock.iteration)


Rate = float | Schedule


def current(rate: Rate, clock: Clock) -> float:
    return rate.at(clock) if isinstance(rate, Schedule) else rate


class Scheduled(Setting):
    """A setting with fields that are each a number or a schedule."""

    def _require_rates(self, *names: str, below: float = math.inf) -> None:
        fixed = (name for name in names if not isinstance(getattr(self, name), Schedule))
        self._require(0, below, *fixed)


class _FromInitial(Schedule):
    initial: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, math.inf, "initial")


class FixedSchedule(_FromInitial):
    """Always `initial`."""

    def __call__(self, i: int) -> float:
        return self.initial


class ExponentialSchedule(_FromInitial):
    """initial * gamma**i"""

    gamma: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, math.inf, "gamma")

    def __call__(self, i: int) -> float:
        return self.initial * self.gamma**i


class InverseSchedule(_FromInitial):
    """initial / (1 + gamma * i)**power"""

    gamma: float
    power: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, math.inf, "gamma", "power")

    def __call__(self, i: int) -> float:
        return self.initial * math.pow(1 + self.gamma * i, -self.power)


class StepSchedule(_FromInitial):
    """initial * rate**(i // step)"""

    rate: float
    step: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, math.inf, "rate")
        self._require_counts("step")

    def __call__(self, i: int) -> float:
        return self.initial * self.rate ** (i // self.step)


class SigmoidSchedule(_FromInitial):
    """initial / (1 + exp(-gamma * (i - step))), which falls if gamma is negative."""

    gamma: float
    step: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(-math.inf, math.inf, "gamma", above=True)
        self._require_counts("step", least=0)

    def __call__(self, i: int) -> float:
        z = self.gamma * (i - self.step)
        return self.initial * math.exp(min(z, 0)) / (1 + math.exp(-abs(z)))


class PolySchedule(_FromInitial):
    """initial * (1 - i / length)**power, and 0 from `length` on."""

    power: float
    length: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, math.inf, "power")
        self._require_counts("length")

    def __call__(self, i: int) -> float:
        return self.initial * math.pow(1 - i / self.length, self.power) if i < self.length else 0.0


class CosineSchedule(_FromInitial):
    """Half a cosine wave from `initial` at 0 to `final` at `length`, where it stays."""

    length: int
    final: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, math.inf, "final")
        self._require_counts("length")

    def __call__(self, i: int) -> float:
        height = (1 + math.cos(math.pi * min(i / self.length, 1))) / 2
        return self.final + (self.initial - self.final) * height


class CycleSchedule(_FromInitial):
    """In each `length` steps: linearly up to `peak`, down again, and then `annealing` steps that
    each multiply by `decay`. By default those are a tenth of the cycle.
    """

    peak: float
    length: int
    annealing: int | None = None
    decay: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(0, math.inf, "peak", "decay")
        self._require_counts("length", least=2)
        if self.annealing is not None:
            self._require_counts("annealing", least=0)
            as_count(self.length - self.annealing, "the length of a cycle less its annealing", 2)

    def __call__(self, i: int) -> float:
        annealing = (self.length + 5) // 10 if self.annealing is None else self.annealing
        place, slope = i % self.length, (self.length - annealing) // 2
        if place < 2 * slope:
            return self.peak - (self.peak - self.initial) * abs(place - slope) / slope
        return self.initial * self.decay ** max(annealing - (self.length - place), 0)


class MapSchedule(Schedule):
    """The value at the largest key that is not above i. One key must be 0.

    >>> [MapSchedule({0: 0.5, 2: 0.25})(i) for i in range(4)]
    [0.5, 0.5, 0.25, 0.25]
    """

    values: Mapping[int, float] | Sequence[tuple[int, float]]

    def __post_init__(self) -> None:
        super().__post_init__()
        pairs = sorted((as_count(i, "a key", 0), float(v)) for i, v in dict(self.values).items())
        if not pairs or pairs[0][0] != 0:
            raise ArgumentError("a MapSchedule needs a value for 0")
        self._store(values=tuple(pairs))

    def __call__(self, i: int) -> float:
        assert isinstance(self.values, tuple)
        value: float = self.values[bisect_right(self.values, (i, math.inf)) - 1][1]
        return value


class RampSchedule(Schedule):
    """A warm-up: `base`, which may be a schedule, times min(1, (i + 1) / length)."""

    base: Rate
    length: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require_kind(self.base, Schedule | float | int, "the base", "0.1 or a schedule")
        self._require_counts("length")

    def __call__(self, i: int) -> float:
        return self._share(i) * (self.base(i) if isinstance(self.base, Schedule) else self.base)

    def at(self, clock: Clock) -> float:
        share = self._share(clock.epoch if self.per == "epoch" else clock.iteration)
        return share * current(self.base, clock)

    def _share(self, i: int) -> float:
        return min(1, (i + 1) / self.length)
