"""Linear algebra at its hard points. Orders 3, 6 and 21 are unrolled, looped and left to LAPACK."""

import numpy as np
import pytest
import scipy.linalg

from samediff import DifferentialFunction, SameDiff, SameDiffError
from samediff.errors import LinAlgError, ShapeError
from samediff.ops import linalg
from samediff.ops.primitives.base import LibraryCall
from samediff.ops.primitives.control import Loop, nested_ops
from samediff.passes.expand import expand
from samediff.passes.prune import copy_plan
from samediff.passes.workbench import Workbench
from tests.ops.cases.linalg import adjoint, dominant, invertible
from tests.ops.table import complex_normal, normal

ORDERS = [3, 6, 21]
la = np.linalg


def gradient_of(sd, function, a):
    x = sd.var(None, a)
    return sd.gradients(function(x), x)[0].eval()


def differences_of(function, a, step=1e-6):
    units = np.eye(a.size).reshape(-1, *a.shape)
    parts = (1, 1j) if np.iscomplexobj(a) else (1,)
    slopes = [
        sum(d * np.sum(function(a + step * d * e) - function(a - step * d * e)) for d in parts)
        for e in units
    ]
    return np.reshape(slopes, a.shape) / (2 * step)


def with_spectrum(values, make=normal):
    q = la.qr(make(len(values), len(values))).Q
    return q * values @ adjoint(q)


def with_singular_values(values, m, n, make=normal):
    u, v = (la.qr(make(size, len(values), seed=seed)).Q for seed, size in enumerate((m, n)))
    return u * values @ adjoint(v)


def planned_ops(sd, inputs, outputs):
    plan = expand(sd.function(inputs, outputs).request, [x.shape for x in inputs])
    return list(nested_ops(copy_plan(plan, Workbench()).ops))


# Errors, NaN and empty matrices.


@pytest.mark.parametrize("n", ORDERS)
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (la.cholesky, "cholesky: the matrix is not positive definite"),
        (lambda a: la.cholesky(-a), "not positive definite"),
        (linalg.logdet, "not positive definite"),
        (la.inv, "matrix_inverse: the matrix is singular"),
        (lambda a: la.solve(a, a), "solve: the matrix is singular"),
        (lambda a: linalg.triangular_solve(a, a), "triangular_solve: the matrix is singular"),
    ],
)
def test_one_bad_matrix_in_a_batch_raises(sd, function, reason, n):
    a = dominant(2, n=n)
    a[1, -1] = 0
    x = sd.var("a", a)
    for result in (function(x), sd.gradients(function(x), x)[0]):
        with pytest.raises(LinAlgError, match=reason) as caught:
            result.eval()
        assert isinstance(caught.value, SameDiffError) and isinstance(caught.value, la.LinAlgError)


@pytest.mark.parametrize("function", [la.cholesky, la.inv, la.det, la.eigh, linalg.expm])
@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_only_square_matrices_are_taken(function, shape):
    with pytest.raises(ShapeError, match="matrix") as caught:
        function(SameDiff().constant(np.ones(shape)))
    assert isinstance(caught.value, la.LinAlgError)


def test_open_sizes_are_checked_when_fed(sd):
    a, b = sd.placeholder("a", "float64", (None, None)), sd.placeholder("b", "float64", (None,))
    with pytest.raises(ShapeError, match="must be square"):
        la.solve(a, b).eval({a: np.ones((2, 3)), b: np.ones(2)})
    with pytest.raises(ShapeError, match="a has 2 rows but b has 3"):
        la.solve(a, b).eval({a: np.eye(2), b: np.ones(3)})


