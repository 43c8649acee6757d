"""Each rule does what it says. The fuzzer checks that results stay the same."""

import numpy as np
import pytest

from samediff.ops.primitives.control import Loop
from tests.compiler.support import assert_executors_agree, op_names, plan_of

MATRIX = (4, 6)
REWRITES = {
    "equal subexpressions": (lambda sd, x: np.exp(x) + np.exp(x), ["exp", "add"]),
    "constants": (lambda sd, x: x + np.exp(sd.constant(np.float32(2))), ["add"]),
    "units": (lambda sd, x: np.exp(x * 1 / 1) ** 1, ["exp"]),
    "division by a power of two": (lambda sd, x: x / 4, ["multiply"]),
    "other division": (lambda sd, x: x / 3, ["divide"]),
    "x / x, which may be NaN": (lambda sd, x: x / x, ["divide"]),
    "integer power": (lambda sd, x: x**5, ["multiply"] * 3),
    "negations": (lambda sd, x: abs(-x) + -np.exp(x), ["absolute", "exp", "subtract"]),
    "broadcast last": (lambda sd, x: np.exp(np.broadcast_to(x, (9, 4, 6))), ["exp", "_broadcast"]),
    "permutes": (lambda sd, x: np.exp(x.T.T), ["exp"]),
    "reshapes": (lambda sd, x: x.reshape(24).reshape(2, 12), ["_reshape"]),
    "known branch": (lambda sd, x: sd.if_cond(True, lambda: np.sin(x), lambda: x), ["sin"]),
    "no zero test for a constant slope": (
        lambda sd, x: sd.gradients(np.exp(3 * x), x)[0],
        ["multiply", "exp", "multiply"],
    ),
}


@pytest.mark.parametrize("name", REWRITES)
def test_rule(name):
    build, expected = REWRITES[name]
    assert op_names(build, MATRIX) == expected


def test_gradients_of_neighbouring_slices_are_joined():
    def build(sd, x):
        return sd.gradients(np.sin(x[:, :2]) * x[:, 2:4] * np.exp(x[:, 4:]), x)

    names = op_names(build, MATRIX)
    assert names.count("_concat") == 1 and "_pad" not in names
    assert_executors_agree(build, MATRIX)


def test_complex_arithmetic_becomes_real():
    plan = plan_of(lambda sd, z: abs(np.exp(z) * z.sum(0) / z), MATRIX, dtype="complex64")
    assert {op.output.dtype.name for op in plan.ops} <= {"float32", "bool"}


def recurrence(sd, wx, wh, xs):
    h, _ = sd.scan(lambda h, x: (np.tanh(x @ wx + h @ wh), None), xs[0] @ wx, xs)
    return sd.gradients(h, [wx, wh])


def test_only_the_recurrent_product_stays_in_each_loop():
    shapes = (5, 20), (20, 20), (7, 3, 5)
    loops = [op for op in plan_of(recurrence, *shapes).ops if isinstance(op, Loop)]
    assert [[op.op_name for op in loop.body.ops].count("_contract") for loop in loops] == [1, 1]
    assert_executors_agree(recurrence, *shapes)


def test_a_loop_keeps_neither_invariants_nor_unused_state():
    def build(sd, x, w):
        return sd.scan(lambda c, _: ((c[0] * np.exp(w), np.sin(c[1])), c[1]), (x, x), length=3)[0][
            0
        ]

    (loop,) = [op for op in plan_of(build, MATRIX, MATRIX).ops if isinstance(op, Loop)]
    assert [op.op_name for op in loop.body.ops] == ["multiply"]
    assert (len(loop.state), len(loop.items)) == (1, 0)
