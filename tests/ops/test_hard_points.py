"""Small expressions whose value, dtype or gradient is easy to get wrong."""

from functools import partial

import numpy as np
import pytest
import scipy.special as sp
from numpy import inf, nan

from samediff import SameDiff
from samediff.errors import ShapeError
from samediff.ops.cnn import local_response_normalization
from samediff.ops.linalg import lstsq, lu, triangular_solve
from samediff.ops.math import clip_by_norm, cosine_similarity, log_sum_exp
from samediff.ops.nn import layer_norm, log_softmax, rms_norm

f32 = np.float32
ROTATION = np.array([[np.cos(1), -np.sin(1), 0], [np.sin(1), np.cos(1), 0]])


class Expression:
    """A function of arrays. `grad` is the gradient of its sum, and `grad2` that of `grad`'s sum."""

    def __init__(self, sd, open_sizes, function, *arrays):
        arrays = list(map(np.asarray, arrays))
        self.sd = sd
        self.inputs = [
            sd.placeholder(f"x{i}", a.dtype.name, (None,) * a.ndim if open_sizes else a.shape)
            for i, a in enumerate(arrays)
        ]
        self.feeds = dict(zip(self.inputs, arrays))
        self.y = function(*self.inputs)

    def gives(self, value=None, *, dtype=None, grad=None, grad2=None, by=0):
        got = self.y.eval(self.feeds)
        assert got.dtype == self.y.dtype == (dtype or got.dtype)
        assert not any(np.shares_memory(got, a) for a in self.feeds.values())
        if value is not None:
            assert_close(got, value)
        if grad is not None or grad2 is not None:
            first = self.derivative(self.y, by)
            if grad is not None:
                assert_close(first.eval(self.feeds), grad)
            if grad2 is not None:
                assert_close(self.derivative(first, by).eval(self.feeds), grad2)
        return self

    def derivative(self, y, by):
        return self.sd.gradients(y, [self.inputs[by]])[0]


def assert_close(got, want):
    """Relatively, except where 0 is wanted."""
    want = np.asarray(want)
    assert got.shape == want.shape
    rtol, atol = (1e-5, 1e-7) if got.dtype in (np.float32, np.complex64) else (1e-9, 1e-12)
    np.testing.assert_allclose(got[want != 0], want[want != 0], rtol * (got.dtype.kind in "fc"))
    np.testing.assert_allclose(got[want == 0], 0, atol=atol)


@pytest.fixture(params=[False, True], ids=["declared", "open"])
def at(request, sd):
    """`at(function, *arrays)` is the expression on placeholders that are fed those arrays."""
    return partial(Expression, sd, request.param)


@pytest.fixture
def at_once():
    """`at` on one executor, for long formulas that hold nothing new for the compiler."""
    return partial(Expression, SameDiff("numpy"), True)