MATRIX_FUNCTIONS = {
    "cholesky": la.cholesky,
    "solve": lambda a: la.solve(a, a.mT),
    "triangular_solve": lambda a: linalg.triangular_solve(a, a.mT),
    "inv": la.inv,
    "lu": lambda a: linalg.lu(a).lu,
    "det": la.det,
    "slogdet": lambda a: la.slogdet(a).logabsdet,
    "eigh": lambda a: la.eigh(a).eigenvectors ** 2 * la.eigvalsh(a)[..., None, :],
    "eig": lambda a: abs(la.eig(a).eigenvectors),
    "svd": lambda a: la.svd(a).U ** 2,
    "qr": lambda a: la.qr(a).R,
    "pinv": la.pinv,
    "expm": linalg.expm,
    "nuclear": lambda a: la.matrix_norm(a, ord="nuc"),
}


@pytest.mark.parametrize(
    ("name", "n"),
    [(name, n) for i, name in enumerate(MATRIX_FUNCTIONS) for n in ORDERS[: 3 if i < 7 else 1]],
)
def test_a_masked_nan_matrix_gets_a_zero_gradient(sd, name, n):
    a = np.stack([dominant(n=n), np.full((n, n), np.nan)])
    x = sd.var("a", a)
    y = MATRIX_FUNCTIONS[name](x)
    values, gradient = sd.function([], [y, *sd.gradients(y[0], x)])()
    assert np.isnan(values[1]).any() and not np.isnan(values[0]).any()
    assert np.isfinite(gradient).all() and not gradient[1].any()


@pytest.mark.parametrize("name", MATRIX_FUNCTIONS)
@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3), (0, 6, 6)])
def test_empty_matrices_and_batches(sd, name, shape):
    x = sd.var("a", np.zeros(shape))
    y = MATRIX_FUNCTIONS[name](x)
    value, gradient = sd.function([], [y, *sd.gradients(y, x)])()
    assert gradient.shape == shape
    if name in ("det", "slogdet", "nuclear"):
        np.testing.assert_array_equal(value, np.full(shape[:-2], float(name == "det")), strict=True)
    else:
        assert value.shape == shape


@pytest.mark.parametrize("n", ORDERS)
def test_the_other_triangle_is_never_read(sd, n):
    a, b = np.tril(dominant(n=n)), normal(n, n)
    x = sd.constant(a + np.triu(np.full((n, n), np.nan), 1))
    found = sd.function([], [la.cholesky(x), la.eigvalsh(x), linalg.triangular_solve(x, b)])()
    for value, expected in zip(found, [la.cholesky(a), la.eigvalsh(a), la.solve(a, b)]):
        np.testing.assert_allclose(value, expected, atol=1e-12)


@pytest.mark.parametrize("function", [la.eigvalsh, la.svdvals, lambda a: la.qr(a).R[0]])
def test_infinities_give_nan(sd, function):
    assert np.isnan(function(sd.constant(np.diag([1, np.inf, 2]))).eval()).all()


@pytest.mark.parametrize("n", ORDERS)
def test_rows_are_exchanged_past_a_small_pivot(sd, n):
    a = np.roll(np.eye(n), 1, 0) + 1e-20 * np.eye(n)
    np.testing.assert_allclose(la.solve(sd.constant(a), normal(n)).eval(), la.solve(a, normal(n)))


def test_large_single_precision_decompositions(sd):
    a = np.float32(with_spectrum(np.linspace(1, 2, 70)))
    (w, v), (u, s, vh), (q, r) = (f(sd.constant(a)) for f in (la.eigh, la.svd, la.qr))
    for product in (v * w @ v.T, u * s @ vh, q @ r):
        np.testing.assert_allclose(product.eval(), a, atol=1e-5, strict=True)
    np.testing.assert_allclose(la.svdvals(sd.constant(a)).eval()[::-1], w.eval(), 1e-5)


def test_a_large_hermitian_matrix_is_read_from_its_lower_triangle():
    a = with_spectrum(np.arange(70.0), complex_normal)
    sd = SameDiff("numpy")
    w, v = la.eigh(sd.constant(np.tril(a)))
    np.testing.assert_allclose((v * w @ adjoint(v)).eval(), a, atol=1e-11)
    np.testing.assert_allclose(w.eval(), np.arange(70), atol=1e-11)


