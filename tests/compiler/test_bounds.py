"""Checked code catches what a comparison of results would miss."""

import signal

from tests.runtime.processes import start


def test_a_read_past_the_end_ends_the_process():
    process = start("""
        from dataclasses import replace
        from samediff.compiler.llvm import machine
        from samediff.ops.primitives.indexing import Gather
        from samediff.runtime.native_executor import NativeExecutor
        sd = SameDiff("numpy")
        x, i = sd.placeholder("x", "float32", (None,)), sd.placeholder("i", "int64", (None,))
        plan = sd.function([x, i], Gather()(x, i)).executor_for([(5,), (3,)]).plan
        checked = NativeExecutor(plan, replace(machine.host(), checked=True))
        for last in (4, 5):
            feeds = np.arange(9, dtype=np.float32)[:5], np.array([0, 1, last])
            print(checked.run(feeds)[0], flush=True)
    """)
    assert process.communicate()[0] == "[0. 1. 4.]\n"
    assert process.returncode == -signal.SIGABRT
