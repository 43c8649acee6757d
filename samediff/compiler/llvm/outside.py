"""Calls of what computes an op on whole buffers: Python, or the run-time library."""

from collections.abc import Sequence

from samediff.compiler.calls import frame_symbols
from samediff.compiler.expressions import Buffer
from samediff.compiler.llvm.bounds import verify_list
from samediff.compiler.llvm.library.records import get, new_record
from samediff.compiler.llvm.places import Places, Status, Whole
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.steps import Assert, Call, RuntimeCall
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.sizes import Dim
from samediff.ops.primitives.indexing import Nonzero
from samediff.ops.primitives.lists import ListGet, ListOp, ListPut


def call_python(places: Places, call: Call, number: int) -> None:
    builder, symbols = places.builder, frame_symbols(call.op)

    def call_back(*buffers: Buffer | None) -> Value:
        frame = new_record(builder, [*map(places.get, symbols), *_addresses(places, buffers)])
        succeeded = builder.call(
            "samediff_compute", INT64, places.get(Whole.CONTEXT), number, frame
        )
        places.stop_if(succeeded == 0, Status.RAISED)
        return frame

    if isinstance(call, Assert):
        holds = builder.load(places.address(call.arguments[0]), BOOL)
        with builder.when(~holds, rare=True):
            call_back(None, *call.arguments, None)
        return
    if call.defines_sizes:  # A first call computes the results, and the second hands them over.
        for _, _, unknown in call.op.revealed_sizes():
            places.set(unknown, builder.integer(-1))
        frame = call_back(*call.arguments)
        for i, symbol in enumerate(symbols):
            places.set(symbol, get(frame, i))
        for buffer in call.writes:
            places.allocate(buffer)
    call_back(*call.arguments, *call.results)


def call_library(places: Places, call: RuntimeCall) -> None:
    builder, op = places.builder, call.op
    if builder.target.checked and isinstance(op, ListOp):
        verify_list(places, call)
    buffers: list[Buffer | None] = [*call.arguments, *call.results]
    sizes: list[Dim] = []
    if isinstance(op, Nonzero):
        sizes = [op.args[0].size, op.count]
    elif isinstance(op, ListGet):
        sizes = [call.results[0].nbytes]
    elif isinstance(op, ListPut) and len(op.args) == 2:
        buffers.insert(2, None)
        sizes = [0, 0]
    elif isinstance(op, ListPut):
        sizes = [call.arguments[2].nbytes, (*op.args[2].sizes, 1)[0]]
    arguments = [
        places.get(Whole.WORKSPACE),
        *_addresses(places, buffers),
        *map(places.size, sizes),
    ]
    succeeded = builder.call(f"samediff{op.op_name}", INT64, *arguments)
    places.stop_if(succeeded == 0, Status.OUT_OF_MEMORY)


def _addresses(places: Places, buffers: Sequence[Buffer | None]) -> list[Value]:
    return [places.address(b) if b else places.builder.constant(0, POINTER) for b in buffers]
