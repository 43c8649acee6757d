"""The places of a mask's true elements, found 64 at a time."""

from samediff.compiler.llvm.addressing import lanes_below
from samediff.compiler.llvm.library.records import exported, put
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER
from samediff.graph.dtypes import BOOL, INT64


def define(module: Module) -> None:
    # There is room for `count` places, even if another thread changes a fed mask meanwhile.
    with exported(module, "samediff_nonzero", *[POINTER] * 3, INT64, INT64) as b:
        _, mask, places, length, count = b.parameters
        found = b.variable(0)
        with b.loop(0, length, 64) as start:
            flags = b.load(mask.offset(start, 1), BOOL, 64, lanes_below(length - start, 64))
            bits = b.variable(b.effect(f"bitcast {flags} to i64", INT64))
            with b.forever() as done:
                b.leave_if((bits.get() == 0) | (found.get() == count), done)
                lowest = b.call("llvm.cttz.i64", INT64, bits.get(), b.constant(True, BOOL))
                put(places, found.get(), start + lowest)
                found.set(found.get() + 1)
                bits.set(bits.get() & (bits.get() - 1))
        with b.loop(found.get(), count) as i:
            put(places, i, 0)
        b.give(1)