class TestMaskedBranches:
    def test_sqrt_of_a_discarded_negative(self, at):
        at(lambda x: np.where(x > 0, np.sqrt(x), 0.0), [-4.0, 9.0]).gives(
            [0, 3], grad=[0, 1 / 6], grad2=[0, -1 / 108]
        )

    def test_series_beside_a_removable_singularity(self, at):
        def exprel(x):
            return np.where(np.abs(x) < 1e-4, 1 + x / 2 + x * x / 6, np.expm1(x) / x)

        at(exprel, [0.0]).gives([1], grad=[1 / 2], grad2=[1 / 3])

    def test_mean_with_where(self, at):
        mean = at(lambda x, m: np.mean(x * x, where=m), [1.0, 5.0, 3.0], [True, False, True])
        mean.gives(5, grad=[1, 0, 3])

    @pytest.mark.parametrize(
        ("reduce", "value", "grad"),
        [
            (np.nansum, 4, [1, 0, 1]),
            (np.nanprod, 3, [3, 0, 1]),
            (np.nanmean, 2, [0.5, 0, 0.5]),
            (np.nanmedian, 2, [0.5, 0, 0.5]),
            (np.nanvar, 1, [-1, 0, 1]),
            (np.nanstd, 1, [-0.5, 0, 0.5]),
            (np.nanmax, 3, [0, 0, 1]),
            (np.fmin.reduce, 1, [1, 0, 0]),
        ],
    )
    def test_nan_that_a_reduction_skips(self, at, reduce, value, grad):
        at(lambda x: reduce(np.sqrt(x) ** 2), [1.0, -1.0, 3.0]).gives(value, grad=grad)

    @pytest.mark.parametrize(
        ("function", "x"),
        [
            (np.abs, [complex(nan, 0)]),
            (lambda z: np.sign(z).real, [0j]),
            (lambda a: triangular_solve(a, a), np.full((2, 2), inf)),
        ],
    )
    def test_discarded_result_has_no_second_derivative(self, sd, function, x):
        x, keep = sd.var("x", x), sd.placeholder("keep", "bool", ())
        (first,) = sd.gradients(np.where(keep, function(x) ** 2, 0), [x])
        assert not sd.gradients(first.real, [x])[0].eval({keep: False}).any()

    def test_select_clip_and_nan_to_num(self, at):
        def guarded(x):
            chosen = np.select([x > 0], [np.log(x)], 0.0)
            return chosen + np.nan_to_num(np.sqrt(x)) + np.clip(1 / (x + 4), 0, 1)

        at(guarded, [-4.0, 1.0]).gives([1, 1.2], grad=[0, 1.46])


class TestKinks:
    def test_norm_at_zero(self, at):
        at(partial(np.linalg.norm, axis=1), [[0.0, 0.0], [3.0, 4.0]]).gives(
            [0, 5], grad=[[0, 0], [0.6, 0.8]]
        )

    def test_abs_at_zero(self, at):
        at(np.abs, [0.0, -0.0, -2.0]).gives([0, 0, 2], grad=[0, 0, -1])

    @pytest.mark.parametrize("function", [np.hypot, np.arctan2])
    def test_origin_of_the_plane(self, at, function):
        at(function, [0.0], [0.0]).gives([0], grad=[0]).gives(grad=[0], by=1)

    @pytest.mark.parametrize("function", [np.abs, np.angle])
    def test_complex_zero(self, at, function):
        at(function, [0j]).gives([0], grad=[0])

    def test_std_of_equal_elements(self, at):
        at(np.std, [2.0, 2.0]).gives(0, grad=[0, 0])

    @pytest.mark.parametrize("largest", [np.max, np.nanmax, lambda x: np.maximum.accumulate(x)[-1]])
    def test_tied_maxima_share_equally(self, at, largest):
        at(largest, [7.0, 1.0, 7.0, 7.0]).gives(7, grad=[1 / 3, 0, 1 / 3, 1 / 3])

    @pytest.mark.parametrize(
        ("function", "x", "grad"),
        [
            (np.median, [1.0, 3, 1, 3], [1 / 4] * 4),
            (np.nanmax, [nan, -inf], [0, 1]),
            (lambda x: np.quantile(x, [0, 1]), [7.0, 1, 7], [1 / 2, 1, 1 / 2]),
            (lambda x: np.maximum(x[0], x[1]) + np.minimum(x[2], x[0]), [nan, 1, 1], [2, 0, 0]),
            (lambda a: np.linalg.norm(a, 2), 0.7 * ROTATION, ROTATION / 2),
            (np.linalg.cond, 0.7 * ROTATION, 0 * ROTATION),
        ],
    )
    def test_gradient_goes_to_all_that_attain_the_result(self, at, function, x, grad):
        at(function, x).gives(grad=grad)

    def test_sorting_agrees_with_argsort_at_ties(self, at):
        products = at(lambda x, w: np.sort(x) * w[np.argsort(x)], [2.0, 2.0], [1.0, 5.0])
        products.gives(grad=[1, 5])

    @pytest.mark.parametrize(
        ("function", "x", "grad2"),
        [
            (lambda x: np.linalg.norm(x) ** 2, [0.0, 0.0], [2, 2]),
            (lambda z: np.square(np.abs(z)), [0j], [2]),
            (lambda x: np.hypot(x, 2 * x) ** 2, [0.0], [10]),
            (lambda x: np.std(x * [1, 0]) ** 2, [0.0, 0.0], [1 / 2, 0]),
        ],
    )
    def test_square_of_a_magnitude_has_no_kink(self, at, function, x, grad2):
        at(function, x).gives(grad=np.zeros(len(x)), grad2=grad2)

    def test_gradient_by_a_magnitude_that_is_squared(self, sd):
        length = np.linalg.norm(sd.var("x", [3.0, 4.0]))
        assert sd.gradients(length**2, [length])[0].eval() == 10

    def test_fmod_is_smooth_at_zero(self, at):
        at(lambda x: np.fmod(x, -3.0), [0.0, -0.0, -4.0]).gives([0, 0, -1], grad=[1, 1, 1])


