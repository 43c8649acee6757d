"""The compiled factorizations, against LAPACK."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from samediff import SameDiff
from samediff.compiler.steps import Call, Factorization
from samediff.errors import LinAlgError
from tests.compiler.support import function_of, program_of, steps_of

OPEN = ("batch", "n", "n")
# Around the panels, the strips and the halves; the last is shared among threads.
ORDERS = [0, 1, 2, 7, 8, 9, 16, 23, 24, 25, 33, 64, 65, 131, 421]


def positive_definite(rng, *shape):
    a = rng.standard_normal(shape)
    return a @ a.mT / max(shape[-1], 1) + np.eye(shape[-1])


def factor_and_gradient(sd, a, weights):
    factor = np.linalg.cholesky(a)
    return factor, *sd.gradients(factor * weights, [a])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_cholesky_and_its_gradient_at_every_order(dtype, tolerance):
    rng = np.random.default_rng(0)
    native = function_of(factor_and_gradient, [OPEN, OPEN], dtype=dtype)
    for n in ORDERS:
        a, weights = positive_definite(rng, 2, n, n), rng.standard_normal((2, n, n))
        factor, gradient = native(np.tril(a) + np.triu(np.full((n, n), np.nan), 1), weights)
        assert_allclose(factor, np.linalg.cholesky(a), atol=tolerance)
        symmetric = gradient + gradient.mT
        assert_allclose(np.tril(symmetric @ factor), np.tril(weights), atol=10 * tolerance)
        assert not np.triu(gradient, 1).any()


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float64", 1e-11)])
def test_lu_at_every_order(dtype, tolerance):
    def build(sd, a):
        return *sd.linalg.lu(a), np.linalg.slogdet(a)[0]

    rng, native = np.random.default_rng(0), function_of(build, [OPEN], dtype=dtype)
    for n in ORDERS:
        a = rng.standard_normal((2, n, n)).astype(dtype)
        packed, order, sign = native(a)
        product = (np.tril(packed, -1) + np.eye(n)) @ np.triu(packed)
        assert_allclose(product, np.take_along_axis(a, order[..., None], 1), atol=tolerance)
        assert np.abs(np.tril(packed, -1)).max(initial=0) <= 1
        assert_array_equal(sign, np.linalg.slogdet(a)[0])


@pytest.mark.parametrize("n", [21, 128])
def test_declared_orders_give_lapacks_factors(n):
    a = np.random.default_rng(0).standard_normal((n, n))
    (packed,) = function_of(lambda sd, a: sd.linalg.lu(a).lu, [(n, n)], dtype="float64")(a)
    assert_allclose(packed, scipy.linalg.lu_factor(a)[0], atol=1e-11)


def test_real_factors_do_not_call_python():
    program = program_of(factor_and_gradient, (40, 40), (40, 40))
    assert len(steps_of(program, Factorization)) == 2
    assert not [step for step in steps_of(program, Call) if type(step) is Call]


def test_the_gradient_of_cholesky_has_gradients(sd):
    rng = np.random.default_rng(0)
    a = sd.var("a", positive_definite(rng, 22, 22))
    weights = sd.var("weights", rng.standard_normal((22, 22)))
    _, gradient = factor_and_gradient(sd, a, weights)
    loss, step = np.sin(gradient).sum(), 1e-6
    for x, slope in zip((a, weights), sd.gradients(loss, [a, weights]), strict=True):
        start, direction, slopes = x.get_arr(), rng.standard_normal((22, 22)), slope.eval()
        ends = []
        for sign in (1, -1, 0):
            x.set_array(start + sign * step * direction)
            ends.append(loss.eval())
        assert_allclose((slopes * direction).sum(), (ends[0] - ends[1]) / (2 * step), rtol=1e-6)


def test_the_jacobian_of_cholesky_shares_one_factor(sd):
    a = sd.var("a", positive_definite(np.random.default_rng(0), 21, 21))
    diagonal = np.diagonal(np.linalg.cholesky(a))
    (last_row,) = sd.gradients(diagonal[-1], [a])
    assert_allclose(sd.jacobian(diagonal, a).eval()[-1], last_row.eval(), atol=1e-14)


@pytest.mark.parametrize("place", [0, 13, 29])
def test_bad_matrices_raise_and_nan_shows(sd, place):
    a = sd.placeholder("a", "float64", (30, 30))
    for result in (np.linalg.cholesky(a), np.linalg.solve(a, np.ones(30))):
        matrix = np.eye(30)
        matrix[place, place] = 0
        with pytest.raises(LinAlgError):
            result.eval({"a": matrix})
        matrix[place, place] = np.nan
        assert np.isnan(result.eval({"a": matrix})).any()


def test_a_discarded_matrix_of_nan_gets_no_gradient(backend):
    sd = SameDiff(backend)
    a = sd.var("a", np.stack([np.eye(25), np.full((25, 25), np.nan)]))
    (gradient,) = sd.gradients(np.linalg.cholesky(a)[0], [a])
    assert_array_equal(gradient.eval(), [np.tri(25) - np.eye(25) / 2, np.zeros((25, 25))])


def test_an_infinite_pivot_without_a_gradient_spreads_no_nan(sd):
    matrix = positive_definite(np.random.default_rng(0), 30, 30)
    matrix[28, 28] = np.inf
    a = sd.var("a", matrix)
    (gradient,) = sd.gradients(np.linalg.cholesky(a)[0, 0], [a])
    expected = np.zeros((30, 30))
    expected[0, 0] = 0.5 / np.sqrt(matrix[0, 0])
    assert_allclose(gradient.eval(), expected)
