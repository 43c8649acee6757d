"""Light stages over the same points share a loop, where that keeps their results right."""

import numpy as np
import pytest

from samediff.compiler.schedule.tiling import is_function
from samediff.compiler.steps import all_stages
from tests.compiler.support import assert_executors_agree, program_of

SHAPES = [(40, 45), (2003, 45)]


def joints(build, *shapes):
    return [stage for stage in all_stages(program_of(build, *shapes)) if stage.riders]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_value_and_its_sums_are_one_pass(shape):
    def build(sd, x):
        y = x / (x * x + 1)
        return y, y.sum(1), (y * x + 1).sum(1)

    (joint,) = joints(build, shape)
    assert len(joint.riders) == 2 and len(set(joint.reads)) == 1
    assert_executors_agree(build, shape)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_value_that_only_the_loop_needs_is_not_stored(shape):
    def build(sd, x):
        y = x / (x * x + 1)
        return y + 1, y * x

    (joint,) = joints(build, shape)
    assert len(joint.writes) == 2
    assert_executors_agree(build, shape)


def test_functions_keep_loops_of_their_own():
    def build(sd, x):
        return np.exp(x), np.exp(x) + x, np.exp(x) * x

    (joint,) = joints(build, SHAPES[1])
    assert not any(map(is_function, joint.nodes))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "step",
    [
        lambda u, v: (v + u / 3, u - v / 5),
        lambda u, v: (u + v / 3, v - (u + v / 3) / 5),
        lambda u, v: (u + v[:, ::-1] / 3, v - u[:, ::-1] / 5),
        lambda u, v: (u / 2 + v, v - np.roll(u / 2 + v, 1, 1) / 5),
        lambda u, v: (u / 2, v / 2 + (u / 2).sum(1, keepdims=True)),
    ],
)
def test_state_that_changes_in_place_is_read_first(step, shape):
    def build(sd, u, v):
        return sd.scan(lambda state, _: (step(*state), None), (u, v), length=7)[0]

    assert_executors_agree(build, shape, shape)


def test_a_stage_keeps_the_merged_loops_that_its_packed_operand_needs():
    def build(sd, a, b):
        return [(a[..., 0] + 1j * a[..., 1]) * (b[..., 0] + 1j * b[..., 1])]

    assert_executors_agree(build, (129, 8, 2), (64, 129, 8, 2))