class TestZerosInProducts:
    def test_polynomial_basis_at_zero(self, at):
        at(np.power, 0.0, [0.0, 1.0, 2.0]).gives([1, 0, 0], grad=1, grad2=2)

    def test_exponent_of_zero(self, at):
        at(np.power, [0.0], [2.0]).gives(grad=[0], grad2=[0], by=1)

    def test_mixed_derivative_of_a_power_of_zero(self, at, sd):
        at(lambda x, p: sd.gradients(x**p, [p])[0], [0.0], [2.0]).gives([0], grad=[0])

    def test_prod(self, at):
        at(partial(np.prod, axis=1), [[2.0, 0.0, 5.0], [0.0, 0.0, 7.0]]).gives(
            [0, 0], grad=[[0, 10, 0], [0, 0, 0]], grad2=[[5, 7, 2], [7, 7, 0]]
        )

    def test_cumprod(self, at):
        at(np.cumprod, [2.0, 0.0, 5.0]).gives([2, 0, 0], grad=[1, 12, 0])

    def test_vander_and_polyval_at_zero(self, at):
        at(lambda x: np.vander(x, 3) + np.polyval([3, 0, 0], x), [0.0]).gives(grad=[1], grad2=[20])

    @pytest.mark.parametrize(
        ("function", "grad", "grad2"),
        [
            (lambda x: sp.boxcox(x, 1.0), 1, 0),
            (partial(sp.gammainc, 2.0), 0, 1),
            (partial(sp.betainc, 2.0, 2.0), 0, 6),
            (partial(sp.eval_hermite, 1), 2, 0),
            (sp.rgamma, 1, 2 * np.euler_gamma),
        ],
    )
    def test_special_functions_at_zero(self, at, function, grad, grad2):
        at(function, 0.0).gives(function(0.0), grad=grad, grad2=grad2)

    @pytest.mark.parametrize(
        ("function", "x", "grad"),
        [
            (lambda x: sp.poch(x, 2), [0.0, -1, -5], [1, -1, -9]),
            (lambda n: sp.binom(n, 2), [0.0, 1], [-1 / 2, 1 / 2]),
            (partial(sp.binom, 3), [-1.0, 4], [1 / 4, -1 / 4]),
            (partial(sp.beta, 0.5), -0.5, -2 * np.pi),
        ],
    )
    def test_ratios_of_gammas_at_their_zeros(self, at_once, function, x, grad):
        at_once(function, x).gives(grad=grad)

    def test_xlogy_of_two_zeros(self, at):
        at(sp.xlogy, [0.0, 2.0], [0.0, 1.0]).gives([0, 0], grad=[0, 2], grad2=[0, -2], by=1)


