"""The ops between the gradients and the next weights."""

from collections.abc import Sequence

import numpy as np

from samediff.errors import NonFiniteError
from samediff.graph.dtypes import FLOAT64, DataType, finfo, real_dtype, widened
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.norms import squared_norm
from samediff.ops.base.shaping import as_type
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.elementary import sqrt
from samediff.ops.primitives.indexing import checked
from samediff.training.objective import Objective
from samediff.training.regularization import WeightDecay
from samediff.training.schedules import current
from samediff.training.state import TrainingState, unlisted_variable

Updates = dict[SDVariable, SDVariable]


class UpdateRule:
    """Clipping, then L1 and L2, then the updater, then weight decay.

    Rates reach the compiled step through one small array, which `set_dials` fills for each step.
    """

    def __init__(self, state: TrainingState, objective: Objective) -> None:
        config = objective.config
        self._state, self._weights = state, objective.weights
        self._updater, self._clipping = config.updater, config.clipping
        self._regularizers, self._regularized = config.regularizers, objective.regularized
        self._settings = np.array(self._readings(), FLOAT64)
        self._dials = unlisted_variable(state.graph, self._settings)

    def _readings(self) -> list[float]:
        clock = self._state
        rate = self._updater.rate(clock)
        readings = [rate]
        for r in self._regularizers:
            scaled = isinstance(r, WeightDecay) and r.apply_learning_rate
            readings.append(current(r.coefficient, clock) * (rate if scaled else 1))
        return [*readings, *self._updater.factors(clock)]

    def set_dials(self) -> None:
        self._settings[:] = self._readings()

    def measures(self, gradients: Sequence[SDVariable]) -> list[SDVariable]:
        """For each gradient its squared length; or, as clipping tames any finite one, 0 or NaN."""
        return [(abs(g) * 0).sum() if self._clipping else squared_norm(g) for g in gradients]

    def permit(self, loss: SDVariable, measures: Sequence[SDVariable]) -> SDVariable:
        """The number 1 if the step is sound. Otherwise the call fails, and so changes nothing."""
        reason = "the loss is not finite: it is {}"
        one = checked(constant(1.0), abs(loss) < np.inf, NonFiniteError, reason, loss)
        rate = self._dials[0]
        for w, measure in zip(self._weights, measures):
            label = w.label.replace("{", "{{").replace("}", "}}")
            reason = (
                f"the step for {label} is not finite: its gradient is NaN, infinite or too large"
                " for the learning rate {:g}, with the loss at {:g}"
            )
            fits = sqrt(measure) * abs(rate) < float(finfo(w.dtype).max)
            one = checked(one, fits, NonFiniteError, reason, rate, loss)
        return one

    def steps(self, gradients: Sequence[SDVariable]) -> tuple[list[SDVariable], Updates]:
        """What to subtract from each weight, and the next state of the updater."""
        if self._clipping:
            gradients = self._clipping.clipped(gradients)
        steps = []
        updates: Updates = {}
        for w, g in zip(self._weights, gradients):
            wide = as_type(w, widened(w.dtype))
            _, *dials = as_type(self._dials, real_dtype(wide.dtype))
            terms = [
                (isinstance(r, WeightDecay), coefficient * r.slope(wide))
                for r, coefficient, variables in zip(self._regularizers, dials, self._regularized)
                if w in variables
            ]
            slots = [self._slot(name, w, wide.dtype) for name in self._updater.slots]
            g = sum((term for is_decay, term in terms if not is_decay), g)
            state = [_without_subnormals(slot) for slot in slots]
            step, kept = self._updater.update(g, state, dials[len(self._regularizers) :])
            steps.append(sum((term for is_decay, term in terms if is_decay), step))
            updates.update(zip(slots, kept, strict=True))
        return steps, updates

    def stepped(self, gradients: Sequence[SDVariable]) -> Updates:
        """The next weights, and the next state of the updater."""
        steps, updates = self.steps(gradients)
        return updates | {w: w - step for w, step in zip(self._weights, steps)}

    def _slot(self, name: str, w: SDVariable, dtype: DataType) -> SDVariable:
        dtype = real_dtype(dtype) if name in self._updater.real_slots else dtype
        array = self._state.slot(name, w, dtype, self._updater.initial(name))
        return unlisted_variable(self._state.graph, array)


def _without_subnormals(x: SDVariable) -> SDVariable:
    """An average that decays would stick at a subnormal, which some CPUs take far longer over."""
    return where(abs(x) < float(finfo(x.dtype).smallest_normal), 0, x)
