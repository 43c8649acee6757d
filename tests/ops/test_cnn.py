import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

from samediff.errors import ArgumentError, ShapeError
from samediff.passes.expand import expand
from tests.ops.cases.cnn import avg_pool, conv
from tests.ops.slopes import INF, NAN, derivatives
from tests.ops.table import normal


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("padding", ["same", "same_lower", "causal", "valid", ((5, 0),)])
def test_one_function_serves_every_length(sd, stride, padding):
    x, w = sd.placeholder("x", "float64", ("batch", "length", 2)), normal(2, 2, 3)
    y = sd.cnn.conv1d(x, w, stride=stride, padding=padding)
    f = sd.function([x], [y, *sd.gradients(y * y / 2, [x])])
    for shape in [(2, 2, 2), (1, 3, 2), (2, 4, 2), (0, 5, 2)]:
        image, probe = normal(*shape), normal(*shape, seed=1)
        value, slope = f(image)
        assert_allclose(value, conv(image, w, stride=stride, padding=padding))
        moved = conv(probe, w, stride=stride, padding=padding)
        assert_allclose(np.vdot(slope, probe), np.vdot(value, moved))


def test_same_padding_keeps_the_names_of_axes(sd):
    x = sd.placeholder("x", "float32", ("batch", "height", "width", 2))
    assert sd.cnn.conv2d(x, np.ones((4, 3, 2, 5))).shape == ("batch", "height", "width", 5)


@pytest.mark.parametrize(("stride", "scatters"), [(1, False), (2, True)])
def test_only_a_strided_gradient_adds_windows_up(sd, stride, scatters):
    x = sd.placeholder("x", "float64", (2, 6, 6, 2))
    f = sd.function([x], sd.gradients(sd.cnn.conv2d(x, normal(3, 3, 2, 4), stride=stride), [x]))
    names = {op.op_name for op in expand(f.request, [x.shape]).ops}
    assert ("_overlap_add" in names) == scatters


@pytest.mark.parametrize("stride", [1, 2])
def test_discarded_results_give_no_gradient(sd, stride):
    x = sd.var("x", np.array([1, 2, 3, NAN]).reshape(1, 4, 1))
    w = sd.var("w", np.array([[[5, INF]], [[7, NAN]]]))
    y = sd.cnn.conv1d(x, w, stride=stride, padding="valid")[0, 0, 0]
    to_x, to_w = sd.function([], sd.gradients(y, [x, w]))()
    assert to_x.ravel().tolist() == [5, 7, 0, 0] and to_w.ravel().tolist() == [1, 0, 2, 0]


def test_max_pooling_shares_ties_and_shows_nan(sd):
    x = np.array([2, 2, NAN, 1, -INF]).reshape(1, 5, 1)
    value, slope = derivatives(sd, lambda x: sd.cnn.max_pooling(x, padding="same"), x)
    assert_array_equal(value.ravel(), [2, NAN, -INF])
    assert_array_equal(slope.ravel(), [0.5, 0.5, 1, 0, 1])
    assert sd.cnn.max_pool_with_argmax(x, padding="same")[1].eval().ravel().tolist() == [0, 2, 4]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", bfloat16])
def test_max_pooling_keeps_the_dtype(sd, dtype):
    y = sd.cnn.max_pooling(np.array([[[1], [0], [0]]], dtype), padding="same").eval()
    assert y.dtype == dtype and y.ravel().tolist() == [1, 0]


@pytest.mark.parametrize("count_include_pad", [False, True])
def test_ceil_mode_at_every_length(sd, count_include_pad):
    settings = {"kernel": 3, "stride": 3, "padding": 1, "ceil_mode": True}
    x = sd.placeholder("x", "float64", (1, None, 1))
    y = sd.cnn.avg_pooling(x, count_include_pad=count_include_pad, **settings)
    for length in range(1, 8):
        image = normal(1, length, 1)
        want = avg_pool(image, count_include_pad=count_include_pad, **settings)
        assert_allclose(y.eval({x: image}), want)


def test_an_input_of_unknown_rank_is_settled_at_the_call(sd):
    y = sd.cnn.max_pooling2d(sd.cnn.conv2d(sd.placeholder("x", "float64"), np.ones((1, 1, 1, 2))))
    assert y.eval({"x": np.ones((1, 4, 4, 1))}).shape == (1, 2, 2, 2)
    with pytest.raises(ShapeError, match="4 axes"):
        y.eval({"x": np.ones((4, 4, 1))})


@pytest.mark.parametrize(
    ("kernel", "settings", "error", "reason"),
    [
        ((3, 3, 3, 2), {}, ShapeError, "4 channels but the weights take 3"),
        ((3, 3, 2, 3), {"groups": 2}, ShapeError, "3 channels do not split into 2 groups"),
        ((3, 3, 4, 2), {"groups": 0}, ShapeError, "at least 1"),
        ((7, 3, 4, 2), {"padding": "valid"}, ShapeError, "shorter than the window"),
        ((0, 3, 4, 2), {}, ShapeError, "kernel"),
        ((3, 4, 2), {}, ShapeError, "4 axes"),
        ((3, 3, 4, 2), {"padding": "full"}, ArgumentError, "padding"),
        ((3, 3, 4, 2), {"padding": (1, 1, 1)}, ArgumentError, "padding"),
        ((3, 3, 4, 2), {"padding": -1}, ShapeError, "negative"),
        ((3, 3, 4, 2), {"stride": 0}, ArgumentError, "stride"),
        ((3, 3, 4, 2), {"data_format": "NCW"}, ArgumentError, "data_format"),
    ],
)
def test_bad_convolutions(sd, kernel, settings, error, reason):
    with pytest.raises(error, match=f"conv2d: .*{reason}"):
        sd.cnn.conv2d(np.ones((1, 5, 5, 4)), np.ones(kernel), **settings)


def test_blocks_must_fit(sd):
    with pytest.raises(ShapeError, match="5 is not a multiple of 2"):
        sd.cnn.space_to_depth(np.ones((1, 5, 4, 1)), 2)
    with pytest.raises(ShapeError, match="grid of windows"):
        sd.cnn.col2im(np.ones((1, 1, 2, 2, 3, 3)), (5, 5))
