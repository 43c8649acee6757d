"""The most float32 arithmetic that this machine can do: multiply-adds on registers alone."""

import ctypes
import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from timing import once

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


def main():
    target, threads = host(), thread_count()
    code = multiply_adds(target)
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code["run"])

    def rate(_):
        values = np.zeros((SUMS, target.lanes(FLOAT32)), "float32")
        seconds = statistics.median(once(lambda: run(values.ctypes.data)) for _ in range(100))
        return 2 * STEPS * values.size / seconds

    with ThreadPoolExecutor(threads) as pool:
        print(f"{sum(pool.map(rate, range(threads))) / 1e9:.0f} GFLOP/s on {threads} threads")


if __name__ == "__main__":
    main()
