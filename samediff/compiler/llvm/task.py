"""A region as the function that each thread runs on its share of the rows."""

from __future__ import annotations

from samediff.compiler.llvm.addressing import size_value
from samediff.compiler.llvm.builder import Builder, Module
from samediff.compiler.llvm.kernel import Kernel, emit_kernel
from samediff.compiler.llvm.library.records import get, get_pointer
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.steps import Region, Stage, symbols_of
from samediff.graph.dtypes import INT64
from samediff.graph.sizes import Atom, Dim, ceil_divide


def emit_task(module: Module, region: Region) -> Kernel:
    """function(frame, task), where the frame holds what a Kernel takes as arguments."""
    builder = Builder(module, [POINTER, INT64])
    frame, task = builder.parameters
    alarms = [stage.alarm for stage in region.members if stage.alarm]
    buffers = list(dict.fromkeys([*region.writes, *region.reads, *alarms]))
    own = (region.first, region.last, region.task)
    symbols = [s for s in dict.fromkeys([region.tasks, *symbols_of(region)]) if s not in own]
    addresses = {buffer: get_pointer(frame, i) for i, buffer in enumerate(buffers)}
    values: dict[Atom, Value] = {s: get(frame, i) for i, s in enumerate(symbols, len(buffers))}
    values[region.task] = task

    def size(size: Dim) -> Value:
        return size_value(builder, size, values.__getitem__)

    def run(stage: Stage) -> None:
        kernel = emit_kernel(module, stage, inline=False)
        arguments = [*(addresses[b] for b in kernel.buffers), *(values[s] for s in kernel.symbols)]
        builder.call(kernel.name, None, *arguments)

    for stage in region.setup:
        run(stage)
    quanta = size(ceil_divide(region.rows, region.quantum))
    start, end = (quanta * t / values[region.tasks] * region.quantum for t in (task, task + 1))
    end = builder.intrinsic("smin", end, size(region.rows))
    first = builder.variable(start)
    with builder.forever() as done:
        values[region.first] = row = first.get()
        builder.leave_if(row >= end, done)
        values[region.last] = builder.intrinsic("smin", row + size(region.tile), end)
        for stage in region.members:
            run(stage)
        first.set(values[region.last])
    return Kernel(module.define(builder), buffers, symbols)
