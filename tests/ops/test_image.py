import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff.errors import ArgumentError, OutOfRangeError, ShapeError
from tests.ops.cases.image import resized
from tests.ops.slopes import INF, NAN, derivatives
from tests.ops.table import normal

# Black, grey, and colours in which two channels tie.
CORNERS = np.array([[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 0]])


def test_hsv_at_grey_and_at_ties(sd):
    value, slope = derivatives(sd, sd.image.rgb_to_hsv, CORNERS)
    assert_allclose(value[:, :2].T, [[0, 0, 1 / 6, 1 / 2, 5 / 6, 0], [0, 0, 1, 1, 1, 1]])
    assert np.isfinite(slope).all()
    assert_allclose(sd.image.hsv_to_rgb(value).eval(), CORNERS, atol=1e-15)


@pytest.mark.parametrize("name", ["adjust_hue", "adjust_saturation"])
def test_a_neutral_adjustment_changes_nothing(sd, name):
    value, slope = derivatives(sd, lambda x: getattr(sd.image, name)(x, 1), CORNERS)
    assert_allclose(value, CORNERS, atol=1e-15)
    assert_allclose(slope.sum(1), 3)


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "area", "lanczos3"])
def test_resizing_to_the_same_size_does_not_spread_nan(sd, method):
    x = np.array([[1, NAN, 3], [INF, 5, 6]])[..., None]
    assert_array_equal(sd.image.image_resize(x, (2, 3), method).eval(), x)


@pytest.mark.parametrize("method", ["bilinear", "area"])
def test_the_size_may_be_fed(sd, method):
    x, size = sd.placeholder("x", "float64", (None, None, 1)), sd.placeholder("s", "int32", (2,))
    f = sd.function([x, size], sd.image.image_resize(x, size, method, antialias=True))
    for shape, target in [((9, 1), (2, 3)), ((2, 7), (5, 1))]:
        image = normal(*shape, 1)
        assert_allclose(f(image, target), resized(image, target, method=method, antialias=True))
    assert f(image, (0, 2)).shape == (0, 2, 1)


@pytest.mark.parametrize(
    ("coordinates", "places"),
    [
        ("half_pixel", ([0.75, 3.25], [2])),
        ("pytorch_half_pixel", ([0.75, 3.25], [0])),
        ("asymmetric", ([0, 2.5], [0])),
        ("align_corners", ([0, 4], [0])),
    ],
)
def test_coordinate_conventions(sd, coordinates, places):
    for want in places:
        y = sd.image.resize(np.arange(5.0), len(want), axis=0, coordinates=coordinates)
        assert_allclose(y.eval(), want)


def test_crops_at_the_border_of_one_pixel_and_of_nan(sd):
    x, whole = normal(1, 7, 11, 1).astype("float32"), [0, 0, 1, 1]
    crops = sd.image.crop_and_resize(x, [whole, [NAN] * 4], [0, 0], (7, 11), -1).eval()
    assert crops.dtype == "float32" and (crops[1] == -1).all()
    assert_allclose(crops[0], x[0], atol=1e-5)
    assert sd.image.crop_and_resize(x, [whole], [0], (1, 1)).eval().item() == x[0, 3, 5, 0]


def test_suppression_with_ties_empty_boxes_and_no_boxes(sd):
    boxes = sd.placeholder("boxes", "float32", ("n", 4))
    scores = sd.placeholder("scores", "float32", ("n",))
    f = sd.function([boxes, scores], sd.image.non_max_suppression(boxes, scores, 9))
    square, point = [0, 0, 1, 1], [0, 0, 0, 0]
    assert f([square, square, point, point, square], [2, 2, 1, 3, NAN]).tolist() == [3, 0, 2]
    assert f(np.zeros((0, 4)), np.zeros(0)).shape == (0,)
    assert sd.image.non_max_suppression([square], [1.0], 0).eval().shape == (0,)


def test_bad_arguments(sd):
    x = np.ones((1, 4, 4, 2))
    with pytest.raises(ShapeError, match="3 channels, not 2"):
        sd.image.rgb_to_hsv(x)
    with pytest.raises(ArgumentError, match="method"):
        sd.image.image_resize(x, (2, 2), "cubic")
    with pytest.raises(ArgumentError, match="exclude each other"):
        sd.image.resize_bilinear(x, 2, 2, True, True)
    with pytest.raises(ShapeError, match="cannot crop 5 from an axis of 4"):
        sd.image.random_crop(x, (1, 5, 4, 2))
    with pytest.raises(OutOfRangeError):
        sd.image.crop_and_resize(x, [[0, 0, 1, 1]], [1], (2, 2))
