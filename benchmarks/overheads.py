"""The fixed costs: importing, recording, calling, changing sizes, looping, and the codecs.

overheads.py [name ...]
"""

import subprocess
import sys
from functools import partial

import numpy as np
from timing import best, once, peak_growth

from samediff import SameDiff


def importing():
    def seconds(module):
        return min(
            once(lambda: subprocess.run([sys.executable, "-c", f"import {module}"]))
            for _ in range(7)
        )

    print(f"import samediff: {seconds('samediff') - seconds('numpy'):.3f} s more than NumPy")


def recording():
    def chain(count):
        sd = SameDiff()
        x = sd.placeholder("x", "float32", ("batch", 8))
        w = sd.var("w", shape=(8, 8))
        for i in range(count // 5):
            x = sd.nn.relu(np.tanh(x @ w) * (1.0 + i) + x)

    for count in (1_000, 10_000, 100_000):
        seconds = min(once(lambda count=count: chain(count)) for _ in range(3))
        print(f"recording {count:,} ops: {1e6 * seconds / count:.1f} us an op")


def calling():
    sd = SameDiff()
    x, w = sd.placeholder("x", "float64", (3,)), sd.var("w", np.ones(3))
    y, value = (x * w).sum(name="y"), np.ones(3)
    f, feeds = sd.function([x], y), {"x": value}
    calls = {
        "function": lambda: f(value),
        "eval": lambda: y.eval(feeds),
        "output": lambda: sd.output(feeds, "y"),
        "calculate_gradients": lambda: sd.calculate_gradients(feeds, "w"),
    }
    for name, call in calls.items():
        print(f"a tiny graph through {name}: {1e6 * best(call):.2f} us")


def batch_sizes():
    def seconds(sizes):
        sd = SameDiff()
        x = sd.placeholder("x", "float32", ("batch", 64))
        hidden = np.tanh(x @ sd.var("w", shape=(64, 128), init="xavier"))
        sd.nn.log_softmax(hidden @ sd.var("v", shape=(128, 10), init="xavier"))[:, 0].mean()
        sd.calculate_gradients({x: np.ones((77, 64), "float32")})
        feeds = [{x: np.ones((n, 64), "float32")} for n in sizes]
        return once(lambda: [sd.calculate_gradients(feed) for feed in feeds])

    different, same = (min(seconds(s) for _ in range(5)) for s in (range(1, 201), [100] * 200))
    print(f"200 new batch sizes take {different / same:.2f}x as long as 200 calls at their mean")


def scalar_loop():
    sd = SameDiff()
    x, n = sd.placeholder("x", "float64", ()), sd.placeholder("n", "int64", ())
    y = sd.while_loop([0, x], lambda i, _: i < n, lambda i, y: [i + 1, 0.5 * y * (1 - y) + x])[1]
    f = sd.function([x, n], [y, *sd.gradients(y, [x])])
    print(
        f"a scalar while loop with its gradient: {1e3 * best(lambda: f(0.3, 10**6)):.1f} ns a step"
    )


def tensor_arrays():
    sd = SameDiff()
    x = sd.placeholder("x", "float64", (None,))
    n = x.sizes[0]
    write = lambda i, slots: (i + 1, slots.write(i, x[i] ** 2))  # noqa: E731
    slots = sd.while_loop((0, sd.tensor_array("float64")), lambda i, _: i < n, write)[1]
    y = sd.while_loop((0, 0.0), lambda i, _: i < n, lambda i, s: (i + 1, s + slots.read(i)))[1]
    f = sd.function([x], [y, *sd.gradients(y, [x])])
    f(np.ones(1))
    for count in (10**4, 10**5, 10**6):
        call = partial(f, np.ones(count))
        memory, seconds = peak_growth(call) / count, best(call) / count
        print(f"{count:,} TensorArray slots written, read and differentiated:", end=" ")
        print(f"{1e9 * seconds:.0f} ns and {memory:.0f} bytes each")


def codecs():
    """Run it with SAMEDIFF_NUM_THREADS=1 for the rate on one core."""
    values = np.random.default_rng(0).standard_normal(4_000_000).astype("float32")
    for kind, threshold in (("bitmap", 1.0), ("threshold", 2.5)):
        sd = SameDiff()
        x, words = (
            sd.placeholder("x", "float32", (None,)),
            sd.placeholder("words", "int32", (None,)),
        )
        encode = sd.function([x], getattr(sd.compression, f"encode_{kind}")(x, threshold))
        decode = sd.function([words, x], getattr(sd.compression, f"decode_{kind}")(words, x))
        message, _ = encode(values)
        calls = {"encode": lambda: encode(values), "decode": lambda: decode(message, values)}  # noqa: B023
        for name, call in calls.items():
            print(f"{name}_{kind}: {values.nbytes / best(call) / 1e9:.1f} GB/s")


if __name__ == "__main__":
    ALL = [importing, recording, calling, batch_sizes, scalar_loop, tensor_arrays, codecs]
    for benchmark in ALL:
        if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
            benchmark()
