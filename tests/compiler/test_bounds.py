"""Checked code catches what a comparison of results would miss."""

import signal
import textwrap

import pytest

from tests.runtime.processes import start

_SET_UP = """
from dataclasses import replace
from samediff.compiler.target import host
from samediff.ops.primitives.indexing import Gather
from samediff.ops.primitives.lists import ListGet
from samediff.runtime import library
from samediff.runtime.native_executor import NativeExecutor

library.library()
library.cached = lambda key, build: build()
sd = SameDiff("numpy")
x, n = sd.placeholder("x", "float32", (None,)), sd.placeholder("n", "int64", ())

def show(y, count):
    plan = sd.function([x, n], y).executor_for([(5,), ()]).plan
    checked = NativeExecutor(plan, replace(host(), checked=True))
    print(checked.run((np.arange(9, dtype=np.float32)[:5], np.array(count)))[0], flush=True)
"""

# Each shows 4.0, and then goes too far.
OVERRUNS = {
    "array": """
        for last in (4, 5):
            show(Gather()(x, n), last)
    """,
    "slot of a TensorArray": """
        flow = sd.tensor_array("float32").write(0, x).flow
        for length in (5, 6):
            show(ListGet(dtype=x.dtype, shape=(length,))(flow, n)[4], 0)
    """,
    "growing stack": """
        from samediff.compiler.llvm.places import Places
        _, y = sd.while_loop([0, x], lambda i, y: i < n, lambda i, y: [i + 1, abs(y)])
        y = 4 * sd.gradients(y, x)[0][-1]
        show(y, 9)
        reserve = Places.reserve
        Places.reserve = lambda self, key, size, kept=0: reserve(self, key, kept or size, kept)
        show(y, 9)
    """,
}


@pytest.mark.parametrize("memory", OVERRUNS)
def test_an_access_past_the_end_ends_the_process(memory):
    process = start(_SET_UP + textwrap.dedent(OVERRUNS[memory]))
    assert process.communicate()[0] == "4.0\n"
    assert process.returncode == -signal.SIGABRT
