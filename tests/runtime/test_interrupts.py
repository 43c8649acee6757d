"""Calls that end early: by Ctrl-C, by an exception in a user's op, or for want of memory."""

import numpy as np
import pytest

from samediff import DifferentialFunction, SameDiff, SameDiffError
from tests.runtime.processes import run


def test_ctrl_c_ends_an_endless_loop():
    printed = run(
        """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sd = SameDiff()
        x, limit = sd.placeholder("x", "float32", (None, None)), sd.placeholder("n", "int64", ())
        calls = sd.var("calls", 0.0)
        ones = np.ones((400, 400), np.float32)
        bodies = {
            "empty": lambda i, y: y,
            "product": lambda i, y: np.tanh(y @ x),
            "branch": lambda i, y: sd.if_cond(i >= 0, lambda: np.tanh(y @ x), lambda: y),
            "nested": lambda i, y: sd.scan(lambda y, _: (np.sin(y), None), y, length=3)[0],
        }
        for name, body in bodies.items():
            loop = sd.while_loop([0, x], lambda i, y: i != limit, lambda i, y: [i + 1, body(i, y)])
            f = sd.function([x, limit], loop, {calls: calls + 1})
            f(ones, 1)
            calls.set_array(0)
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            started = time.process_time()
            try:
                f(ones, -1)
            except KeyboardInterrupt:
                assert time.process_time() - started < 2, name
                assert calls.get_arr() == 0 and f(ones, 2)[0] == 2
                print(name)
    """,
        SAMEDIFF_NUM_THREADS=2,
    )
    assert printed.split() == ["empty", "product", "branch", "nested"]


class Fussy(DifferentialFunction):
    op_name = "fussy"
    error: type

    def compute(self, x):
        if x > 3:
            raise self.error("too large")
        return [x + 1]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, SystemExit])
def test_an_exception_in_a_custom_op_inside_a_loop(sd, error):
    steps, total = sd.placeholder("steps", "int64", ()), sd.var("total", 0.0)
    _, y = sd.while_loop(
        [0, total], lambda i, y: i < steps, lambda i, y: [i + 1, Fussy(error=error)(y)]
    )
    f = sd.function([steps], y, {total: y})
    with pytest.raises(error, match="too large"):
        f(10)
    assert total.get_arr() == 0
    assert (f(2), total.get_arr()) == (2, 2)


def test_a_custom_op_calls_the_function_that_it_is_in(sd):
    class Below(DifferentialFunction):
        op_name = "below"

        def compute(self, x):
            return [f(x - 1) if x[0] else x]

    x = sd.placeholder("x", "float64", (1000,))
    running = x.cumsum()
    f = sd.function([x], Below()(x) + running)
    np.testing.assert_array_equal(f(np.full(1000, 3.0)), 6 * np.arange(1, 1001))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint32"])
def test_no_divisor_or_shift_ends_the_process(dtype):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, -1, 0, 1, limits.bits, limits.max]).astype(dtype)
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))
    sd = SameDiff()
    x, y = (sd.placeholder(name, dtype, a.shape) for name in "xy")
    found = sd.function([x, y], [x // y, x % y, x << y, x >> y])(a, b)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found, [a // b, a % b, a << b, a >> b])


IMPOSSIBLE = {
    "result": lambda sd, n: sd.ones((n,)),
    "overflowing result": lambda sd, n: sd.ones((n, n, n)),
    "temporary": lambda sd, n: sd.ones((n,)).cumsum()[-1],
    "overflowing temporary": lambda sd, n: sd.ones((n, n)).cumsum(0)[-1, -1],
    "stack of a loop": lambda sd, n: sd.scan(lambda c, _: (c + 1, c), 0.0, length=n)[1],
    "TensorArray": lambda sd, n: sd.tensor_array("float32").write(0, sd.ones((n,))).size(),
}


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_an_impossible_allocation_raises_memory_error(name):
    sd = SameDiff()
    n = sd.placeholder("n", "int64", ())
    f = sd.function([n], IMPOSSIBLE[name](sd, n))
    expected = f(3)
    for size in (2**50, 2**59, 2**62, 2**63 - 1):
        with pytest.raises(MemoryError):
            f(size)
    np.testing.assert_array_equal(f(3), expected)


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_a_negative_size_raises(name):
    sd = SameDiff()
    n = sd.placeholder("n", "int64", ())
    with pytest.raises(SameDiffError):
        IMPOSSIBLE[name](sd, n).eval({n: -1})


def test_results_that_found_no_room_are_not_given_to_another_op():
    class Spread(DifferentialFunction):
        op_name = "spread"

        def calculate_output_shape(self, shapes):
            return [(None,)]

        def compute(self, x):
            return [np.broadcast_to(x, int(x))]

    sd = SameDiff()
    x, runs_out = sd.placeholder("x", "float64", ()), sd.placeholder("runs_out", "bool", ())
    y = sd.if_cond(runs_out, lambda: Spread()(x).sum(), lambda: Fussy(error=ValueError)(x))
    f = sd.function([x, runs_out], y)
    with pytest.raises(MemoryError):
        f(2.0**50, True)
    assert f(1.0, False) == 2
