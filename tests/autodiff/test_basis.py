"""Jacobians whose first matrix product meets the identity."""

import numpy as np
import pytest

from samediff import DifferentialFunction, SameDiff
from samediff.ops.primitives.reduction import Contract
from tests.support import assert_values, primitives

A, B = (np.random.default_rng(0).normal(size=shape) for shape in ((9, 2), (2, 3, 9)))
CASES = {
    "tall": ((2,), lambda x: np.tanh(A @ np.exp(x))),
    "wide": ((9,), lambda x: np.tanh(x @ A)),
    "tall, with a shared axis": ((2, 3), lambda x: np.sin(A @ x).T),
    "wide, with a shared axis": ((3, 9), lambda x: (-np.sin(x @ A) / 3).ravel()),
    "with a batch axis": ((2, 9, 2), lambda x: np.einsum("bij,bjk->kbi", B, x) ** 2),
    "masked": ((9,), lambda x: np.where(A[0] > 0, np.log(x @ A), 0) - (x @ A).astype("float32")),
    "broadcast": ((2,), lambda x: (x * A) @ A.T),
    "an infinite slope": ((2,), lambda x: np.where(A > 1, np.inf, A) @ x),
    "of both operands": ((2, 2), lambda x: x @ x),
}


@pytest.mark.parametrize("case", CASES)
def test_a_jacobian_is_the_gradient_of_each_element(case):
    shape, function = CASES[case]
    sd = SameDiff("numpy")
    x = sd.var("x", np.random.default_rng(1).normal(size=shape))
    y = function(x)
    weights = np.eye(y.size).reshape(y.size, *y.shape)
    rows = np.stack([sd.gradients(y, x, w)[0] for w in weights]).reshape(y.shape + x.shape)
    assert_values(sd, {sd.jacobian(y, x): rows.eval()})


def test_a_hessian_with_an_open_axis_needs_one_matrix_product(sd):
    data, w = sd.placeholder("data", "float64", ("n", "d")), sd.placeholder("w", "float64", ("d",))
    f = sd.function([data, w], sd.hessian(np.exp(data @ w), w))
    np.testing.assert_allclose(f(A, [1, 0]), A.T * np.exp(A[:, 0]) @ A, rtol=1e-12)
    if sd.backend == "numpy":
        products = [op for op in primitives(f, A.shape, (2,)) if isinstance(op, Contract)]
        assert sum(len({*op.left, *op.right}) == 3 for op in products) == 1


def test_open_sizes_choose_between_rows_and_columns_at_the_call(sd):
    data, w = sd.placeholder("data", "float64", ("n", "d")), sd.placeholder("w", "float64", ("d",))
    jacobian = sd.jacobian(np.sin(data * w).sum(1), w)
    f = sd.function([data, w], [jacobian, *sd.gradients(jacobian, w)])
    # The wrong choice would need an array of 10**10 elements.
    for shape in [(100_000, 2), (2, 100_000), (0, 3)]:
        a, at = np.random.default_rng(0).normal(size=shape), np.ones(shape[1])
        first, second = f(a, at)
        np.testing.assert_allclose(first, a * np.cos(a), rtol=1e-12)
        np.testing.assert_allclose(second, -(a * a * np.sin(a)).sum(0), rtol=1e-9, atol=1e-12)


def test_a_tall_jacobian_needs_no_second_derivative():
    class Doubled(DifferentialFunction):
        def compute(self, x):
            return [2 * x]

    class Twice(Doubled):
        def do_diff(self, grads):
            return [Doubled()(grads[0])]

    sd = SameDiff("numpy")
    x = sd.var("x", [1.0, 2.0])
    assert_values(sd, {sd.jacobian(Twice()(A @ x), x): 2 * A})
