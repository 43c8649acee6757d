"""A program's steps as the body of one LLVM function."""

from collections.abc import Mapping, Sequence
from functools import singledispatchmethod

from samediff.compiler.expressions import Buffer
from samediff.compiler.llvm.bounds import verify_stacks
from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.factors import factorize
from samediff.compiler.llvm.kernel import emit_kernel
from samediff.compiler.llvm.library.records import get, put
from samediff.compiler.llvm.library.workspace import IMPOSSIBLE_BYTES, Workspace
from samediff.compiler.llvm.outside import call_library, call_python
from samediff.compiler.llvm.places import Places, Status, Whole
from samediff.compiler.llvm.task import TASK_WORK, emit_task, start_tasks
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.steps import (
    Call,
    Choose,
    Define,
    Factorization,
    Once,
    Region,
    Repeat,
    RuntimeCall,
    Segment,
    Stage,
    Step,
    Swap,
    nested_steps,
)
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, ceil_divide, product

# Loops look for Ctrl-C after this much work, which is some tens of milliseconds at most.
_WORK_BETWEEN_POLLS = 1 << 26
# Stages of less work than this are inlined, so that their buffers can become registers.
_INLINED_WORK = 200


class ProgramEmitter:
    def __init__(self, places: Places, op_numbers: Mapping[DifferentialFunction, int]) -> None:
        self._places, self._op_numbers = places, op_numbers
        self._builder, self._program = places.builder, places.layout.program
        self._work = self._builder.variable(0)

    def emit(self, steps: Sequence[Step]) -> None:
        updating = [*self._program.commit[:1], *self._program.write_back[:1]]
        may_have_rung = False
        for step in steps:
            # Stages cannot fail, whatever they are given, so a run of them shares one look.
            if may_have_rung and (not isinstance(step, Stage) or step in updating):
                self._stop_on_alarm()
                may_have_rung = False
            self._make_room(step)
            self._step(step)
            stages = step.members if isinstance(step, Region) else [step]
            may_have_rung |= any(isinstance(stage, Stage) and stage.alarm for stage in stages)
        if may_have_rung:
            self._stop_on_alarm()

    def _make_room(self, step: Step) -> None:
        # The memory of the whole commit is allocated at its start.
        for served in self._program.commit if step in self._program.commit[:1] else [step]:
            if isinstance(served, Region):
                self._places.set(served.tasks, self._task_count(served))
                if served.scratch:
                    self._places.reserve(Whole.SCRATCH, served.tasks.size * served.scratch_bytes)
        late = step.writes if isinstance(step, Call) and step.defines_sizes else ()
        for buffer in self._places.layout.memory.born.get(step, []):
            if buffer not in late:
                self._places.allocate(buffer)

    def _stop_on_alarm(self) -> None:
        alarm = self._builder.load(self._places.address(self._program.alarm), BOOL)
        self._places.stop_if(alarm, Status.ALARM)

    @singledispatchmethod
    def _step(self, step: Step) -> None:
        raise AssertionError(step)

    @_step.register
    def _(self, stage: Stage) -> None:
        assert stage.tiling is not None
        is_small = isinstance(stage.work, int) and stage.work <= _INLINED_WORK
        inline = is_small or not stage.tiling.has_loops
        kernel = emit_kernel(self._builder.module, stage, inline)
        self._builder.call(kernel.name, None, *self._arguments(kernel.buffers, kernel.symbols))

    def _arguments(self, buffers: Sequence[Buffer], symbols: Sequence[Atom]) -> list[Value]:
        return [*map(self._places.address, buffers), *map(self._places.get, symbols)]

    def _task_count(self, region: Region) -> Value:
        builder, count = self._builder, self._builder.integer(self._program.threads)
        for most in (
            self._places.saturated_size(region.pace) / TASK_WORK,
            self._places.size(ceil_divide(region.rows, region.quantum)),
        ):
            count = builder.intrinsic("smin", count, most)
        return builder.intrinsic("smax", count, 1)

    @_step.register
    def _(self, region: Region) -> None:
        task = emit_task(self._builder.module, region, self._program.threads)
        places, arguments = self._places, self._arguments(task.buffers, task.symbols)
        scratch = places.scratch(region) if region.scratch else []
        start_tasks(task, places.pool(), arguments, places.get(region.tasks), scratch)

    @_step.register
    def _(self, repeat: Repeat) -> None:
        builder, counter = self._builder, repeat.counter
        is_whole = not any(isinstance(step, Segment) for step in nested_steps(repeat.body))
        self._places.set(counter, builder.integer(0), local=is_whole)
        with builder.forever() as done:
            if repeat.limit is not None:
                builder.leave_if(self._places.size(counter.size - repeat.limit) >= 0, done)
            if repeat.going is not None:
                builder.leave_if(~builder.load(self._places.address(repeat.going), BOOL), done)
            if repeat.taken and repeat.stacks:
                self._grow(repeat)
            self.emit([*repeat.body, *repeat.write_back])
            self._poll(repeat)
            self._places.set(counter, self._places.size(counter.size + 1))
        if repeat.taken:
            self._places.set(repeat.taken, self._places.size(counter.size))

    def _count_work(self, steps: Sequence[Step]) -> None:
        self._work.set(self._work.get() + self._places.size(sum((step.work for step in steps), 16)))

    def _grow(self, repeat: Repeat) -> None:
        """Double the stacks whenever the number of steps reaches a power of two."""
        steps = repeat.counter.size
        taken = self._places.size(steps)
        with self._builder.when((taken & (taken - 1)) == 0, rare=True):
            for stack in repeat.stacks:
                row = product(stack.shape[1:]) * stack.dtype.itemsize
                self._places.reserve(stack, (2 * steps + 1) * row, steps * row)
        if self._builder.target.checked:
            verify_stacks(self._places, repeat)

    def _poll(self, repeat: Repeat) -> None:
        builder = self._builder
        self._count_work([*repeat.body, *repeat.write_back])
        with builder.when(self._work.get() > _WORK_BETWEEN_POLLS, rare=True):
            self._work.set(0)
            self._places.stop_if(builder.call("samediff_poll", INT64) == 0, Status.RAISED)

    @_step.register
    def _(self, choice: Choose) -> None:
        condition = self._builder.load(self._places.address(choice.condition), BOOL)
        for holds, side in zip((condition, ~condition), choice.sides):
            with self._builder.when(holds):
                self.emit(side)
                self._count_work(side)

    @_step.register
    def _(self, segment: Segment) -> None:
        builder, outer = Builder(self._builder.module, [POINTER], INT64), self._places
        inner = Places(builder, outer.layout, builder.parameters[0])
        with inner.attempt():
            ProgramEmitter(inner, self._op_numbers).emit(segment.steps)
        builder.give(inner.status.get())
        assert outer.frame is not None
        status = self._builder.call(builder.module.define(builder), INT64, outer.frame)
        outer.stop_if(status != Status.DONE, status)

    @_step.register
    def _(self, once: Once) -> None:
        workspace = self._places.get(Whole.WORKSPACE)
        with self._builder.when(get(workspace, Workspace.IS_PREPARED) == 0, rare=True):
            self.emit(once.steps)
            put(workspace, Workspace.IS_PREPARED, 1)

    @_step.register
    def _(self, swap: Swap) -> None:
        source, target = self._places.address(swap.source), self._places.address(swap.target)
        self._places.set(swap.source.memory, target)
        self._places.set(swap.target.memory, source)

    @_step.register
    def _(self, step: Define) -> None:
        value = self._builder.load(self._places.address(step.value))
        self._places.stop_if(value >= IMPOSSIBLE_BYTES, Status.OUT_OF_MEMORY)
        self._places.set(step.symbol, value)

    @_step.register
    def _(self, call: Call) -> None:
        if isinstance(call, Factorization):
            factorize(self._places, call)
        elif isinstance(call, RuntimeCall):
            call_library(self._places, call)
        else:
            call_python(self._places, call, self._op_numbers[call.op])
