"""What can be fed, and what is refused."""

import re

import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import FeedError

MATRIX = np.arange(6, dtype="float32").reshape(2, 3)


def test_any_layout_and_any_narrower_kind(sd):
    x = sd.placeholder("x", "float32", (None, 3))
    f = sd.function(x, x + 1)
    for feed in [
        MATRIX.tolist(),
        MATRIX.astype(">f4"),
        MATRIX.astype("float64"),
        MATRIX.astype("uint8"),
        MATRIX > 2,
        MATRIX[::-1, ::-1],
        MATRIX[:0],
        np.asfortranarray(MATRIX),
        np.broadcast_to(np.float32(2), (4, 3)),
        np.frombuffer(b"\0" + MATRIX.tobytes(), "float32", offset=1).reshape(2, 3),
        np.ma.array(MATRIX),
        memoryview(MATRIX),
    ]:
        np.testing.assert_array_equal(f(feed), np.asarray(feed, "float32") + 1, strict=True)


@pytest.mark.parametrize(
    ("dtype", "feed"),
    [("uint8", [0, 255]), ("uint64", [2**64 - 1, 1]), ("float64", [2**70]), ("int32", [])],
)
def test_python_numbers_that_fit(dtype, feed):
    assert SameDiff("numpy").placeholder("x", dtype, (None,)).eval({"x": feed}).tolist() == feed


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x": MATRIX}, "no feed is given for 'labels' int8[batch]"),
        ({"x": MATRIX, "lables": [1, 2]}, "Did you mean 'labels'?"),
        ({"x": MATRIX, "labels": [1, 2], "w": 1}, "'w' is fed, but it is not a placeholder"),
        ({"x": MATRIX.T, "labels": [1, 2]}, "'x' has shape [3, 2], but [batch, 3] is declared"),
        ({"x": MATRIX[0], "labels": [1]}, "'x' has shape [3], but [batch, 3] is declared"),
        ({"x": MATRIX, "labels": [1]}, "axis 'batch' has size 2 in the feed for 'x', but 1"),
        ({"x": MATRIX, "labels": [1.0, 2.0]}, "'labels' is float64, which int8 cannot hold"),
        ({"x": MATRIX * 1j, "labels": [1, 2]}, "'x' is complex64, which float32 cannot hold"),
        ({"x": MATRIX, "labels": [1, 128]}, "holds 128, which does not fit in int8"),
        ({"x": MATRIX, "labels": [1, 2**80]}, "does not fit in int8"),
        ({"x": [[1], [1, 2]], "labels": [1, 2]}, "'x' is not an array"),
        ({"x": None, "labels": [1, 2]}, "'x' must hold float32 numbers"),
        ({"x": np.ma.masked_less(MATRIX, 1), "labels": [1, 2]}, "has masked elements"),
        ([MATRIX, [1, 2]], "feeds must be a dict"),
    ],
)
def test_a_bad_feed(feeds, message):
    sd = SameDiff("numpy")
    x, labels = (
        sd.placeholder("x", "float32", ("batch", 3)),
        sd.placeholder("labels", "i1", "batch"),
    )
    y = x.sum(1) * labels * sd.var("w", 1.0)
    with pytest.raises(FeedError, match=re.escape(message)):
        y.eval(feeds)
    assert y.eval({x: MATRIX, "labels": [1, 2]}).tolist() == [3, 24]


def test_compiled_code_checks_its_feeds_too(sd):
    a, b = (sd.placeholder(name, "float32", ("n", 3)) for name in "ab")
    f = sd.function([a, b], a + b)
    f(MATRIX, MATRIX)
    for feeds in [
        (MATRIX,),
        (MATRIX, MATRIX[:1]),
        (MATRIX, MATRIX.ravel()),
        (MATRIX.T.copy(),) * 2,
    ]:
        with pytest.raises(FeedError):
            f(*feeds)
