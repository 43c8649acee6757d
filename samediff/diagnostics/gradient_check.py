"""Gradients compared with central differences, in double precision."""

from collections.abc import Sequence
from copy import copy as shallow_copy
from typing import Any

import numpy as np

from samediff.autodiff.gradients import gradients
from samediff.errors import GradientError
from samediff.graph.dtypes import FLOAT64, Array, as_dtype, is_complex, promote
from samediff.graph.function import DifferentialFunction
from samediff.graph.graph import Graph
from samediff.graph.replay import Body, Replayer
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable, VariableType
from samediff.runtime.feeds import FeedReader, require_inputs
from samediff.runtime.function import Function
from samediff.runtime.session import Session

_NARROW = ("float16", "bfloat16", "float32", "complex64")


class _Widener(Replayer):
    """Records in double precision whatever names a narrower float, as a cast does."""

    def properties(self, op: DifferentialFunction) -> dict[str, Any]:
        return {key: _widened(value) for key, value in super().properties(op).items()}


def _widened(value: Any) -> Any:
    if isinstance(value, Body):
        value = shallow_copy(value)
        value.replayer = _Widener
    elif (
        isinstance(value, str | type | np.dtype)
        and getattr(value, "__name__", str(value)) in _NARROW
    ):
        return promote(as_dtype(value), FLOAT64)
    return value


def check_gradients(
    losses: Sequence[SDVariable],
    wrt: Sequence[SDVariable],
    feeds: dict[SDVariable, object],
    backend: str,
    *,
    step: float,
    rtol: float,
    atol: float,
    max_elements: int,
) -> None:
    """Raise at the first element whose two gradients differ by more than both tolerances."""
    require_inputs(list(feeds), losses)
    values = dict(zip(feeds, FeedReader(list(feeds)).checked(list(feeds.values()))))
    ops, leaves = ancestors(losses)
    for x in wrt:
        if x.creator is not None or (x.value is None and x not in values):
            raise GradientError(f"{x.label} is neither stored nor fed, so it cannot be varied")
    # A copy in double precision, whose inputs are the variables that are fed or varied.
    copy, replayer, arrays = Graph(), _Widener(), {}
    for x in dict.fromkeys([*values, *wrt, *leaves]):
        if x.type.weak:
            continue
        dtype = _widened(x.dtype)
        value = np.array(values.get(x, x.value), dtype)
        is_input = x in values or x in set(wrt)
        role = VariableType.PLACEHOLDER if is_input else VariableType.CONSTANT
        described = x.type._replace(dtype=dtype)
        replayer.bind(x, copy.add_leaf(None, described, role, None if is_input else value))
        if is_input:
            arrays[x] = value
    with copy.entered():
        replayer.run(ops)
        total = sum(replayer.variable(y).sum() for y in losses)
    assert isinstance(total, SDVariable)
    session, inputs = Session(copy, backend), [replayer.variable(x) for x in arrays]
    slopes = gradients([total], [replayer.variable(x) for x in wrt])
    loss = session.function(inputs, total, {}, training=False)

    def call(function: Function) -> Any:
        """Every call draws the same random values."""
        copy.random_state.set_array(losses[0].graph.random_state.get_arr())
        return function(*arrays.values())

    analytic = call(session.function(inputs, slopes, {}, training=False))

    def difference(array: Array, index: tuple[int, ...], direction: complex) -> float:
        original, ends = array[index], []
        for sign in (1, -1):
            array[index] = original + sign * step * direction
            ends.append(float(call(loss)))
        array[index] = original
        return (ends[0] - ends[1]) / (2 * step)

    for x, gradient in zip(wrt, analytic):
        array = arrays[x]
        for place in np.random.default_rng(0).permutation(array.size)[:max_elements]:
            index = tuple(map(int, np.unravel_index(place, array.shape)))
            directions = (1, 1j) if is_complex(x.dtype) else (1,)
            numeric = sum(d * difference(array, index, d) for d in directions)
            error = abs(gradient[index] - numeric)
            if not error <= max(atol, rtol * (abs(gradient[index]) + abs(numeric))):
                raise GradientError(
                    f"the gradient of {x.label} at {list(index)} is {gradient[index]:.9g},"
                    f" but finite differences give {numeric:.9g}"
                )
