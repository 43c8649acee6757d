import numpy as np
import pytest

from samediff.errors import ArgumentError, AxisError, DTypeError, ShapeError
from tests.ops.table import normal


def test_one_graph_serves_even_and_odd_lengths(sd):
    x = sd.placeholder("x", "float64", ("n",))
    again = sd.fft.irfft(sd.fft.rfft(x), n="n")
    assert again.shape == ("n",)
    function = sd.function([x], [again, *sd.gradients(again**2, x)])
    for n in (1, 2, 5, 8):
        values, gradient = function(normal(n))
        np.testing.assert_allclose([values, gradient], [normal(n), 2 * normal(n)])


def test_vmap_and_jacobian_move_the_axis(sd):
    x = sd.constant(normal(3, 4))
    np.testing.assert_allclose(sd.vmap(np.fft.rfft)(x).eval(), np.fft.rfft(normal(3, 4)))
    row = sd.var("row", normal(4))
    matrix = sd.jacobian(np.fft.fft(row).imag, row).eval()
    np.testing.assert_allclose(matrix, np.fft.fft(np.eye(4)).imag, atol=1e-15)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32"])
def test_dtypes_are_numpys(sd, name, dtype):
    function, x = getattr(np.fft, name), np.ones(4, dtype)
    np.testing.assert_allclose(function(sd.constant(x)).eval(), function(x), strict=True)


def test_empty_batches_and_signals(sd):
    assert sd.fft.rfft(np.zeros((0, 4))).eval().shape == (0, 3)
    assert sd.fft.fft(np.zeros(0), n=2).eval().tolist() == [0, 0]
    x = sd.placeholder("x", "float64", (None,))
    with pytest.raises(ShapeError, match="at least 1 point, not 0"):
        np.fft.fft(x).eval({x: np.zeros(0)})


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda x: np.fft.rfft(1j * x), DTypeError, "not defined for complex128"),
        (lambda x: np.fft.fft(x, norm="unit"), ArgumentError, "norm must be one of"),
        (lambda x: np.fft.fft(x, n=0), ShapeError, "at least 1 point"),
        (lambda x: np.fft.fft(x, n=-1), ShapeError, "negative"),
        (lambda x: np.fft.irfft(x[:1]), ShapeError, "at least 1 point"),
        (lambda x: np.fft.fft2(x), AxisError, "out of range"),
        (lambda x: np.fft.fftn(x, (2, 2), (0,)), AxisError, "2 lengths for 1 axes"),
    ],
)
def test_mistakes_are_named(sd, attempt, error, message):
    with pytest.raises(error, match=message):
        attempt(sd.constant(normal(4)))
