"""Ops without a lowering, computed by NumPy on the buffers of a running native call."""

import ctypes
import struct
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from samediff.compiler.calls import frame_symbols, numbered_ops
from samediff.graph.dtypes import Array, DataType
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, substitute
from samediff.passes.plan import Plan
from samediff.runtime.evaluation import computed, evaluate, read_only

# All of the address space as one buffer, which makes an array at an address cheap to create.
_FIRST_ADDRESS = 8
_MEMORY = memoryview((ctypes.c_char * (1 << 60)).from_address(_FIRST_ADDRESS))
_READ_ONLY_MEMORY = _MEMORY.toreadonly()


class Callbacks:
    """What compiled code calls, with an op's number and the address of its frame."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._callbacks: dict[int, _Callback] = {}

    @cached_property
    def _ops(self) -> list[DifferentialFunction]:
        return numbered_ops(self._plan)

    def __call__(self, number: int, address: int) -> None:
        if number not in self._callbacks:
            self._callbacks[number] = _Callback(self._ops[number])
        self._callbacks[number].run(address - _FIRST_ADDRESS)


class _Callback:
    def __init__(self, op: DifferentialFunction) -> None:
        self._op, self._symbols = op, frame_symbols(op)
        self._frame = struct.Struct(f"{len(self._symbols) + len(op.args) + len(op.outputs)}q")
        self._arguments, self._results = (
            [(x.sizes, x.dtype) for x in xs] for xs in (op.args, op.outputs)
        )
        # Our own ops of declared sizes need none of the care, which costs more than a small one.
        self._is_plain = op.is_built_in and not self._symbols
        # Calls mostly find their buffers where the last ones did.
        self._plain_arrays = lru_cache(4)(lambda at: (self._read(at, {}), self._homes(at, {})))
        # By frame: results whose sizes the native code knows, but has no room for yet.
        self._waiting: dict[int, Sequence[Array]] = {}

    @np.errstate(all="ignore")
    def run(self, frame: int) -> None:
        fields = self._frame.unpack_from(_MEMORY, frame)
        if self._is_plain:
            arguments, homes = self._plain_arrays(fields)
            _hand_over(computed(self._op, arguments, {}), homes)
            return
        sizes, places = dict(zip(self._symbols, fields)), fields[len(self._symbols) :]
        reveals = -1 in sizes.values()
        results: Sequence[Array] | None = None if reveals else self._waiting.pop(frame, None)
        if results is None:
            arguments = self._read(places, sizes)
            if not self._op.is_built_in:  # It might keep them, and their memory will be used again.
                arguments = [read_only(x.copy()) for x in arguments]
            results = evaluate(self._op, arguments, sizes)
        if reveals:
            self._frame.pack_into(_MEMORY, frame, *sizes.values(), *places)
            self._waiting[frame] = results
        else:
            _hand_over(results, self._homes(places, sizes))

    def _read(self, places: Sequence[int], sizes: dict[Atom, int]) -> list[Array]:
        return _arrays_at(places, self._arguments, sizes, _READ_ONLY_MEMORY)

    def _homes(self, places: Sequence[int], sizes: dict[Atom, int]) -> list[Array]:
        return _arrays_at(places[len(self._arguments) :], self._results, sizes, _MEMORY)


def _hand_over(results: Sequence[Array], homes: Sequence[Array]) -> None:
    for home, result in zip(homes, results):
        home[...] = result


def _arrays_at(
    addresses: Sequence[int],
    types: Sequence[tuple[Any, DataType]],
    sizes: dict[Atom, int],
    memory: memoryview,
) -> list[Any]:
    """None for a null address, as a failed Check has for its value and its result."""
    if sizes:
        types = [([substitute(size, sizes) for size in shape], dtype) for shape, dtype in types]
    return [
        np.ndarray(shape, dtype, memory, address - _FIRST_ADDRESS) if address else None
        for address, (shape, dtype) in zip(addresses, types)
    ]
