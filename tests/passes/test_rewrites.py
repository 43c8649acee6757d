"""Each rule does what it says. The fuzzer checks that results stay the same."""

import numpy as np
import pytest

from samediff.ops.primitives.control import Loop
from tests.compiler.support import assert_executors_agree, function_of, op_names, plan_of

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


@pytest.mark.parametrize("reverse", [False, True])
def test_the_gradient_of_a_scans_rows_is_stacked(reverse):
    def build(sd, h, xs):
        final, _ = sd.scan(lambda h, x: (np.tanh(h * x), None), h, xs, reverse=reverse)
        return sd.gradients(final, [xs])

    assert "_scatter" not in op_names(build, (3,), (7, 3))
    assert_executors_agree(build, (3,), (7, 3))


def test_a_loop_keeps_neither_invariants_nor_unused_state():
    def build(sd, x, w):
        return sd.scan(lambda c, _: ((c[0] * np.exp(w), np.sin(c[1])), c[1]), (x, x), length=3)[0][
            0
        ]

    (loop,) = [op for op in plan_of(build, MATRIX, MATRIX).ops if isinstance(op, Loop)]
    assert [op.op_name for op in loop.body.ops] == ["multiply"]
    assert (len(loop.state), len(loop.items)) == (1, 0)


def volatility(sd, p, returns):
    def step(carry, r):
        variance, total = carry
        following = np.exp(p[0]) + p[1] ** 2 * np.sqrt(r * r) + 0.5 * variance
        return (following, total + np.log(variance) - r / variance), np.sin(variance)

    (_, total), ys = sd.scan(step, (p[0] ** 2 + 1, 0 * p[0]), returns)
    return total, ys, *sd.gradients(total, [p, returns])


def test_costly_functions_of_a_few_numbers_leave_a_loop():
    loops = [op for op in plan_of(volatility, (2,), (100,)).ops if isinstance(op, Loop)]
    inside = {op.op_name for loop in loops for op in loop.body.ops}
    assert len(loops) == 2 and inside.isdisjoint({"log", "sqrt", "sin", "divide"})
    assert_executors_agree(volatility, (2,), (100,))


def test_a_loop_without_rows_stacks_nothing():
    def build(sd, x):
        return sd.scan(lambda c, _: ((c[0] / 2, c[1] + np.log(c[0])), None), (x, x), length=1000)[0]

    (loop,) = [op for op in plan_of(build, ()).ops if isinstance(op, Loop)]
    assert not loop.items


def test_state_that_never_changes_is_an_invariant():
    def build(sd, x, w):
        return sd.scan(lambda c, _: ((c[0] * np.exp(c[1]), c[1]), None), (x, w), length=3)[0]

    (loop,) = [op for op in plan_of(build, MATRIX, MATRIX).ops if isinstance(op, Loop)]
    assert [op.op_name for op in loop.body.ops] == ["multiply"]
    assert_executors_agree(build, MATRIX, MATRIX)


def test_an_outer_product_is_elementwise():
    def build(sd, x, y):
        return np.einsum("ij,kj->kji", x, y)

    assert "_contract" not in op_names(build, MATRIX, (3, 6))
    assert_executors_agree(build, MATRIX, (3, 6))


def test_the_direction_of_a_complex_number_at_the_edges():
    z = np.complex64([0, 3 - 4j, complex(-np.inf, 1), complex(np.nan, np.inf), 3e38 + 3e38j])
    (found,) = function_of(lambda sd, z: np.sign(z), [z.shape], dtype="complex64")(z)
    np.testing.assert_allclose(found, [0, 0.6 - 0.8j, -1, 1j, 0.5**0.5 * (1 + 1j)], 1e-6)
