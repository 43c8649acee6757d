"""A program's steps as the body of one LLVM function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from functools import singledispatchmethod

from samediff.compiler.calls import frame_symbols
from samediff.compiler.expressions import Buffer, Storage
from samediff.compiler.llvm.addressing import size_value
from samediff.compiler.llvm.builder import Builder, Variable
from samediff.compiler.llvm.kernel import emit_kernel
from samediff.compiler.llvm.library.interpreter import TUPLE_ITEMS, ArrayField, Context
from samediff.compiler.llvm.library.records import get, get_pointer, put
from samediff.compiler.llvm.library.workspace import IMPOSSIBLE_BYTES
from samediff.compiler.llvm.task import emit_task
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.schedule.memory import MemoryPlan
from samediff.compiler.steps import (
    Assert,
    Call,
    Choose,
    Define,
    Program,
    Region,
    Repeat,
    RuntimeCall,
    Stage,
    Step,
    Swap,
)
from samediff.graph.dtypes import BOOL, FLOAT64, INT64
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, Dim, ceil_divide, product, terms_of
from samediff.ops.primitives.indexing import Nonzero
from samediff.ops.primitives.lists import ListGet, ListPut


class Status(IntEnum):
    DONE = 0
    RAISED = 1
    OUT_OF_MEMORY = 2
    # A product that ignored exact zeros gave NaN.
    ALARM = 3


# The least work that is worth waking a thread for.
_TASK_WORK = 120_000
# Loops look for Ctrl-C after this much work, which is some tens of milliseconds at most.
_WORK_BETWEEN_POLLS = 1 << 26
# Stages of less work than this are inlined, so that their buffers can become registers.
_INLINED_WORK = 200


class ProgramEmitter:
    def __init__(
        self,
        builder: Builder,
        program: Program,
        memory: MemoryPlan,
        op_numbers: Mapping[DifferentialFunction, int],
        context: Value,
    ) -> None:
        self._builder, self._program, self._memory = builder, program, memory
        self._op_numbers, self._context = op_numbers, context
        self._addresses: dict[Buffer, Value | Variable] = {program.alarm: builder.stack("i8")}
        self._symbols: dict[Atom, Variable] = {}
        self.status, self._work = builder.variable(Status.DONE), builder.variable(0)
        builder.store(self.address(program.alarm), builder.constant(False, BOOL))
        # Set by the entry function before steps are emitted.
        self.workspace: Value
        self.results: Value
        self._arena: Value
        self._exit = ""

    # Sizes and addresses.

    def define(self, symbol: Atom, value: Value) -> None:
        if symbol not in self._symbols:
            self._symbols[symbol] = Variable(self._builder, INT64)
        self._symbols[symbol].set(value)

    def size(self, size: Dim) -> Value:
        return size_value(self._builder, size, lambda symbol: self._symbols[symbol].get())

    def saturated_size(self, size: Dim) -> Value:
        """`size`, or IMPOSSIBLE_BYTES if one of its terms might overflow."""
        exact = self.size(min(size, IMPOSSIBLE_BYTES) if isinstance(size, int) else size)
        for atoms, scale in terms_of(size).items():
            rough = self._builder.constant(abs(scale), FLOAT64)
            for atom in atoms:
                rough = rough * self.size(atom.size).astype(FLOAT64)
            exact = (rough < IMPOSSIBLE_BYTES).select(exact, IMPOSSIBLE_BYTES) if atoms else exact
        return exact

    def locate(self, buffer: Buffer, address: Value) -> None:
        place = self._addresses.get(buffer)
        if not isinstance(place, Variable):
            place = self._addresses[buffer] = Variable(self._builder, POINTER)
        place.set(address)

    def address(self, buffer: Buffer) -> Value:
        place = self._addresses[buffer.memory]
        return place.get() if isinstance(place, Variable) else place

    def _allocate(self, buffer: Buffer) -> None:
        if buffer in self._memory.on_stack:
            self._addresses[buffer] = self._builder.stack(f"[{buffer.nbytes} x i8], align 16")
        elif buffer in self._memory.offsets:
            self.locate(buffer, self._arena.offset(self._memory.offsets[buffer], 1))
        elif buffer.storage is Storage.OUTPUT:
            self.allocate_output(buffer)
        else:
            self._reserve(buffer, 0 if buffer.storage is Storage.GROWING else buffer.nbytes)

    def reserve_arena(self) -> None:
        size = min(self._memory.arena_bytes, IMPOSSIBLE_BYTES)
        self._arena = self._builder.call("samediff_reserve", POINTER, self.workspace, 0, size, 0)
        self.stop_if(self._arena == 0, Status.OUT_OF_MEMORY)

    def _reserve(self, buffer: Buffer, size: Dim, kept: Dim = 0) -> None:
        slot, sizes = self._memory.slots[buffer], (self.saturated_size(size), self.size(kept))
        address = self._builder.call("samediff_reserve", POINTER, self.workspace, slot, *sizes)
        self.stop_if(address == 0, Status.OUT_OF_MEMORY)
        self.locate(buffer, address)

    def allocate_output(self, buffer: Buffer) -> None:
        """Make its array, unless that has been done."""
        if buffer in self._addresses:
            return
        builder, i = self._builder, self._program.outputs.index(buffer)
        shape = self._program.output_shapes[i]
        self.stop_if(self.saturated_size(buffer.nbytes) >= IMPOSSIBLE_BYTES, Status.OUT_OF_MEMORY)
        dimensions = self._record([self.size(size) for size in shape])
        dtype = get_pointer(self._context, len(Context) + i)
        array = builder.call(
            "samediff_new_array", POINTER, self._context, dtype, len(shape), dimensions
        )
        self.stop_if(array == 0, Status.RAISED)
        put(self.results, TUPLE_ITEMS + i, array)
        self.locate(buffer, get_pointer(array, ArrayField.DATA))

    def _record(self, fields: Sequence[Value]) -> Value:
        record = self._builder.scratch(len(fields))
        for i, field in enumerate(fields):
            put(record, i, field)
        return record

    # Failure.

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A failure within it sets `status` and goes on after it."""
        with self._builder.block() as self._exit:
            yield

    def stop_if(self, condition: Value, status: Status) -> None:
        self.status.set(condition.select(self._builder.integer(status), Status.DONE))
        self._builder.leave_if(condition, self._exit, rare=True)

    # Steps.

    def emit(self, steps: Sequence[Step]) -> None:
        commit = self._program.commit
        for step in steps:
            born = self._memory.born.get(step, [])
            late = step.writes if isinstance(step, Call) and step.defines_sizes else ()
            # The memory of the whole commit is allocated at its start.
            for served in commit if step in commit[:1] else [step]:
                if isinstance(served, Region):
                    self.define(served.tasks, self._task_count(served))
            for buffer in born:
                if buffer not in late:
                    self._allocate(buffer)
            self._step(step)
            stages = step.members if isinstance(step, Region) else [step]
            if any(isinstance(stage, Stage) and stage.alarm for stage in stages):
                self.stop_if(
                    self._builder.load(self.address(self._program.alarm), BOOL), Status.ALARM
                )

    @singledispatchmethod
    def _step(self, step: Step) -> None:
        raise AssertionError(step)

    @_step.register
    def _(self, stage: Stage) -> None:
        inline = isinstance(stage.work, int) and stage.work <= _INLINED_WORK
        kernel = emit_kernel(self._builder.module, stage, inline)
        self._builder.call(kernel.name, None, *self._arguments(kernel.buffers, kernel.symbols))

    def _arguments(self, buffers: Sequence[Buffer], symbols: Sequence[Atom]) -> list[Value]:
        return [*map(self.address, buffers), *(self._symbols[symbol].get() for symbol in symbols)]

    def _task_count(self, region: Region) -> Value:
        builder, count = self._builder, self._builder.integer(self._program.threads)
        for most in (
            self.saturated_size(region.pace) / _TASK_WORK,
            self.size(ceil_divide(region.rows, region.quantum)),
        ):
            count = builder.intrinsic("smin", count, most)
        return builder.intrinsic("smax", count, 1)

    @_step.register
    def _(self, region: Region) -> None:
        builder, task = self._builder, emit_task(self._builder.module, region)
        frame = self._record(self._arguments(task.buffers, task.symbols))
        pool, tasks = get_pointer(self._context, Context.POOL), self.size(region.tasks.size)
        builder.call("samediff_parallel", None, pool, builder.symbol(task.name), frame, tasks)

    @_step.register
    def _(self, repeat: Repeat) -> None:
        builder, counter = self._builder, repeat.counter
        self.define(counter, builder.integer(0))
        with builder.forever() as done:
            if repeat.limit is not None:
                builder.leave_if(self.size(counter.size - repeat.limit) >= 0, done)
            if repeat.going is not None:
                builder.leave_if(~builder.load(self.address(repeat.going), BOOL), done)
            if repeat.taken and repeat.stacks:
                self._grow(repeat)
            self.emit([*repeat.body, *repeat.write_back])
            self._poll(repeat)
            self.define(counter, self.size(counter.size + 1))
        if repeat.taken:
            self.define(repeat.taken, self.size(counter.size))

    def _count_work(self, steps: Sequence[Step]) -> None:
        self._work.set(self._work.get() + self.size(sum((step.work for step in steps), 16)))

    def _grow(self, repeat: Repeat) -> None:
        """Double the stacks whenever the number of steps reaches a power of two."""
        steps = repeat.counter.size
        with self._builder.when((self.size(steps) & self.size(steps - 1)) == 0, rare=True):
            for stack in repeat.stacks:
                row = product(stack.shape[1:]) * stack.dtype.itemsize
                self._reserve(stack, (2 * steps + 1) * row, steps * row)

    def _poll(self, repeat: Repeat) -> None:
        builder = self._builder
        self._count_work([*repeat.body, *repeat.write_back])
        with builder.when(self._work.get() > _WORK_BETWEEN_POLLS, rare=True):
            self._work.set(0)
            self.stop_if(builder.call("samediff_poll", INT64) == 0, Status.RAISED)

    @_step.register
    def _(self, choice: Choose) -> None:
        condition = self._builder.load(self.address(choice.condition), BOOL)
        for holds, side in zip((condition, ~condition), choice.sides):
            with self._builder.when(holds):
                self.emit(side)
                self._count_work(side)

    @_step.register
    def _(self, swap: Swap) -> None:
        source, target = self.address(swap.source), self.address(swap.target)
        self.locate(swap.source.memory, target)
        self.locate(swap.target.memory, source)

    @_step.register
    def _(self, step: Define) -> None:
        value = self._builder.load(self.address(step.value))
        self.stop_if(value >= IMPOSSIBLE_BYTES, Status.OUT_OF_MEMORY)
        self.define(step.symbol, value)

    @_step.register
    def _(self, call: Call) -> None:
        """An op that reveals sizes is called twice: to compute, then to hand over its results."""
        if not call.defines_sizes:
            self._call_back(call, call.arguments, call.results)
            return
        for _, _, symbol in call.op.revealed_sizes():
            self.define(symbol, self._builder.integer(-1))
        frame = self._call_back(call, call.arguments, [])
        for i, size in enumerate(frame_symbols(call.op)):
            self.define(size, get(frame, i))
        for buffer in call.writes:
            self._allocate(buffer)
        self._call_back(call, call.arguments, call.results)

    def _call_back(
        self, call: Call, arguments: Sequence[Buffer | None], results: Sequence[Buffer]
    ) -> Value:
        sizes = [self._symbols[symbol].get() for symbol in frame_symbols(call.op)]
        nowhere = self._builder.constant(0, POINTER)
        frame = self._record(
            [*sizes, *(self.address(b) if b else nowhere for b in (*arguments, *results))]
        )
        number = self._op_numbers[call.op]
        self.stop_if(
            self._builder.call("samediff_compute", INT64, self._context, number, frame) == 0,
            Status.RAISED,
        )
        return frame

    @_step.register
    def _(self, check: Assert) -> None:
        with self._builder.when(
            ~self._builder.load(self.address(check.arguments[0]), BOOL), rare=True
        ):
            self._call_back(check, [None, *check.arguments], [])

    @_step.register
    def _(self, call: RuntimeCall) -> None:
        builder, op = self._builder, call.op
        arguments = [self.address(buffer) for buffer in (*call.arguments, *call.results)]
        if isinstance(op, Nonzero):
            arguments += [self.size(op.args[0].size), self.size(op.count)]
        elif isinstance(op, ListGet):
            arguments.append(self.size(call.results[0].nbytes))
        elif isinstance(op, ListPut) and len(op.args) == 2:
            arguments[2:] = [
                builder.constant(0, POINTER),
                arguments[2],
                *map(builder.integer, (0, 0)),
            ]
        elif isinstance(op, ListPut):
            arguments += [self.size(call.arguments[2].nbytes), self.size((*op.args[2].sizes, 1)[0])]
        succeeded = builder.call(f"samediff{op.op_name}", INT64, self.workspace, *arguments)
        self.stop_if(succeeded == 0, Status.OUT_OF_MEMORY)
