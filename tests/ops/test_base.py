"""The base ops at their hard points, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError
from samediff.ops.primitives.control import Loop
from samediff.passes.expand import expand

INF, NAN = np.inf, np.nan


def value_and_gradient(sd, op, array):
    x = sd.var(None, array)
    y = op(x)
    return sd.function([], [y, *sd.gradients(y, x)])()


def run_on_feeds(sd, op, *arrays):
    """`op` of placeholders with open sizes, so that nothing about them is known early."""
    arrays = list(map(np.asarray, arrays))
    inputs = [sd.placeholder(f"x{i}", a.dtype, [None] * a.ndim) for i, a in enumerate(arrays)]
    return sd.function(inputs, op(*inputs))(*arrays)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        *(("float64", scale) for scale in (2.0**1000, 2.0**399, 2.0**-402, 2.0**-1074)),
        *(("float32", scale) for scale in (2.0**120, 2.0**-149)),
        ("float16", 2.0**13),
    ],
)
def test_norm2_is_exact_at_any_scale(sd, dtype, scale):
    length, slope = value_and_gradient(sd, sd.norm2, np.array([3 * scale, -4 * scale], dtype))
    assert (length, length.dtype) == (5 * scale, dtype)
    assert_allclose(slope, [0.6, -0.8], 2 * np.finfo(dtype).eps)


def test_norm2_keeps_its_direction_when_the_length_overflows(sd):
    length, slope = value_and_gradient(sd, sd.norm2, [1.2e308, 1.6e308])
    assert length == INF
    assert_allclose(slope, [0.6, 0.8])


def test_norm2_of_special_values(sd):
    x = sd.constant([[INF, 1], [NAN, 1], [complex(0, -INF), 0], [3e200j, 4e200]])
    assert_allclose(sd.norm2(x, 1).eval(), [INF, NAN, INF, 5e200])


@pytest.mark.parametrize("norm", ["norm1", "norm2", "normmax", "squared_norm", "std"])
def test_norms_are_flat_at_zero(sd, norm):
    length, slope = value_and_gradient(sd, getattr(sd, norm), np.zeros(3))
    assert (length, slope.tolist()) == (0, [0, 0, 0])


@pytest.mark.parametrize("norm", ["norm1", "norm2", "normmax", "squared_norm"])
def test_norms_of_nothing_are_zero(sd, norm):
    assert run_on_feeds(sd, getattr(sd, norm), np.zeros(0)) == 0


def test_norm2_has_a_finite_hessian_at_zero(sd):
    x = sd.var("x", np.zeros(2))
    assert_array_equal(sd.hessian(x.norm2(), x).eval(), np.zeros((2, 2)))


def test_standard_deviation_does_not_overflow(sd):
    spread, slope = value_and_gradient(sd, sd.standard_deviation, [-1e200, 0, 1e200])
    assert_allclose([spread, *slope], [1e200, -0.5, 0, 0.5])


def test_one_element_has_no_variance(sd):
    assert run_on_feeds(sd, sd.variance, [7.0]) == 0


def test_clip_by_norm_passes_zero_and_shrinks_what_is_huge(sd):
    x = np.float32([[0, 0], [3e37, 4e37]])
    clipped, slope = value_and_gradient(sd, lambda x: sd.clip_by_norm(x, 1e-20, 1), x)
    assert_allclose(clipped, [[0, 0], [6e-21, 8e-21]], 1e-6)
    assert_array_equal(slope[0], [1, 1])


def test_max_takes_integers_as_axes_and_all_else_as_arrays(sd):
    x = sd.constant([[-1.0, 2.0], [3.0, -4.0]])
    assert sd.max(x, 0).eval().tolist() == [3, 2]
    assert sd.max(x, (0, 1)).eval() == 3
    assert sd.max(x, 0.0).eval().tolist() == [[0, 2], [3, 0]]
    assert sd.min(x, np.array([0, 1]), name="low").eval().tolist() == [[-1, 1], [0, -4]]
    with pytest.raises(ArgumentError, match="takes no keepdims"):
        sd.max(x, x, keepdims=True)


def test_methods_with_samediffs_names(sd):
    x = sd.constant([3.0, -4.0])
    assert [y.eval() for y in (x.norm1(), x.norm2(), x.normmax(), x.rank())] == [7, 5, 4, 1]
    assert x.squared_difference(1).eval().tolist() == [4, 25]
    assert x.assign(2, name="twos").eval().tolist() == [2, 2]


@pytest.mark.parametrize(
    ("x", "value"),
    [
        ([-1e-20, -0.0, 5.5, -5.5, INF, 2], [1, 3, -2, INF, 2, 0]),
        ([-(2**63), -(2**63), 5, -5, 5], [7, -1, -(2**63), -(2**63), 0]),
    ],
)
def test_scalar_floor_mod_is_exactly_fmod(sd, x, value):
    with np.errstate(all="ignore"):
        assert_array_equal(run_on_feeds(sd, sd.scalar_floor_mod, x, value), np.fmod(x, value))


def test_products_by_index_keep_rows_apart(sd):
    def product(x):
        return sd.segment_prod(x, [0, 0, 1, 1, 2, 2, 3, 3])

    values, slopes = value_and_gradient(sd, product, [INF, 2, 0, 3, NAN, 1, 0, 0])
    assert_array_equal(values, [INF, 0, NAN, 0])
    assert_array_equal(slopes, [2, INF, 3, 0, 1, NAN, 0, 0])


def test_scatter_div_divides_one_update_at_a_time(sd):
    assert_allclose(sd.scatter_div([1e-300], [0, 0], [1e-200, 1e-200]).eval(), [1e100])


@pytest.mark.parametrize("op", ["update", "add", "sub", "mul", "div", "max", "min"])
def test_no_updates_change_nothing(sd, op):
    def scattered(x, indices, updates):
        y = getattr(sd, f"scatter_{op}")(x, indices, updates)
        return [y, *sd.gradients(y, x)]

    y, slope = run_on_feeds(sd, scattered, [2.0, 3.0], np.zeros(0, int), np.zeros(0))
    assert (y.tolist(), slope.tolist()) == ([2, 3], [1, 1])


def test_scatter_sub_wraps_like_unsigned_subtraction(sd):
    assert sd.scatter_sub(np.uint8([5, 5]), [1, 1], 3).eval().tolist() == [5, 255]


def test_the_nan_that_a_scatter_keeps_gets_the_gradient(sd):
    def raised(x):
        return sd.scatter_max(x[:2], [0, 1], x[2:])

    assert value_and_gradient(sd, raised, [NAN, 1, 2, NAN])[1].tolist() == [1, 0, 0, 1]


def test_segment_maxima_share_ties_and_show_nan(sd):
    def peaks(x):
        return sd.unsorted_segment_max(x, [0, 0, 1, 1, 2, 2], 4)

    values, slopes = value_and_gradient(sd, peaks, [4, 4, -INF, -INF, NAN, 1])
    assert_array_equal(values, [4, -INF, NAN, np.finfo(float).min])
    assert_array_equal(slopes, [0.5, 0.5, 0.5, 0.5, 1, 0])


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "max", "min"])
def test_no_rows_give_no_segments(sd, op):
    found = run_on_feeds(sd, getattr(sd, f"segment_{op}"), np.zeros((0, 2)), np.zeros(0, int))
    assert found.shape == (0, 2)


def test_sizes_are_known_without_data(sd):
    x = sd.placeholder("x", "float32", ("batch", 6))
    places = sd.placeholder("places", "int32", ("n", 1))
    assert sd.range("batch").shape == ("batch",)
    assert sd.linspace(0, 1, "batch").shape == ("batch",)
    assert sd.one_hot(places, "batch").shape == ("n", 1, "batch")
    assert sd.tile(x, (1, 2)).shape == sd.repeat(x, 2, 1).shape == ("batch", 12)
    assert sd.slice(x, (0, 1), (-1, 2)).shape == ("batch", 2)
    assert [part.shape for part in sd.split(x, 2, 1)] == [("batch", 3)] * 2
    assert sd.gather_nd(x, places).shape == ("n", 6)
    assert sd.unsorted_segment_sum(sd.gather_nd(x, places), places[:, 0], 4).shape == (4, 6)


def test_rank_is_settled_at_the_call(sd):
    x = sd.placeholder("x", "float32")
    assert sd.function(x, [x.rank(), sd.size(x), x.norm2()])(np.ones((2, 1, 2))) == (3, 4, 2)


def test_ranges_at_their_ends(sd):
    assert sd.range(5, 2).eval().shape == (0,)
    assert sd.range(2**62, 2**62 + 2).eval().tolist() == [2**62, 2**62 + 1]
    assert sd.linspace(0.1, 0.9, 1, "float64").eval().tolist() == [0.1]
    points = sd.linspace(0.1, 0.9, 12, "float64").eval()
    assert (points[0], points[-1]) == (0.1, 0.9)
    np.testing.assert_array_max_ulp(points, np.linspace(0.1, 0.9, 12), 1)  # A fused multiply-add.
    assert sd.linspace(-1, 1, 4, "int8").eval().tolist() == [-1, -1, 0, 1]


def test_an_unused_part_has_a_gradient_of_zero(sd):
    _, slope = value_and_gradient(sd, lambda x: sd.unstack(x)[1], [1.0, 2.0, 3.0])
    assert slope.tolist() == [0, 1, 0]


def test_a_condition_may_be_a_mask_or_use_other_variables(sd):
    x, limit = sd.constant([1.0, NAN, 5.0]), sd.constant(2.0)
    assert sd.replace_where(x, 0, np.isnan, name="clean").eval().tolist() == [1, 0, 5]
    assert sd.match_condition_count(x, lambda v: v > limit).eval() == 1
    assert sd.match_condition_count(x, [True, False, True]).eval() == 2


V, M = [1.0, 2.0, 3.0], [[1.0, 2.0], [3.0, 4.0]]


@pytest.mark.parametrize(
    ("op", "arguments", "error", "reason"),
    [
        ("split", (V, 2), ShapeError, "cannot be cut into 2 equal parts"),
        ("split", (V, 0), ArgumentError, "at least one part"),
        ("split_v", (V, [1, 1]), ShapeError, "add up to 2"),
        ("split_v", (V, [4, -1]), ShapeError, "negative"),
        ("unstack", (V, 0, 2), ShapeError, "num is 2"),
        ("unstack", ([],), ArgumentError, "at least one part"),
        ("slice", (V, [2], [2]), OutOfRangeError, "does not fit"),
        ("slice", (V, [0], [-2]), OutOfRangeError, "does not fit"),
        ("slice", (M, [0], [1]), ShapeError, "each of 2 axes"),
        ("tile", (V, -1), ShapeError, "negative"),
        ("repeat", (V, [1, 2]), ShapeError, "2 counts for 3"),
        ("range", (0, 1, 0), ArgumentError, "step other than 0"),
        ("range", (0, INF), ArgumentError, "finite ends"),
        ("one_hot", (V, 3), DTypeError, "must be integers"),
        ("min_max", ("complex64", "min"), DTypeError, "no order"),
        ("match_condition", (V, np.abs), DTypeError, "must give bool"),
        ("scatter_add", (V, [3], 1), OutOfRangeError, "index 3"),
        ("scatter_mul", (V, [0], 1j), DTypeError, "complex"),
        ("gather_nd", (V, [[0, 0]]), OutOfRangeError, "too many"),
        ("segment_sum", (V, [0, 1]), ShapeError, "differ in shape"),
        ("sparse_to_dense", ([[0, 0]], 3, 1), ShapeError, "2 coordinates for 1"),
    ],
)
def test_mistakes_are_refused_as_they_are_made(sd, op, arguments, error, reason):
    with pytest.raises(error, match=reason):
        getattr(sd, op)(*arguments)


@pytest.mark.parametrize(
    ("op", "feeds", "rest", "error", "reason"),
    [
        ("repeat", (V, [1, -1, 2]), (), ArgumentError, "repeat -1 times"),
        ("range", (0.0, NAN), (), ArgumentError, "finite ends"),
        ("range", (0, 5, 0), (), ArgumentError, "step other than 0"),
        ("slice", (V,), ([2], [2]), OutOfRangeError, "does not fit"),
        ("scatter_mul", (V, [-4], [1.0]), (), OutOfRangeError, "index -4"),
        ("segment_max", (V, [0, 2, 1]), (), ArgumentError, "must be sorted"),
        ("segment_sum", (V, [-1, 0, 1]), (), ArgumentError, "not negative"),
        ("unsorted_segment_sum", (V, [0, -1, 1]), (2,), OutOfRangeError, "index -1"),
        ("dynamic_partition", (V, [0, 2, 1]), (2,), OutOfRangeError, "index 2"),
        ("invert_permutation", ([0, 1, 1],), (), ArgumentError, "twice"),
        ("reverse_sequence", (M, [1, 3]), (), OutOfRangeError, "from 0 to 2"),
    ],
)
def test_bad_data_is_refused_at_run_time(sd, op, feeds, rest, error, reason):
    with pytest.raises(error, match=f"{op}: .*{reason}"):
        run_on_feeds(sd, lambda *inputs: getattr(sd, op)(*inputs, *rest), *feeds)


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_argsort_is_stable_with_nans_last_at_any_size(sd, rows, dtype):
    values = [-0.0, 0.0, 1, -1, np.nan, np.inf, -np.inf] if dtype != "int8" else [0, -128, 127]
    x = np.random.default_rng(0).choice(np.array(values, dtype), (rows, 11, 2))
    order = sd.argsort(sd.placeholder("x", dtype, x.shape), 1).eval({"x": x})
    np.testing.assert_array_equal(order, np.argsort(x, 1, kind="stable"))


def test_computed_shapes_of_one_type_are_told_apart(sd):
    x, a, b = sd.placeholder("x", "float32", (12,)), sd.constant([1, 3]), sd.constant([3, 1])
    assert (x.reshape(a + a).shape, x.reshape(b + b).shape) == ((2, 6), (6, 2))


def test_a_loop_over_single_maxima_tapes_no_whole_array(sd):
    x = sd.var("x", np.array([1.0, 3, 2, 3]))
    y, _ = sd.scan(lambda y, i: (y.at[i].max(y[i - 1]), None), x, np.arange(1, 4))
    function = sd.function([], sd.gradients(y, [x]))
    assert function()[0].tolist() == [1, 2.5, 0, 0.5]
    loops = [op for op in expand(function.request, []).ops if isinstance(op, Loop)]
    assert loops and all(y.size <= 4 for op in loops for y in op.outputs)
