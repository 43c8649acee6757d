"""A region as the function that each thread runs on its share of the rows."""

from collections.abc import Sequence

from samediff.compiler.expressions import Buffer
from samediff.compiler.llvm.addressing import size_value
from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.kernel import Kernel, emit_kernel
from samediff.compiler.llvm.library.records import get, get_pointer, new_record
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.steps import Region, Stage, symbols_of
from samediff.graph.dtypes import INT64
from samediff.graph.sizes import Atom, Dim, ceil_divide, nominal

# The least work that is worth waking a thread for.
TASK_WORK = 120_000


def start_tasks(
    task: Kernel,
    pool: Value,
    arguments: Sequence[Value],
    count: Value,
    scratch: Sequence[Value] = (),
) -> None:
    """`scratch` is the address of the first task's, and the distance to the next one's."""
    builder = pool.builder
    frame = new_record(builder, [pool, *arguments, *scratch])
    builder.call("samediff_parallel", None, pool, builder.symbol(task.name), frame, count)


def emit_task(module: Module, region: Region, threads: int) -> Kernel:
    """function(frame, task), where the frame holds what `start_tasks` was given."""
    alarms = [stage.alarm for stage in region.members if stage.alarm]
    touched = dict.fromkeys([*region.writes, *region.reads, *alarms])
    buffers = [b for b in touched if b not in region.scratch and b not in region.homes]
    own = [s for r in (region, *region.splits.values()) for s in (r.first, r.last, r.task)]
    own += [region.sweep.counter] if region.sweep else []
    symbols = [s for s in dict.fromkeys([region.tasks, *symbols_of(region)]) if s not in own]
    builder = Builder(module, [POINTER, INT64])
    _TaskEmitter(builder, region, threads, buffers, symbols).emit()
    return Kernel(module.define(builder), buffers, symbols)


class _TaskEmitter:
    def __init__(
        self,
        builder: Builder,
        region: Region,
        threads: int,
        buffers: Sequence[Buffer],
        symbols: Sequence[Atom],
    ) -> None:
        self._builder, self._region, self._threads = builder, region, threads
        frame, task = builder.parameters
        self._pool = get_pointer(frame, 0)
        self._addresses = {buffer: get_pointer(frame, i) for i, buffer in enumerate(buffers, 1)}
        self._values = {symbol: get(frame, i) for i, symbol in enumerate(symbols, 1 + len(buffers))}
        self._values[region.task] = task
        for buffer, home in region.homes.items():
            start = task * self._size(home.shape[1])
            self._addresses[buffer] = self._addresses[home].offset(start, 1)
        if region.scratch:
            at = 1 + len(buffers) + len(symbols)
            scratch = get_pointer(frame, at).offset(task * get(frame, at + 1), 1)
            for buffer, offset in region.scratch.items():
                self._addresses[buffer] = scratch.offset(self._size(offset), 1)

    def emit(self) -> None:
        builder, region, values = self._builder, self._region, self._values
        self._run(region.setup)
        task, quanta = values[region.task], self._size(ceil_divide(region.rows, region.quantum))
        start, end = (quanta * t / values[region.tasks] * region.quantum for t in (task, task + 1))
        end = builder.intrinsic("smin", end, self._size(region.rows))
        first = builder.variable(start)
        with builder.forever() as done:
            values[region.first] = row = first.get()
            builder.leave_if(row >= end, done)
            values[region.last] = builder.intrinsic("smin", row + self._size(region.tile), end)
            self._run_tile()
            first.set(values[region.last])

    def _run_tile(self) -> None:
        members, sweep = list(self._region.members), self._region.sweep
        if sweep is None:
            return self._run(members)
        self._run(sweep.entering)
        with self._builder.loop(self._size(sweep.start), self._size(sweep.stop)) as step:
            self._values[sweep.counter] = step
            self._run(members[len(sweep.entering) : len(members) - len(sweep.leaving)])
        self._run(sweep.leaving)

    def _run(self, stages: Sequence[Stage]) -> None:
        for stage in stages:
            if stage in self._region.splits:
                self._share_out(stage, self._region.splits[stage])
            else:
                kernel = emit_kernel(self._builder.module, stage, inline=False)
                self._builder.call(kernel.name, None, *self._arguments(kernel))

    def _share_out(self, stage: Stage, part: Region) -> None:
        """The other threads are free only if this is the region's one task."""
        is_alone = self._values[self._region.tasks] == 1
        is_heavy = self._size(stage.work) >= 2 * TASK_WORK
        most = self._builder.integer(min(self._threads, nominal(part.rows) // part.quantum))
        self._values[part.tasks] = count = (is_alone & is_heavy).select(most, 1)
        inner = emit_task(self._builder.module, part, self._threads)
        start_tasks(inner, self._pool, self._arguments(inner), count)

    def _size(self, size: Dim) -> Value:
        return size_value(self._builder, size, self._values.__getitem__)

    def _arguments(self, kernel: Kernel) -> list[Value]:
        addresses = [self._addresses[buffer] for buffer in kernel.buffers]
        return [*addresses, *(self._values[symbol] for symbol in kernel.symbols)]