class TestIndexing:
    def test_duplicates_collect_every_weight(self, at):
        weighted = at(lambda x, i, w: x[i] * w, [1.0, 2, 3], [2, 0, 2, -1], [1.0, 10, 100, 1000])
        weighted.gives([3, 10, 300, 3000], grad=[10, 0, 1101])

    def test_out_of_range(self, at):
        with pytest.raises(IndexError):
            at(lambda x, i: x[i], [1.0, 2.0, 3.0], [0, 3]).gives()

    def test_boolean_mask(self, at):
        at(lambda x: np.log(x[x > 0]), [-1.0, 2.0, 0.5]).gives(np.log([2, 0.5]), grad=[0, 0.5, 2])


class TestLogSpace:
    def test_log_sum_exp_of_infinities(self, at):
        at(partial(log_sum_exp, axis=1), [[-inf, -inf], [inf, 1], [900, 900]]).gives(
            [-inf, inf, 900 + np.log(2)], grad=[[0.5, 0.5], [1, 0], [0.5, 0.5]]
        )

    def test_log_sum_exp_of_an_impossible_row(self, at):
        def total(x, mask):
            return log_sum_exp(log_sum_exp(x + mask, axis=1))

        at(total, [[1.0, 2.0], [3.0, 3.0]], [[-inf, -inf], [0, 0]]).gives(
            3 + np.log(2), grad=[[0, 0], [0.5, 0.5]]
        )

    def test_log_sum_exp_keeps_a_tiny_term(self, at):
        at(log_sum_exp, [0.0, -50.0]).gives(np.exp(-50), grad=[1, np.exp(-50)])

    def test_log_softmax_with_a_large_offset(self, at):
        at(lambda x: log_softmax(x)[0], f32([3e8] * 4)).gives(
            -np.log(4), dtype=f32, grad=[0.75, -0.25, -0.25, -0.25]
        )

    def test_log_softmax_of_a_class_that_is_all_but_certain(self, at):
        tail = np.exp(-50)
        at(lambda x: log_softmax(x * [1, 2])[0], [50.0, 0.0]).gives(-tail, grad=[tail, -2 * tail])

    def test_softplus_at_zero(self, at):
        at(partial(np.logaddexp, 0.0), [0.0]).gives([np.log(2)], grad=[0.5], grad2=[0.25])

    def test_logaddexp_of_infinities(self, at):
        at(np.logaddexp, [-inf, inf, -inf, inf], [-inf, inf, 2, 2]).gives(
            [-inf, inf, 2, inf], grad=[0.5, 0.5, 0, 1]
        )

    def test_running_logaddexp_from_impossible_starts(self, at):
        at(lambda x: np.logaddexp.accumulate(x)[-1], [-inf, -inf, 1]).gives(1, grad=[0, 0, 1])


