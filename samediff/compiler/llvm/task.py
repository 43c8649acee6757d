"""A region as the function that each thread runs on its share of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import groupby

from samediff.compiler.llvm.addressing import size_value
from samediff.compiler.llvm.builder import Builder, Module
from samediff.compiler.llvm.kernel import Kernel, emit_kernel
from samediff.compiler.llvm.library.records import get, get_pointer, new_record
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.steps import Region, Stage, symbols_of
from samediff.graph.dtypes import INT64
from samediff.graph.sizes import Atom, Dim, ceil_divide, nominal

# The least work that is worth waking a thread for.
TASK_WORK = 120_000


def start_tasks(task: Kernel, pool: Value, arguments: Sequence[Value], count: Value) -> None:
    builder = pool.builder
    frame = new_record(builder, [pool, *arguments])
    builder.call("samediff_parallel", None, pool, builder.symbol(task.name), frame, count)


def emit_task(module: Module, region: Region, threads: int) -> Kernel:
    """function(frame, task), where the frame holds the pool and then a Kernel's arguments."""
    builder = Builder(module, [POINTER, INT64])
    frame, task = builder.parameters
    alarms = [stage.alarm for stage in region.members if stage.alarm]
    buffers = list(dict.fromkeys([*region.writes, *region.reads, *alarms]))
    own = [
        s for part in (region, *region.splits.values()) for s in (part.first, part.last, part.task)
    ]
    own += [region.sweep.counter] if region.sweep else []
    symbols = [s for s in dict.fromkeys([region.tasks, *symbols_of(region)]) if s not in own]
    addresses = {buffer: get_pointer(frame, i) for i, buffer in enumerate(buffers, 1)}
    values: dict[Atom, Value] = {s: get(frame, i) for i, s in enumerate(symbols, 1 + len(buffers))}
    values[region.task] = task

    def size(size: Dim) -> Value:
        return size_value(builder, size, values.__getitem__)

    def arguments(kernel: Kernel) -> list[Value]:
        return [*(addresses[b] for b in kernel.buffers), *(values[s] for s in kernel.symbols)]

    def run(stage: Stage) -> None:
        part = region.splits.get(stage)
        if part is None:
            kernel = emit_kernel(module, stage, inline=False)
            builder.call(kernel.name, None, *arguments(kernel))
            return
        is_alone = (values[region.tasks] == 1) & (size(stage.work) >= 2 * TASK_WORK)
        count = min(threads, nominal(part.rows) // part.quantum)
        values[part.tasks] = is_alone.select(builder.integer(count), 1)
        inner = emit_task(module, part, threads)
        start_tasks(inner, get_pointer(frame, 0), arguments(inner), values[part.tasks])

    def run_tile() -> None:
        sweep = region.sweep
        once = [*sweep.entering, *sweep.leaving] if sweep else region.members
        for is_once, stages in groupby(region.members, once.__contains__):
            with ExitStack() as loop:
                if sweep and not is_once:
                    values[sweep.counter] = loop.enter_context(
                        builder.loop(size(sweep.start), size(sweep.stop))
                    )
                for stage in stages:
                    run(stage)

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
        run_tile()
        first.set(values[region.last])
    return Kernel(module.define(builder), buffers, symbols)
