"""`sd.math` and `sd.bitwise` at their hard points, and what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError
from tests.ops.test_base import INF, NAN, run_on_feeds, value_and_gradient


def test_round_takes_halves_away_from_zero(sd):
    x = [0.5, -0.5, 2.5, np.nextafter(0.5, 0), 2.0**52 + 1, -INF, NAN]
    assert_array_equal(run_on_feeds(sd, sd.math.round, x), [1, -1, 3, 0, 2**52 + 1, -INF, NAN])


def test_rational_tanh_at_zero_and_in_the_tails(sd):
    values, slopes = value_and_gradient(sd, sd.math.rational_tanh, [0, 1e-30, 1e200, -INF])
    slope = 1.7159 * 2 / 3
    assert_allclose(values, [0, slope * 1e-30, 1.7159, -1.7159])
    assert_allclose(slopes, [slope, slope, 0, 0])


def test_an_impossible_outcome_adds_no_entropy(sd):
    bits, slopes = value_and_gradient(sd, sd.math.shannon_entropy, [0.5, 0, 0.5])
    assert_allclose([bits, *slopes], [1, 1 - np.log2(np.e), INF, 1 - np.log2(np.e)])


def test_standardize_gives_zero_for_a_constant_row(sd):
    x = [[0.1, 0.1, 0.1], [-1e300, 0, 1e300]]
    values, slopes = value_and_gradient(sd, lambda x: sd.math.standardize(x, 1), x)
    assert_allclose(values, [[0, 0, 0], [-(1.5**0.5), 0, 1.5**0.5]])
    assert_array_equal(slopes[0], [0, 0, 0])


def test_cosine_similarity_does_not_depend_on_scale(sd):
    x, y = np.float32([3e30, 4e30]), np.float32([4e-30, 3e-30])
    assert_allclose(sd.math.cosine_similarity(x, y).eval(), 0.96, 1e-6)


def test_the_distance_to_oneself_is_flat(sd):
    _, slope = value_and_gradient(sd, lambda x: sd.math.euclidean_distance(x, [1, 2]), [1.0, 2.0])
    assert slope.tolist() == [0, 0]


def test_all_tied_arrays_share_the_gradient_of_merge_max(sd):
    _, slope = value_and_gradient(sd, lambda x: sd.math.merge_max(list(x)), [2.0, 2.0, 2.0])
    assert_allclose(slope, [1 / 3] * 3)


def test_the_lowest_integer_has_the_largest_magnitude(sd):
    x = sd.constant(np.int8([127, -128, 0]))
    assert [f(x).eval() for f in (sd.math.iamax, sd.math.iamin, sd.math.amax)] == [1, 2, 128]


def test_hamming_distance_tells_large_integers_apart(sd):
    assert sd.math.hamming_distance([2**62, 1], [2**62 + 1, 1]).eval() == 0.5


def test_off_diagonal_elements_have_no_influence(sd):
    total, slope = value_and_gradient(sd, sd.math.trace, [[1, NAN], [INF, 2]])
    assert (total, slope.tolist()) == (3, [[1, 0], [0, 1]])
    assert sd.math.diag([INF, 1]).eval().tolist() == [[INF, 0], [0, 1]]


def test_searches_of_nothing(sd):
    def searches(x):
        indices = [f(x, np.isnan) for f in (sd.math.first_index, sd.math.last_index)]
        return [*indices, sd.math.is_strictly_increasing(x)]

    assert run_on_feeds(sd, searches, np.zeros(0)) == (-1, -1, True)


@pytest.mark.parametrize(("y", "kept"), [([], [0, 1, 2, 3]), ([NAN, -0.0], [0, 2, 3])])
def test_list_diff_keeps_repeats_and_nan(sd, y, kept):
    assert run_on_feeds(sd, sd.math.list_diff, [2, 0, NAN, 2], y)[1].tolist() == kept


def test_logical_and_bitwise_operators_differ(sd):
    assert [space.and_(1, 2).eval() for space in (sd.math, sd.bitwise)] == [True, 0]


@pytest.mark.parametrize(
    ("op", "arguments", "error", "reason"),
    [
        ("cross", ([1, 2], [3, 4]), ShapeError, "2 elements, not 3"),
        ("trace", ([1, 2],), ShapeError, "two axes"),
        ("diag_part", (np.ones((2, 3)),), ShapeError, "differ in shape"),
        ("set_diag", (np.ones((2, 3)), [1, 2, 3]), ShapeError, "cannot broadcast"),
        ("merge_add", ([],), ArgumentError, "at least one"),
        ("meshgrid", ([[1]], "yx"), ArgumentError, "indexing must be one of"),
        ("confusion_matrix", ([0, 2], [0, 1], None, 2), OutOfRangeError, "index 2"),
        ("embedding_lookup", (np.ones((2, 3)), [-1]), OutOfRangeError, "index -1"),
        ("bit_shift_rotl", (1.5, 1), DTypeError, "only integers"),
    ],
)
def test_mistakes_are_refused_as_they_are_made(sd, op, arguments, error, reason):
    with pytest.raises(error, match=reason):
        getattr(sd.math, op)(*arguments)