class TestRangeAndCancellation:
    def test_both_tails_of_the_sigmoid(self, at):
        at(sp.expit, [-45.0, 45.0]).gives(grad=[np.exp(-45)] * 2)

    def test_handwritten_sigmoid_that_overflows(self, at):
        at(lambda x: 1 / (1 + np.exp(-x)), f32([-150, 0])).gives(
            [0, 0.5], dtype=f32, grad=[0, 0.25]
        )

    def test_sinc_near_zero(self, at):
        curvature = -(np.pi**2) / 3
        at(np.sinc, [0.0, 1e-9]).gives([1, 1], grad=[0, curvature * 1e-9], grad2=[curvature] * 2)

    def test_quotient_whose_divisor_cannot_be_squared(self, at):
        quotient = at(np.divide, f32([2e-25, 2e25]), f32([1e-25, 1e25]))
        quotient.gives([2, 2], grad=[1e25, 1e-25]).gives(grad=[-2e25, -2e-25], by=1)

    @pytest.mark.parametrize("length", [np.linalg.norm, np.hypot.reduce])
    def test_length_whose_squares_overflow(self, at, length):
        at(length, f32([3e20, 4e20])).gives(5e20, dtype=f32, grad=[0.6, 0.8])

    def test_sum_of_many_ones(self, at):
        at(np.sum, np.ones(2**25, f32)).gives(2**25, dtype=f32)

    def test_deviation_whose_sums_overflow(self, at):
        at(partial(np.std, axis=1), f32([[3e38, 3e38], [3e38, -3e38]])).gives(
            [0, 3e38], dtype=f32, grad=[[0, 0], [0.5, -0.5]]
        )

    def test_deviation_from_a_given_mean(self, at):
        at(partial(np.std, mean=0), f32([3e20, -3e20])).gives(3e20, grad=[0.5, -0.5])

    def test_rounding_a_number_too_large_to_scale(self, at):
        at(lambda x: np.round(x, 2) + np.round(x, -400), [1e307]).gives([1e307], grad=[0])

    def test_equal_elements_whose_mean_rounds(self, at):
        at(partial(layer_norm, epsilon=0), [0.1, 0.1, 0.1]).gives([0, 0, 0])

    @pytest.mark.parametrize("unit", [f32(1e30), 1e250])
    def test_normalising_what_cannot_be_squared(self, at, unit):
        x, root = unit * np.array([3, 4], type(unit)), 2**0.5
        at(lambda x: (rms_norm(x) + layer_norm(x))[0], x).gives(
            0.6 * root - 1, grad=np.array([0.128, -0.096]) * root / unit
        )

    def test_normalising_that_overflows_shows(self, at):
        both = at(lambda x: np.fmax(rms_norm(x), local_response_normalization(x)), f32([3e38]))
        both.gives([nan])

    def test_normalising_without_epsilon_at_the_ends_of_the_range(self, at):
        at(partial(layer_norm, epsilon=0), f32([[0, 1e-30], [0, 1e38]])).gives([[-1, 1]] * 2)

    @pytest.mark.parametrize(
        ("function", "x", "grad"),
        [
            (lambda x: sp.poch(x, 2), 1e15, 2e15),
            (lambda n: sp.binom(n, 2), f32(1e6), 1e6 - 0.5),
            (sp.k0e, 1e12, -((np.pi / 8) ** 0.5) * 1e-18),
            (partial(sp.ive, 0.5), f32([1e2, 1e8]), np.array([-1e-3, -1e-12]) / (8 * np.pi) ** 0.5),
            (partial(sp.kve, 1.5), 1e4, -((np.pi / 8) ** 0.5) * (1e-6 + 3e-10)),
            (lambda x: sp.wofz(x).imag, [1e8, -1e8], [-1e-16 / np.pi**0.5] * 2),
            (lambda x: sp.boxcox(x, 3), 1e-12, 1e-24),
            (lambda a: np.linalg.pinv(a)[0, 0], f32(1e15 * np.eye(2)), np.diag([-1e-30, 0])),
        ],
    )
    def test_slope_that_is_a_small_difference(self, at_once, function, x, grad):
        at_once(function, x).gives(grad=grad)

    def test_correlation_of_what_cannot_be_squared(self, at_once):
        rows = np.array([[1e200], [1e-200]]) * [[1, 2, 3], [1, 3, 2]]
        at_once(np.corrcoef, rows).gives([[1, 0.5], [0.5, 1]])

    def test_interpolation_between_infinities(self, at_once):
        line = partial(np.interp, np.arange(0, 4, 0.5), np.arange(5))
        at_once(line, [1, inf, inf, -inf, 2]).gives(line([1, inf, inf, -inf, 2]))

    def test_unit_vector_whose_length_is_out_of_range(self, at):
        def directions(x):
            turned = np.sign(x[0] + 1j * x[1])
            return np.hstack([clip_by_norm(x, 1), cosine_similarity(x, x), turned.real])

        at(directions, f32([2.4e38, 3.2e38])).gives([0.6, 0.8, 1, 0.6], dtype=f32)

    def test_normal_equations_that_would_leave_the_range(self, at):
        a = np.multiply.outer([1e200, 1e-200], np.diag([1, 2]))
        at(lambda a: lstsq(a, np.ones(2)), a).gives([[1e-200, 5e-201], [1e200, 5e199]])

    def test_median_of_extremes(self, at):
        at(
            partial(np.median, axis=1), f32([[3e38, 3e38], [-3e38, 3e38], [inf, inf], [1, inf]])
        ).gives([3e38, 0, inf, inf])

    def test_direction_whose_length_is_out_of_range(self, at):
        sides = f32([3e38, 1e-45, inf])
        at(np.hypot, sides, sides).gives(grad=[0.5**0.5] * 3)

    def test_partial_products_out_of_range(self, at):
        factors = f32([1e30, 1e30, 1e-30, 1e-30])
        at(np.prod, factors).gives(1, dtype=f32, grad=1 / factors)

    def test_far_out_in_the_complex_plane(self, at):
        at(lambda z: (np.tan(z[0]) + np.arcsinh(z[1])).real, [30j, 1e200]).gives(
            grad=[4 * np.exp(-60), 1e-200]
        )

    def test_tail_of_complex_tanh(self, at):
        at(lambda z: np.tanh(z).real, [30 + 0j]).gives(grad=[4 * np.exp(-60)])


