"""Where a running program keeps its sizes and the addresses of its buffers, and how it stops."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, IntEnum

from samediff.compiler.expressions import Buffer, Storage
from samediff.compiler.llvm.addressing import size_value
from samediff.compiler.llvm.builder import Builder, Variable
from samediff.compiler.llvm.library.interpreter import TUPLE_ITEMS, ArrayField, Context
from samediff.compiler.llvm.library.records import get, get_pointer, new_record, put
from samediff.compiler.llvm.library.workspace import IMPOSSIBLE_BYTES, Slot, slot_of
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.schedule.memory import ARENA_SLOT, SCRATCH_SLOT, MemoryPlan
from samediff.compiler.schedule.rows import LINE
from samediff.compiler.steps import Program, Region
from samediff.graph.dtypes import FLOAT64, INT64, DataType
from samediff.graph.sizes import Atom, Dim, terms_of


class Status(IntEnum):
    DONE = 0
    RAISED = 1
    OUT_OF_MEMORY = 2
    # A product that ignored exact zeros gave NaN.
    ALARM = 3


class Whole(Enum):
    """What belongs to one call as a whole."""

    CONTEXT = 0
    WORKSPACE = 1
    ARENA = 2
    RESULTS = 3
    SCRATCH = 4


_SLOTS = {Whole.ARENA: ARENA_SLOT, Whole.SCRATCH: SCRATCH_SLOT}

Key = Buffer | Atom | Whole


@dataclass
class Layout:
    """What all the functions of a program agree on."""

    program: Program
    memory: MemoryPlan
    # For a program in several functions: the place of each value in the frame that they share.
    frame: dict[Key, int] = field(default_factory=dict)
    # For such a program: the fields of the context in which the addresses of weights stay.
    in_context: dict[Buffer, int] = field(default_factory=dict)
    made_outputs: set[Buffer] = field(default_factory=set)


class Places:
    """Values are local variables, or if there is a `frame`, its fields."""

    def __init__(self, builder: Builder, layout: Layout, frame: Value | None) -> None:
        self.builder, self.layout, self.frame = builder, layout, frame
        self.status = builder.variable(Status.DONE)
        self._locals: dict[Key, Variable] = {}
        self._on_stack: dict[Buffer, Value] = {}
        self._exit = ""

    def set(self, key: Key, value: Value, local: bool = False) -> None:
        if key not in self._locals and (local or self.frame is None):
            self._locals[key] = Variable(self.builder, value.dtype)
        if key in self._locals:
            self._locals[key].set(value)
        else:
            self.builder.store(self._field(key), value)

    def get(self, key: Key) -> Value:
        dtype: DataType = INT64 if isinstance(key, Atom) else POINTER
        local = self._locals.get(key)
        return self.builder.load(self._field(key), dtype) if local is None else local.get()

    def _field(self, key: Key) -> Value:
        assert self.frame is not None, key
        return self.frame.offset(self.layout.frame.setdefault(key, len(self.layout.frame)))

    def size(self, size: Dim) -> Value:
        return size_value(self.builder, size, self.get)

    def saturated_size(self, size: Dim) -> Value:
        """`size`, or IMPOSSIBLE_BYTES if one of its terms might overflow."""
        exact = self.size(min(size, IMPOSSIBLE_BYTES) if isinstance(size, int) else size)
        for atoms, scale in terms_of(size).items():
            rough = self.builder.constant(abs(scale), FLOAT64)
            for atom in atoms:
                rough = rough * self.size(atom.size).astype(FLOAT64)
            exact = (rough < IMPOSSIBLE_BYTES).select(exact, IMPOSSIBLE_BYTES) if atoms else exact
        return exact

    def pool(self) -> Value:
        return get_pointer(self.get(Whole.CONTEXT), Context.POOL)

    # Memory.

    def address(self, buffer: Buffer) -> Value:
        buffer, memory = buffer.memory, self.layout.memory
        if buffer in self._on_stack:
            return self._on_stack[buffer]
        if buffer in self.layout.in_context:
            return get_pointer(self.get(Whole.CONTEXT), self.layout.in_context[buffer])
        is_fixed = buffer in memory.offsets and buffer not in memory.swapped
        return self._in_arena(buffer) if is_fixed else self.get(buffer)

    def _in_arena(self, buffer: Buffer) -> Value:
        return self.get(Whole.ARENA).offset(self.layout.memory.offsets[buffer], 1)

    def allocate(self, buffer: Buffer) -> None:
        memory = self.layout.memory
        if buffer in memory.on_stack:
            self._on_stack[buffer] = self.builder.stack(f"[{buffer.nbytes} x i8], align 16")
        elif buffer.storage is Storage.OUTPUT:
            self._make_output(buffer)
        elif buffer in memory.slots:
            self.reserve(buffer, 0 if buffer.storage is Storage.GROWING else buffer.nbytes)
        elif buffer in memory.swapped:
            self.set(buffer, self._in_arena(buffer))

    def reserve(self, key: Buffer | Whole, size: Dim, kept: Dim = 0) -> None:
        """Make room in a slot, and keep its first `kept` bytes."""
        slot = self.layout.memory.slots[key] if isinstance(key, Buffer) else _SLOTS[key]
        arguments = self.get(Whole.WORKSPACE), slot, self.saturated_size(size), self.size(kept)
        address = self.builder.call("samediff_reserve", POINTER, *arguments)
        self.stop_if(address == 0, Status.OUT_OF_MEMORY)
        self.set(key, address)

    def scratch(self, region: Region) -> list[Value]:
        """The first task's scratch memory, and the distance to the next one's.

        Tasks share out the whole slot, so that each finds its memory in cache in every region.
        """
        slot = slot_of(self.get(Whole.WORKSPACE), SCRATCH_SLOT)
        share = get(slot, Slot.CAPACITY) / self.get(region.tasks) & -LINE
        return [get_pointer(slot, Slot.ADDRESS), share]

    def _make_output(self, buffer: Buffer) -> None:
        if buffer in self.layout.made_outputs:
            return
        self.layout.made_outputs.add(buffer)
        context, program = self.get(Whole.CONTEXT), self.layout.program
        i = program.outputs.index(buffer)
        shape, dtype = program.output_shapes[i], get_pointer(context, len(Context) + i)
        self.stop_if(self.saturated_size(buffer.nbytes) >= IMPOSSIBLE_BYTES, Status.OUT_OF_MEMORY)
        dimensions = new_record(self.builder, [self.size(size) for size in shape])
        array = self.builder.call(
            "samediff_new_array", POINTER, context, dtype, len(shape), dimensions
        )
        self.stop_if(array == 0, Status.RAISED)
        put(self.get(Whole.RESULTS), TUPLE_ITEMS + i, array)
        self.set(buffer, get_pointer(array, ArrayField.DATA))

    # Failure.

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A failure within it sets `status` and goes on after it."""
        with self.builder.block() as self._exit:
            yield

    def stop_if(self, condition: Value, status: Status | Value) -> None:
        self.status.set(condition.select(self.builder.integer(status), Status.DONE))
        self.builder.leave_if(condition, self._exit, rare=True)
