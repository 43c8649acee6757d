"""The most float32 arithmetic that this machine can do: multiply-adds on registers alone.

`mlp_wide` takes turns with them, so that both meet the same load on the machine.
"""

import ctypes
import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from frameworks import FRAMEWORKS
from timing import once
from workloads import mlp_wide

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER
from samediff.compiler.machine.codegen import object_files
from samediff.compiler.machine.linking import Loaded
from samediff.compiler.target import host
from samediff.cores import thread_count
from samediff.graph.dtypes import FLOAT32

STEPS, SUMS = 3_000_000, 12


def multiply_adds(target):
    builder, lanes = Builder(Module(target), [POINTER]), target.lanes(FLOAT32)
    places = [builder.parameters[0].offset(i, target.vector_bytes) for i in range(SUMS)]
    x = builder.load(places[0], FLOAT32, lanes)
    sums = [builder.variable(builder.load(place, FLOAT32, lanes)) for place in places]
    with builder.loop(0, STEPS):
        for total in sums:
            total.set(x.fma(x, total.get()))
    for place, total in zip(places, sums):
        builder.store(place, total.get())
    builder.module.define(builder, "run")
    return Loaded(object_files(builder.module.parts(), target), ["run"], {})


def typical_time(call):
    return statistics.median(once(call) for _ in range(11))


def main():
    target, threads = host(), thread_count()
    code = multiply_adds(target)
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code["run"])
    loss, parameters, (x, labels) = mlp_wide(np.random.default_rng(0))
    step = FRAMEWORKS["samediff"]().value_and_grad(loss, parameters, [x, labels])
    # Each layer has three products, but no gradient of the input is asked for.
    first, *others = (w.size for w in parameters if w.ndim == 2)
    operations = 2 * len(x) * (2 * first + 3 * sum(others))

    def rate(_):
        values = np.zeros((SUMS, target.lanes(FLOAT32)), "float32")
        return 2 * STEPS * values.size / typical_time(lambda: run(values.ctypes.data))

    with ThreadPoolExecutor(threads) as pool:
        turns = [
            (sum(pool.map(rate, range(threads))), operations / typical_time(step))
            for _ in range(25)
        ]
    peak = statistics.median(peak for peak, _ in turns)
    low, share, high = statistics.quantiles(reached / peak for peak, reached in turns)
    print(f"{peak / 1e9:.0f} GFLOP/s on {threads} threads")
    print(f"mlp_wide reaches {share:.0%} of it (quartiles {low:.0%} and {high:.0%})")


if __name__ == "__main__":
    main()