class TestDegenerateMatrices:
    def test_determinant_of_a_singular_matrix(self, at):
        at(np.linalg.det, [[2.0, 6.0], [1.0, 3.0]]).gives(0, grad=[[3, -1], [-6, 2]])

    def test_simple_eigenvector_beside_a_repeated_pair(self, at):
        def corner_of_projector(a):
            _, vectors = np.linalg.eigh((a + a.T) / 2)
            return vectors[0, 2] * vectors[2, 2]

        at(corner_of_projector, np.diag([1.0, 1.0, 3.0])).gives(
            0, grad=[[0, 0, 0.25], [0, 0, 0], [0.25, 0, 0]]
        )

    @pytest.mark.parametrize(
        ("factor", "grad"),
        [
            (lambda a: np.linalg.qr(a).R ** 2, [[8, 0], [6, 0]]),
            (lambda a: lu(a).lu, [[1, 0], [0, 0]]),
        ],
    )
    def test_first_column_of_a_factor_before_a_zero_pivot(self, at, factor, grad):
        at(lambda a: factor(a)[0, 0], [[4.0, 0], [3, 0]]).gives(grad=grad)

    def test_nearest_rotation_at_the_identity(self, at):
        at(lambda a: (np.linalg.svd(a)[0] @ np.linalg.svd(a)[2])[0, 1], np.eye(3)).gives(
            0, grad=[[0, 0.5, 0], [-0.5, 0, 0], [0, 0, 0]]
        )


class TestComplexNumbers:
    def test_gradient_is_the_direction_of_steepest_ascent(self, at):
        product = at(lambda z, w: np.real(z * w), [1 + 2j], [3 - 1j])
        product.gives([5], dtype=np.float64, grad=[3 + 1j]).gives(grad=[1 - 2j], by=1)

    def test_log1p_of_a_tiny_number(self, at):
        at(lambda z: np.log1p(z).real, [1e-20 + 0j]).gives([1e-20], grad=[1])

    def test_angle_of_a_tiny_number(self, at):
        at(np.angle, np.complex64([3e-25 + 4e-25j])).gives(
            [np.arctan2(4, 3)], dtype=f32, grad=[-1.6e24 + 1.2e24j]
        )