# Determinants.


def cofactors(a):
    n = len(a)
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in range(n)] for i in range(n)]
    return la.det(minors) * (-1.0) ** np.add.outer(range(n), range(n))


@pytest.mark.parametrize("n", [2, *ORDERS])
def test_the_gradient_of_det_is_the_cofactor_matrix_at_any_rank(sd, n):
    x = sd.placeholder("a", "float64", (n, n))
    gradient = sd.function([x], sd.gradients(la.det(x), x)[0])
    almost = [with_singular_values(np.ones(rank), n, n) for rank in (n - 1, n - 2)]
    for a in [*almost, np.eye(n, k=1), np.zeros((n, n)), np.diag(np.arange(n) > 0) * 2.0]:
        np.testing.assert_allclose(gradient(a), cofactors(a), atol=1e-12)


@pytest.mark.parametrize("n", [4, 5])
@pytest.mark.parametrize("order", [2, 3])
def test_higher_derivatives_of_det_at_singular_matrices(sd, n, order):
    """Along a line the determinant is a polynomial, which a fit recovers exactly."""
    a, direction = np.diag(np.arange(n) >= 2) @ normal(n, n), normal(n, n, seed=1)
    t, points = sd.var("t", 0.0), np.linspace(-1, 1, n + 1)
    y = la.det(a + t * direction)
    for _ in range(order):
        (y,) = sd.gradients(y, t)
    fit = np.polyfit(points, la.det(a + points[:, None, None] * direction), n)
    np.testing.assert_allclose(y.eval(), np.polyder(fit, order)[-1])


@pytest.mark.parametrize("n", [4, 6])
def test_det_survives_a_product_that_overflows_on_its_way(sd, n):
    a = np.diag(np.repeat(np.float32([1e25, 1e-25]), n // 2))
    np.testing.assert_allclose(la.det(sd.constant(a)).eval(), 1, 1e-4)


@pytest.mark.parametrize("n", ORDERS)
def test_slogdet_of_a_singular_matrix(sd, n):
    assert sd.function([], list(la.slogdet(sd.constant(np.eye(n, k=-1)))))() == (0, -np.inf)


# Repeated eigenvalues and singular values.


def hermitian(a):
    return (a + adjoint(a)) / 2


def square_root(a):
    w, v = la.eigh(hermitian(a))
    return v * np.sqrt(w)[..., None, :] @ adjoint(v)


def low_projector(a):
    v = la.eigh(hermitian(a)).eigenvectors[:, :2]
    return v @ adjoint(v)


def top_pair(a):
    w, v = la.eigh(hermitian(a))
    return w[-1] * v[:, -1:] @ adjoint(v[:, -1:])


def exponential_by_eig(a):
    w, v = la.eig(a)
    return v * np.exp(w) @ la.inv(v)


def polar_factor(a):
    return la.svd(a, full_matrices=False).U @ la.svd(a, full_matrices=False).Vh


def shrunk(a):
    u, s, vh = la.svd(a, full_matrices=False)
    return u * np.tanh(s) @ vh


def weighted(function):
    def scalar(a):
        y = function(a)
        return (y * complex_normal(*y.shape)).real.sum()

    return scalar


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (square_root, np.eye(3)),
        (square_root, with_spectrum([1, 1, 1, 4])),
        (square_root, with_spectrum([2, 2, 3, 3], complex_normal)),
        (low_projector, np.diag([1.0, 1, 3])),
        (low_projector, with_spectrum([1, 1, 3, 3])),
        (top_pair, with_spectrum([0, 0, 0, 2])),
        (polar_factor, np.eye(3)),
        (polar_factor, with_singular_values([2, 2, 1], 5, 3)),
        (polar_factor, with_singular_values([1, 1], 2, 3, complex_normal)),
        (shrunk, np.eye(3)),
        (shrunk, np.zeros((2, 3))),
        (shrunk, with_singular_values([1, 1], 5, 4)),
        (shrunk, with_singular_values([1, 1], 3, 3, complex_normal)),
    ],
    ids=lambda x: getattr(x, "__name__", None) or str(x.shape),
)
def test_invariant_functions_at_repeated_values(sd, function, a):
    scalar = weighted(function)
    np.testing.assert_allclose(gradient_of(sd, scalar, a), differences_of(scalar, a), atol=1e-7)


