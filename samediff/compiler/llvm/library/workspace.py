"""A workspace: the memory that one call at a time works in, kept from call to call."""

import sys
from enum import IntEnum

from samediff.compiler.llvm.library.records import exported, get, get_pointer, give_if, put
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER, Value
from samediff.graph.dtypes import INT32, INT64


class Workspace(IntEnum):
    """Its header. The slots follow."""

    SLOT_COUNT = 0
    # The memory of TensorArrays: the newest chunk, and what is left of it.
    CHUNK = 1
    FREE = 2
    END = 3
    VERSIONS = 4
    VERSION_COUNT = 5
    VERSION_CAPACITY = 6
    CHUNK_BYTES = 7
    # Whether the arena holds what is prepared from constants.
    IS_PREPARED = 8


class Slot(IntEnum):
    ADDRESS = 0
    CAPACITY = 1
    ALLOCATION = 2


# More than any machine has, and far from overflowing.
IMPOSSIBLE_BYTES = 1 << 60
_PAGE = 4096
_HUGE_PAGE = 2 << 20
_MADV_HUGEPAGE = 14


def slot_of(workspace: Value, number: Value | int) -> Value:
    return workspace.offset(number * len(Slot) + len(Workspace))


def define(module: Module) -> None:
    with exported(module, "samediff_new_workspace", INT64, result=POINTER) as b:
        (slots,) = b.parameters
        workspace = b.call("calloc", POINTER, slots * len(Slot) + len(Workspace), 8)
        with b.when(workspace != 0):
            put(workspace, Workspace.SLOT_COUNT, slots)
        b.give(workspace)

    with exported(module, "samediff_free_workspace", POINTER, result=None) as b:
        (workspace,) = b.parameters
        with b.loop(0, get(workspace, Workspace.SLOT_COUNT)) as i:
            slot = slot_of(workspace, i)
            b.call("free", None, get_pointer(slot, Slot.ALLOCATION))
        b.call("free", None, get_pointer(workspace, Workspace.CHUNK))
        b.call("free", None, workspace)

    # The address of `size` bytes in a slot, whose first `kept` bytes stay; null on failure.
    with exported(module, "samediff_reserve", POINTER, INT64, INT64, INT64, result=POINTER) as b:
        workspace, number, size, kept = b.parameters
        slot = slot_of(workspace, number)
        give_if(size < get(slot, Slot.CAPACITY), get_pointer(slot, Slot.ADDRESS))
        give_if(size >= IMPOSSIBLE_BYTES, 0)
        capacity = size + 1
        alignment = (capacity >= _HUGE_PAGE).select(b.integer(_HUGE_PAGE), 64)
        # Buffers that start at one place within a page would compete for the same cache sets.
        skew = (capacity >= _PAGE).select(number * 320 % _PAGE, 0)
        allocation = b.call("malloc", POINTER, capacity + alignment + skew)
        give_if(allocation == 0, 0)
        aligned = ((allocation.astype(INT64) + alignment - 1) & -alignment).astype(POINTER)
        if sys.platform == "linux":
            with b.when(alignment == _HUGE_PAGE):
                b.call(
                    "madvise",
                    INT32,
                    aligned,
                    capacity & -_HUGE_PAGE,
                    b.constant(_MADV_HUGEPAGE, INT32),
                )
        address = aligned.offset(skew, 1)
        b.call("memcpy", POINTER, address, get_pointer(slot, Slot.ADDRESS), kept)
        b.call("free", None, get_pointer(slot, Slot.ALLOCATION))
        for field, value in zip(Slot, (address, capacity, allocation)):
            put(slot, field, value)
        b.give(address)
