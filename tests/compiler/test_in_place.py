"""A step of a loop costs what it reads and writes, however large the arrays that it indexes."""

import numpy as np
import pytest

from samediff import SameDiff
from samediff.compiler.steps import Region, Repeat, Stage, nested_steps
from tests.compiler.support import program_of, steps_of

ROWS = 23


def on_columns(y, i, h):
    return y.at[:, i].set(np.sin(y[:, i - 1] + h)), h


def inner_loop(sd, y, i, h):
    def step(y, j):
        return y.at[i, j].set(np.sin(y[i - 1, j])), None

    return sd.scan(step, y, np.arange(2))[0], h


# Each gives the next `y`, which has ROWS rows like `h`, and the next `h`.
STEPS = {
    "read": lambda sd, y, i, h: (y, np.tanh(y[i] + h)),
    "recurrence": lambda sd, y, i, h: (y.at[i].set(np.tanh(y[i - 1] * h)), h),
    "old value": lambda sd, y, i, h: (y.at[i].set(np.sin(h)), y[i] + h),
    "new value": lambda sd, y, i, h: (z := y.at[i].set(np.sin(h)), z[i] * z[i - 1]),
    "exchange": lambda sd, y, i, h: (y.at[i].set(y[i - 1]).at[i - 1].set(np.sin(y[i])), h),
    "stencil": lambda sd, y, i, h: (y.at[i, 1:-1].set(np.sin(y[i - 1, 2:] + y[i - 1, :-2])), h),
    "reversed": lambda sd, y, i, h: (y.at[i].add(np.sin(y[i - 1, ::-1, None][:, 0])), h),
    "two rows": lambda sd, y, i, h: (y.at[i - np.arange(2)].set(np.sin(y[i - 1])), h),
    "one row twice": lambda sd, y, i, h: (y.at[i * np.ones(2, int)].set(np.stack([h, h * h])), h),
    "columns": lambda sd, y, i, h: on_columns(y, i, h),
    "inner loop": inner_loop,
    "branch": lambda sd, y, i, h: (
        sd.if_cond(y[i].sum() > 0, lambda: y.at[i].set(np.sin(y[i - 1])), lambda: y),
        h,
    ),
}


def results(sd, y, h, name, unrolled=False):
    state = np.swapaxes(y, 0, 1) if name == "columns" else y, h
    if unrolled:
        for i in range(1, 4):
            state = STEPS[name](sd, state[0], i, state[1])
    else:
        steps = np.arange(1, 4)
        state = sd.scan(lambda s, i: (STEPS[name](sd, s[0], i, s[1]), None), state, steps)[0]
    return [*state, *sd.gradients([np.sin(x) for x in state], [y, h])]


@pytest.mark.parametrize("row", [(4, 5), (128, 48)], ids=["small", "threaded"])
@pytest.mark.parametrize("name", STEPS)
def test_no_step_goes_over_all_rows(name, row):
    program = program_of(lambda sd, y, h: results(sd, y, h, name), (ROWS, *row), row)
    inside = nested_steps(steps_of(program, Repeat))
    stages = [s for step in inside for s in (step.stages if isinstance(step, Region) else [step])]
    extents = {axis.extent for stage in stages if isinstance(stage, Stage) for axis in stage.axes}
    assert extents and ROWS not in extents


@pytest.mark.parametrize("name", STEPS)
def test_values_and_gradients_are_those_of_the_unrolled_loop(name):
    def computed(backend, unrolled):
        sd, rng = SameDiff(backend), np.random.default_rng(0)
        y, h = (
            sd.var("y", rng.normal(size=(ROWS, 128, 48))),
            sd.var("h", rng.normal(size=(128, 48))),
        )
        return sd.function([], results(sd, y, h, name, unrolled))()

    for got, expected in zip(computed("native", False), computed("numpy", True), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-12)