def test_eig_at_a_repeated_value(sd):
    a = np.diag([1.0, 1, 2])
    found = gradient_of(sd, weighted(exponential_by_eig), a)
    np.testing.assert_allclose(found, differences_of(weighted(scipy.linalg.expm), a), atol=1e-7)


def similar_to(a):
    basis = invertible(n=len(a))
    return basis @ a @ la.inv(basis)


SHEAR = np.array([[1.0, 1], [0, 1]])
DEFECTIVE = [
    SHEAR,
    SHEAR - np.eye(2),
    np.float32([[2, 1], [-1, 0]]),
    (1 + 2j) * SHEAR,
    scipy.linalg.block_diag(SHEAR, 3, -2 * SHEAR.T),
    similar_to(scipy.linalg.block_diag(SHEAR, 1, -1)),
]
DEEPLY_DEFECTIVE = [np.eye(4, k=1), similar_to(np.eye(6) + np.eye(6, k=1))]


def spectral_gradient(function, a):
    return gradient_of(SameDiff("numpy"), lambda x: function(la.eigvals(x)).real, a)


@pytest.mark.parametrize("a", DEFECTIVE)
def test_smooth_functions_of_the_eigenvalues_of_a_defective_matrix(a):
    expected, near = scipy.linalg.expm(a), 1e4 * np.finfo(a.dtype).eps
    np.testing.assert_allclose(spectral_gradient(np.exp, a), adjoint(expected), near, near)
    np.testing.assert_allclose(spectral_gradient(np.square, a), 2 * adjoint(a), near, near)


@pytest.mark.parametrize("a", DEFECTIVE + DEEPLY_DEFECTIVE)
def test_the_eigenvalues_of_a_defective_matrix_sum_to_its_trace(a):
    near = 100 * np.finfo(a.dtype).eps
    np.testing.assert_allclose(spectral_gradient(np.sum, a), np.eye(len(a)), atol=near)


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (lambda w: w[0], SHEAR),
        (lambda w: abs(w) ** 2, SHEAR),
        (np.prod, np.eye(3, k=1)),
        *((np.exp, a) for a in DEEPLY_DEFECTIVE),
    ],
)
def test_a_gradient_that_a_defective_matrix_hides_is_nan(function, a):
    assert np.isnan(spectral_gradient(function, a)).all()


def test_defective_matrices_in_a_batch(sd):
    a = np.array([[[1.0, 1, 2], [0, 1, 3], [0, 0, 4]], np.eye(3, k=1), normal(3, 3)])

    def largest(x):
        return la.eigvals(x).real.max(-1)[::2]

    np.testing.assert_allclose(gradient_of(sd, largest, a), differences_of(largest, a), atol=1e-7)
    assert np.isnan(gradient_of(sd, lambda x: abs(la.eig(x).eigenvectors), SHEAR)).all()


def test_a_defective_matrix_in_every_transformation():
    sd = SameDiff("numpy")
    x = sd.var("a", SHEAR)

    def squares(a):
        return (la.eigvals(a) ** 2).real.sum()

    _, looped = sd.scan(lambda _, a: (0.0, squares(a)), 0.0, x[None])
    folded, _ = sd.scan(lambda total, w: (total + (w * w).real, None), 0.0, la.eigvals(x))
    for y in (looped, folded, sd.vmap(squares)(x[None]), sd.checkpoint(squares)(x)):
        np.testing.assert_allclose(sd.gradients(y, x)[0].eval(), 2 * SHEAR.T, atol=1e-12)


