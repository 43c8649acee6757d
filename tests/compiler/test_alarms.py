"""A backward loop without its tests for zeros must notice each NaN that they would have stopped."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from samediff.compiler.steps import Repeat, Stage
from tests.compiler.support import function_of, program_of, steps_of


def filter_gradient(sd, p, xs):
    def step(state, x):
        a, b, total = state
        y = p[0] * x + a
        return (p[1] * x - p[2] * y + b, -p[3] * y, total + y * y), None

    return sd.gradients(sd.scan(step, (p[0], p[0], p[0]), xs)[0][2], [p])


def test_a_loop_whose_state_keeps_nan_looks_only_at_the_end():
    program = program_of(filter_gradient, (4,), (100,))
    assert not any(stage.alarm for loop in steps_of(program, Repeat) for stage in loop.inner())
    assert any(stage.alarm for stage in program.steps if isinstance(stage, Stage))


def test_the_later_of_two_products_is_the_fused_one():
    forward, _ = steps_of(program_of(filter_gradient, (4,), (100,)), Repeat)
    (xs,) = {b for b in forward.reads if b.shape == (100,)} - set(forward.stacks)
    fused = [x for s in forward.body for x in s.nodes if getattr(x, "op", None) == "fma"]
    unfused = [x for s in forward.body for x in s.nodes if getattr(x, "op", None) == "multiply"]
    assert fused and any(getattr(x.operands[1], "buffer", None) is xs for x in unfused)


@pytest.mark.parametrize(
    "step",
    [
        lambda p, h, x: np.where(x > 0, np.sqrt(x * h), 0) + p * h,
        # The gradient starts afresh at some steps, so its NaN would not last.
        lambda p, h, x: np.where(x > 0, np.sqrt(x * h), p),
        lambda p, h, x: (np.where(x > 0, np.sqrt(x * h), 0) + p * h)[::-1],
        lambda p, h, x: np.stack([p[0], np.where(x[0] > 0, np.sqrt(x[0] * h[1]), p[1])]),
    ],
)
@pytest.mark.parametrize("masked", [0, 3, 7])
def test_one_masked_step_gives_no_nan(step, masked):
    def build(sd, p, start, xs):
        final, rows = sd.scan(lambda h, x: (step(p, h, x), h), start, xs)
        return sd.gradients(final.sum() + rows.sum(), [p, start, xs])

    feeds = np.array([0.5, 0.25]), np.ones(2), np.ones((8, 2))
    feeds[2][masked] = 0
    shapes = [feed.shape for feed in feeds]
    got, want = (function_of(build, shapes, b, "float64")(*feeds) for b in ("native", "numpy"))
    for a, b in zip(got, want, strict=True):
        assert_allclose(a, b, rtol=1e-13, equal_nan=False)
