"""Ops without a lowering, computed by NumPy on the buffers of a running native call."""

from __future__ import annotations

import ctypes
from functools import cached_property

import numpy as np

from samediff.compiler.calls import frame_symbols, numbered_ops
from samediff.graph.dtypes import Array
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, substitute
from samediff.graph.variable import SDVariable
from samediff.passes.plan import Plan
from samediff.runtime.evaluation import evaluate, read_only

# All of the address space as one buffer, which makes an array at an address cheap to create.
_FIRST_ADDRESS = 8
_MEMORY = memoryview((ctypes.c_char * (1 << 60)).from_address(_FIRST_ADDRESS))
_READ_ONLY_MEMORY = _MEMORY.toreadonly()


class Callbacks:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._symbols: dict[DifferentialFunction, list[Atom]] = {}
        # By op and frame: results whose sizes the native code knows, but has no room for yet.
        self._waiting: dict[tuple[int, int], list[Array]] = {}

    @cached_property
    def _ops(self) -> list[DifferentialFunction]:
        return numbered_ops(self._plan)

    def __call__(self, number: int, address: int) -> None:
        op = self._ops[number]
        symbols = self._symbols.get(op)
        if symbols is None:
            symbols = self._symbols[op] = frame_symbols(op)
        words = len(symbols) + len(op.args) + len(op.outputs)
        frame = np.ndarray(words, np.int64, _MEMORY, address - _FIRST_ADDRESS)
        fields = frame.tolist()
        sizes, places = dict(zip(symbols, fields)), fields[len(symbols) :]
        reveals = -1 in sizes.values()
        results = None if reveals else self._waiting.pop((number, address), None)
        if results is None:
            arguments = [
                _at(place, x, sizes, _READ_ONLY_MEMORY) if place else None
                for place, x in zip(places, op.args)
            ]
            if not op.is_built_in:  # It might keep its arguments, whose memory will be used again.
                arguments = [x if x is None else read_only(x.copy()) for x in arguments]
            with np.errstate(all="ignore"):
                results = evaluate(op, arguments, sizes)  # type: ignore[arg-type]
        if reveals:
            frame[: len(symbols)] = list(sizes.values())
            self._waiting[number, address] = results
            return
        for place, y, result in zip(places[len(op.args) :], op.outputs, results):
            _at(place, y, sizes, _MEMORY)[...] = result


def _at(address: int, x: SDVariable, sizes: dict[Atom, int], memory: memoryview) -> Array:
    shape = [substitute(size, sizes) for size in x.sizes] if sizes else x.sizes
    return np.ndarray(shape, x.dtype, memory, address - _FIRST_ADDRESS)