def test_a_badly_scaled_matrix_is_not_taken_for_a_defective_one():
    companion = np.array([[3e15, -2e30], [1, 0]])
    found = spectral_gradient(lambda w: w.real.max(), companion)
    np.testing.assert_allclose(found, [[2, 1e-15], [-2e30 / 1e15, -1]])


def test_the_limit_at_repeated_values_holds_in_every_transformation(sd):
    """At the identity a square root moves by half of the symmetric part."""
    x, e = sd.var("a", np.eye(3)), normal(3, 3)
    looped, _ = sd.scan(lambda a, _: (square_root(a), None), x, length=2)
    mapped = sd.vmap(square_root)(np.stack([x, 4 * x]))
    found = [
        sd.jvp(square_root(x), x, e),
        *(sd.gradients(y * e, x)[0] for y in (looped, mapped, square_root(square_root(x)))),
        sd.gradients(sd.checkpoint(square_root)(x) * e, x)[0],
    ]
    for value, factor in zip(sd.function([], found)(), [0.5, 0.25, 1.5, 0.25, 0.5]):
        np.testing.assert_allclose(value, factor * hermitian(e), atol=1e-12)


def test_the_hessian_of_a_function_of_repeated_eigenvalues(sd):
    x, e = sd.var("a", 2 * np.eye(3)), normal(3, 3)
    product = sd.hvp(np.log(la.eigvalsh(hermitian(x))), x, e)
    np.testing.assert_allclose(product.eval(), -hermitian(e) / 4, atol=1e-12)


def test_a_limit_that_needs_a_missing_derivative_is_nan(sd, monkeypatch):
    monkeypatch.setattr(DifferentialFunction, "registry", {})

    class Slope(DifferentialFunction):
        def compute(self, x):
            return [np.exp(x)]

    class Growth(Slope):
        def do_diff(self, grads):
            return [grads[0] * Slope()(*self.args)]

    x = sd.placeholder("a", "float64", (2, 2))
    w, v = la.eigh(x)
    gradient = sd.function([x], sd.gradients(Growth()(v * w @ v.T)[0, 1], x)[0])
    np.testing.assert_allclose(gradient(np.diag([0.0, 1]))[1, 0], 1)
    assert np.isnan(gradient(np.eye(2))[1, 0])


def test_pinv_at_deficient_rank_along_a_path_of_that_rank(sd):
    def scalar(left):
        return weighted(lambda a: la.pinv(a, rtol=None))(left @ normal(2, 4))

    a = normal(5, 2)
    np.testing.assert_allclose(gradient_of(sd, scalar, a), differences_of(scalar, a), atol=1e-7)


# Norms and exponentials.


@pytest.mark.parametrize(
    ("shape", "ord"),
    [*(((3,), p) for p in (None, 1, 3, 0.5, -1, np.inf)), *(((2, 3), p) for p in (1, 2, "nuc"))],
)
def test_norms_at_zero_and_at_the_ends_of_the_range(sd, shape, ord):
    x = sd.placeholder("x", "float32", shape)
    y = la.norm(x, ord)
    function, a = sd.function([x], [y, *sd.gradients(y, x)]), normal(*shape)
    value, gradient = function(np.zeros(shape))
    assert value == 0 and not gradient.any()
    for scale in (1e30, 1e-30):
        value, gradient = function(scale * a)
        np.testing.assert_allclose(value, scale * la.norm(a, ord), 1e-5)
        np.testing.assert_allclose(gradient, differences_of(lambda x: la.norm(x, ord), a), 0, 1e-4)


def test_the_nuclear_norm_has_its_smallest_subgradient_at_low_rank(sd):
    a = with_singular_values([1], 3, 3)
    np.testing.assert_allclose(gradient_of(sd, lambda x: la.norm(x, "nuc"), 5 * a), a)