class TestIntegersAndDtypes:
    def test_smallest_integer_by_minus_one(self, at):
        def quotient_and_remainders(a, b):
            return np.stack([a // b, a % b, np.fmod(a, b)])

        at(quotient_and_remainders, np.int32([-(2**31)]), np.int32([-1])).gives(
            [[-(2**31)], [0], [0]], dtype=np.int32
        )

    def test_cumsum_widens(self, at):
        at(np.cumsum, np.uint8([200, 200, 200])).gives([200, 400, 600])

    def test_python_numbers_do_not_widen(self, at):
        at(lambda x: np.maximum(x, f32(0.25) * x) * 0.1 + 1, f32([-2, 4])).gives(
            [0.95, 1.4], dtype=f32, grad=[0.025, 0.1]
        )

    def test_lowest_integer_as_a_size(self, at, sd):
        at(lambda x, n: np.hstack([x[n:], x[~n:]]), [1.0, 2.0], -(2**63)).gives([1, 2])
        n = sd.placeholder("n", "int64", ())
        with pytest.raises(ShapeError, match="out of range for a size"):
            sd.zeros([n]).eval({n: -(2**63)})

    def test_negative_integer_power(self, at):
        with pytest.raises(ValueError, match="negative integer power"):
            at(np.power, [2, 3], [1, -1]).gives()


class TestEmptyArrays:
    def test_matmul_over_no_terms(self, at):
        product = at(np.matmul, np.zeros((2, 0)), np.zeros((0, 3)))
        product.gives(np.zeros((2, 3)), grad=np.zeros((2, 0)))

    def test_last_of_no_steps(self, at):
        with pytest.raises(IndexError):
            at(lambda x: np.cumsum(x)[-1], np.zeros(0)).gives()

    @pytest.mark.parametrize("function", [np.sort, np.diff, np.unique, np.maximum.accumulate])
    def test_nothing_gives_nothing(self, at, function):
        at(function, np.zeros(0)).gives([], grad=[])

    def test_statistics_of_nothing(self, at):
        def statistics(x):
            return np.hstack([np.median(x), *np.histogram(x, 1), np.take(x, [])])

        at(statistics, np.zeros(0)).gives([nan, 0, 0, 1])

    def test_log_sum_exp_of_nothing(self, at):
        at(log_sum_exp, np.zeros(0)).gives(-inf, grad=[])


class TestLayout:
    def test_axis_that_turns_out_to_be_one(self, at):
        product = at(np.multiply, [2.0], [1.0, 10.0, 100.0])
        product.gives([2, 20, 200], grad=[111]).gives(grad=[2, 2, 2], by=1)

    def test_byte_swapped_input(self, at):
        at(lambda x: x * 2, np.array([1.5, -2], ">f4")).gives([3, -4], dtype=f32, grad=[2, 2])

    def test_result_does_not_alias_the_input(self, at):
        at(lambda x: x * 1, np.arange(4.0)).gives([0, 1, 2, 3])


class TestNoFastMath:
    def test_nan_is_not_folded_away(self, at):
        at(lambda x: np.isnan(x / x), [0, inf, 2]).gives([True, True, False], dtype=bool)

    def test_infinity_reaches_only_its_own_terms_of_a_convolution(self, at):
        at(np.convolve, [1.0, 2.0], [inf, 1.0]).gives([inf, inf, 2], grad=[3, 3], by=1)

    def test_log_of_a_subnormal(self, at):
        at(np.log, f32([2**-140])).gives([-140 * np.log(2)], dtype=f32)

    @pytest.mark.parametrize("reduce", [np.median, np.ptp, log_sum_exp])
    def test_nan_shows(self, at, reduce):
        at(reduce, [1, nan, 2]).gives(nan)


def test_a_shared_divisor_divides_each_term_before_their_sum_can_overflow(sd):
    a, b = sd.constant(np.full(1000, 3e38, "float32")), sd.var("b", np.float32(100))
    np.testing.assert_allclose(sd.gradients(a / b, [b])[0].eval(), -3e37, rtol=1e-5)
