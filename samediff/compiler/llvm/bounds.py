"""Checked code, for testing the compiler: an access outside its buffer ends the process."""

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.library.records import get
from samediff.compiler.llvm.library.workspace import Slot, slot_of
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.places import Places, Whole
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.steps import Repeat, RuntimeCall
from samediff.graph.dtypes import BOOL, INT64, DataType
from samediff.graph.sizes import product
from samediff.ops.primitives.lists import ListGet


def verify_stacks(places: Places, repeat: Repeat) -> None:
    """Each growing stack must have room for the row of this step."""
    for stack in repeat.stacks:
        slot = slot_of(places.get(Whole.WORKSPACE), places.layout.memory.slots[stack])
        nbytes = (repeat.counter.size + 1) * product(stack.shape[1:]) * stack.dtype.itemsize
        _abort_if(places.size(nbytes) > get(slot, Slot.CAPACITY))


def verify_list(places: Places, call: RuntimeCall) -> None:
    """The list must exist, and a slot that is read must be as large as the result."""
    builder, flow = places.builder, places.address(call.arguments[0])
    at, size = builder.constant(0, POINTER), places.size(call.results[0].nbytes)
    if isinstance(call.op, ListGet):
        at = places.address(call.arguments[1])
    holds = builder.call("samediff_list_holds", INT64, places.get(Whole.WORKSPACE), flow, at, size)
    _abort_if(holds == 0)


def _abort_if(condition: Value) -> None:
    with condition.builder.when(condition, rare=True):
        condition.builder.call("abort", None)


class CheckedBuilder(Builder):
    """Knows which buffer each address was derived from, and verifies each lane that is accessed."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._bounds: dict[str, tuple[Value, Value]] = {}
        trap = Builder(module, [BOOL], INT64)
        _abort_if(trap.parameters[0])
        trap.give(0)
        self._trap_if = module.define(trap)

    def bound(self, base: Value, nbytes: Value) -> None:
        self._bounds[base.ref] = base, nbytes

    def pure(self, text: str, dtype: DataType, lanes: int, *operands: Value) -> Value:
        value = super().pure(text, dtype, lanes, *operands)
        if text.startswith("getelementptr") and operands[0].ref in self._bounds:
            self._bounds[value.ref] = self._bounds[operands[0].ref]
        return value

    def load(
        self,
        address: Value,
        dtype: DataType = INT64,
        lanes: int = 1,
        mask: Value | None = None,
        constant: bool = False,
    ) -> Value:
        address = self._verified(address, dtype, lanes, mask)
        return super().load(address, dtype, lanes, mask, constant)

    def store(self, address: Value, value: Value | int, mask: Value | None = None) -> None:
        value = self.integer(value)
        super().store(self._verified(address, value.dtype, value.lanes, mask), value, mask)

    def _verified(self, address: Value, dtype: DataType, lanes: int, mask: Value | None) -> Value:
        """The same address. The check is part of computing it, so it leaves loops with it."""
        if address.ref not in self._bounds:
            return address
        base, nbytes = self._bounds[address.ref]
        places = address.astype(INT64) - base.astype(INT64)
        if address.lanes == 1:
            places += self.vector([lane * dtype.itemsize for lane in range(lanes)], INT64)
        outside = (places < 0) | (places > nbytes - dtype.itemsize)
        outside = outside if mask is None else outside & mask
        verified = address.offset(self.pure_call(self._trap_if, INT64, 1, outside.any()))
        del self._bounds[verified.ref]
        return verified