@pytest.mark.parametrize("p", [None, 1, "fro"])
def test_a_singular_matrix_has_an_infinite_condition(sd, p):
    assert la.cond(sd.constant([np.zeros((2, 2)), np.diag([1, 0])]), p).eval().min() == np.inf


@pytest.mark.parametrize("a", [np.zeros((3, 3)), np.eye(3, k=1), 30 * (normal(3, 3) - np.eye(3))])
def test_the_gradient_of_expm(sd, a):
    weights = normal(3, 3, seed=1)
    expected = scipy.linalg.expm_frechet(a.T, weights, compute_expm=False)
    found = gradient_of(sd, lambda x: linalg.expm(x) * weights, a)
    np.testing.assert_allclose(found, expected, 1e-9)


def test_expm_of_a_huge_decay_is_zero(sd):
    assert not linalg.expm(sd.constant(-3e38 * np.eye(2, dtype="float32"))).eval().any()


# What is computed, and how often.


@pytest.mark.parametrize("n", ORDERS)
def test_only_large_matrices_leave_compiled_code(n):
    sd = SameDiff()
    a = sd.placeholder("a", "float64", (None, n, n))
    y = la.solve(a, la.cholesky(a)).sum() + la.slogdet(a).logabsdet.sum()
    ops = planned_ops(sd, [a], sd.gradients(y, a))
    assert any(isinstance(op, Loop) for op in ops) == (n == 6)
    called = [op for op in ops if isinstance(op, LibraryCall) and op.op_name != "_substitution"]
    assert bool(called) == (n == 21)


def test_every_order_and_every_step_shares_one_factorisation():
    sd = SameDiff()
    a = sd.placeholder("a", "float64", (None, None))
    x, _ = sd.scan(lambda x, _: (la.solve(a, x), None), a[0], length=5)
    ops = planned_ops(sd, [a], [sd.hvp(x.sum() + la.slogdet(a).logabsdet, a, a)])
    assert [op.scope.depth for op in ops if op.op_name == "_lu_factors"] == [0]


def test_vectors_are_computed_only_if_something_needs_them():
    sd = SameDiff()
    a = sd.placeholder("a", "float64", (3, 3))
    for outputs, vectors in [([la.eigvalsh(a)], False), (sd.gradients(la.eigvalsh(a), a), True)]:
        found = [op.vectors for op in planned_ops(sd, [a], outputs) if op.op_name == "_eigh"]
        assert found == [vectors]


@pytest.mark.parametrize("n", ORDERS)
def test_vmap_and_jacobian(sd, n):
    a, b = invertible(2, n=n), sd.var("b", normal(n))
    solved = sd.vmap(lambda matrix: la.solve(matrix, b) * la.det(matrix))(sd.constant(a))
    expected = la.inv(a) * la.det(a)[:, None, None]
    np.testing.assert_allclose(sd.jacobian(solved, b).eval(), expected, 1e-8)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda a: la.pinv(a, 0.1, rtol=0.2), "rcond or rtol, not both"),
        (lambda a: la.matrix_rank(a, 0.1, rtol=0.2), "tol or rtol, not both"),
        (lambda a: la.qr(a, "raw"), "mode must be one of"),
        (lambda a: la.eigh(a, "X"), "UPLO must be one of"),
        (lambda a: la.norm(a, 3), "not the order of a matrix norm"),
        (lambda a: la.norm(a[0], "fro"), "must be a number"),
        (lambda a: la.norm(a[None], 1), "one axis or two, not 3"),
        (lambda a: la.solve(a, np.ones((5, 2))), r"batch of vectors is b\[..., None\]"),
        (lambda a: la.multi_dot([a, a[0], a]), "only the ends may be vectors"),
        (lambda a: linalg.lstsq(a, a, -1), "cannot be negative"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt(SameDiff().constant(np.eye(2)))
