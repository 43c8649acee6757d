"""Places past 2**31 elements. The feeds are untouched zero pages, so little memory is needed."""

import numpy as np
import pytest

from samediff import SameDiff

pytestmark = pytest.mark.slow

ROWS, COLUMNS = 2**16 + 3, 2**16 + 1


@pytest.fixture(scope="module")
def large():
    try:
        array = np.zeros((ROWS, COLUMNS), np.int8)
    except MemoryError:
        pytest.skip("needs 4 GiB of address space")
    array[-1, -1], array[-2, 5], array[2**15, 7], array[0, 0] = 9, 4, 2, 1
    return array


@pytest.mark.parametrize("shape", [(ROWS, COLUMNS), (None, None)])
def test_reading(large, shape):
    sd = SameDiff()
    x, places = sd.placeholder("x", "int8", shape), sd.placeholder("places", "int64", (None,))
    flat = x.ravel()
    outputs = [x.sum(), x.max(0), x[:, -1], x[::-1, 5], flat[places], sd.pad(flat, 3)[-5:]]
    total, largest, last, flipped, picked, padded, best = sd.function(
        [x, places], [*outputs, flat.argmax()]
    )(large, np.resize([large.size - 1, 2**15 * COLUMNS + 7], 40))
    assert (total, last[-1], flipped[1], best) == (16, 9, 4, large.size - 1)
    assert (largest.sum(), *largest[[0, 5, 7, -1]]) == (16, 1, 4, 2, 9)
    assert (picked.tolist(), padded.tolist()) == ([9, 2] * 20, [0, 9, 0, 0, 0])


def test_writing(large):
    sd = SameDiff()
    x, place = sd.placeholder("x", "int8", (None,)), sd.placeholder("place", "int64", (1,))
    y = sd.function([x, place], (x + 1).at[place].add(5))(large.ravel()[-(2**31) - 99 :], [-2])
    assert (y[-3:].tolist(), np.count_nonzero(y)) == ([1, 6, 10], 2**31 + 99)
