"""Memory stays flat over many calls, and over many graphs that are dropped."""

import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest

from samediff import SameDiff

_C = ctypes.CDLL(None)
needs_glibc = pytest.mark.skipif(not hasattr(_C, "mallinfo2"), reason="needs glibc's statistics")


class _MallocInfo(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def _bytes_in_use():
    """What malloc has handed out, and a rough 64 bytes for each small Python object."""
    gc.collect()
    _C.mallinfo2.restype = _MallocInfo
    fields = _C.mallinfo2().fields
    mapped, from_heap = fields[4], fields[7]
    return mapped + from_heap + 64 * sys.getallocatedblocks()


def growth(action, times):
    """Bytes for each time, once caches have filled."""
    for i in range(times // 4):
        action(i)
    before = _bytes_in_use()
    for i in range(times // 4, times // 4 + times):
        action(i)
    return (_bytes_in_use() - before) / times


def _function_that_does_everything():
    """It has temporaries, a TensorArray, a growing stack, a NumPy op, a check and a retry."""
    sd = SameDiff()
    x, i = sd.placeholder("x", "float64", (None, 2)), sd.placeholder("i", "int64", ())
    (y,) = sd.while_loop([x], lambda y: y[0, 0] < 8, lambda y: [y * y + 1])
    (gradient,) = sd.gradients(y + x @ np.eye(2), x, x)
    slots = sd.tensor_array("float64").unstack(x)
    return sd.function([x, i], [gradient, sd.sort(slots.read(i)), x[x > 0]])


@needs_glibc
def test_calls_that_succeed_fail_or_retry():
    f = _function_that_does_everything()
    plain, odd = np.ones((50, 2)), np.array([[1, np.nan]] * 3)

    def calls(i):
        f(plain[: 3 + i % 40], 1), f(odd, 2), f([[1, 2]], 0)
        with pytest.raises(IndexError):
            f(plain, 50)

    assert growth(calls, 2000) < 16


def test_calls_leave_reference_counts_as_they_were():
    sd = SameDiff()
    x = sd.placeholder("x", "int16", (None,))
    f, feed = sd.function([x], [x + 1, sd.sort(x)]), np.ones(3, np.int16)
    f(feed)
    gc.collect()
    before = sys.getrefcount(feed), sys.getrefcount(feed.dtype)
    for _ in range(100):
        result = weakref.ref(f(feed)[0])
    assert (sys.getrefcount(feed), sys.getrefcount(feed.dtype)) == before
    assert result() is None


def test_a_function_outlives_its_graph_and_then_frees_its_weights():
    sd = SameDiff()
    w = sd.var("w", np.ones(1000))
    f, weights = sd.function([], w.cumsum()[-1]), weakref.ref(w.value)
    f()
    del sd, w
    gc.collect()
    assert f() == 1000
    del f
    gc.collect()
    assert weights() is None


def _build_call_and_drop(length):
    sd = SameDiff()
    x = sd.placeholder("x", "float32", (length + 1,))
    assert x.cumsum()[-1].eval({"x": np.ones(x.shape)}) == length + 1


@needs_glibc
def test_graphs_that_are_loaded_and_dropped():
    assert growth(lambda _: _build_call_and_drop(5000), 256) < 3000


@needs_glibc
@pytest.mark.slow
def test_a_million_calls():
    sd = SameDiff()
    x, w = sd.placeholder("x", "float32", (None, 8)), sd.var("w", shape=(8, 8), init="xavier")
    loss = (np.tanh(x @ w) ** 2).sum()
    step = sd.function([x], loss, {w: w - 0.01 * sd.gradients(loss, w)[0]})
    batch = np.ones((64, 8), np.float32)
    assert growth(lambda i: step(batch[: 1 + i % 64]), 1_000_000) < 0.1


@needs_glibc
@pytest.mark.slow
def test_ten_thousand_graphs():
    assert growth(_build_call_and_drop, 8000) < 200
