"""Graphs that nearly meet what an optimisation assumes, and must be left alone by it."""

from functools import reduce

import numpy as np
import pytest

from samediff.compiler.schedule import sweeps
from samediff.compiler.schedule.memory import plan_memory
from samediff.compiler.steps import Region
from samediff.ops.primitives.indexing import Gather
from tests.compiler.support import assert_executors_agree, program_of, steps_of


def _is_swept(build, *shapes):
    return any(region.sweep for region in steps_of(program_of(build, *shapes), Region))


def _place(x):
    """0 or 1. Composites that know an index to be in range gather without a check."""
    return (x > 0).astype("int64")


@pytest.mark.parametrize(
    ("term", "can_wait"),
    [
        (lambda h, x: h.sum(0), True),
        (lambda h, x: h.max(0), False),
        (lambda h, x: (1 + h / 900).prod(0), False),
        (lambda h, x: Gather()(h.sum(0), _place(x)), False),
        (lambda h, x: Gather()(h.sum(0), _place(h.sum(0))), False),
    ],
)
def test_only_plain_sums_over_the_rows_wait_for_the_end_of_a_sweep(term, can_wait):
    def build(sd, h, xs, w):
        def step(state, x):
            h = np.tanh(state[0] @ w + x)
            return (h, state[1] + term(h, x)), None

        return sd.scan(step, (h, w[0]), xs)[0]

    shapes = (512, 8), (20,), (8, 8)
    assert_executors_agree(build, *shapes)
    assert _is_swept(build, *shapes) == can_wait


@pytest.mark.parametrize(("layers", "is_swept"), [(2, True), (8, False)])
def test_a_sweep_takes_no_more_buffers_than_another_region(layers, is_swept, monkeypatch):
    def build(sd, h, *ws):
        return sd.scan(lambda h, _: (reduce(np.matmul, ws, h), None), h, length=20)[0]

    monkeypatch.setattr(sweeps, "MOST_BUFFERS", 12)
    assert _is_swept(build, (512, 8), *[(8, 8)] * layers) == is_swept


def test_a_matrix_that_each_step_looks_up_is_packed_in_that_step():
    def build(sd, h, xs, ws):
        return sd.scan(lambda h, x: (np.tanh(h @ Gather()(ws, _place(x)).T / 8), None), h, xs)[0]

    assert_executors_agree(build, (256, 48), (20,), (2, 48, 48))


@pytest.mark.parametrize(
    "sequence",
    [
        lambda sd, x: sd.range(0, 10**9, 1),
        lambda sd, x: sd.range(5, 10**9, 2)[::-1],
        lambda sd, x: np.broadcast_to(x, (10**9,)),
    ],
)
def test_a_loop_over_rows_that_take_no_memory_takes_none_either(sequence):
    def build(sd, x):
        def step(state, i):
            y, total = state
            return (np.sin(y), total + np.exp(-x * i.astype(x.dtype)) + np.log(y)), None

        return sd.scan(step, (x, x), sequence(sd, x))[0]

    assert plan_memory(program_of(build, ())).arena_bytes < 1000
