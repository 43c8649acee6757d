"""The lists behind TensorArray, kept as `samediff.ops.primitives.lists.ListStore` describes.

All functions take the workspace and the addresses of their operands, and tell whether there was
enough memory. A slot holds the address of a record: a header, then the value's bytes.
"""

from enum import IntEnum

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.library.records import exported, get, get_pointer, give_if, put
from samediff.compiler.llvm.library.workspace import Workspace
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER, Value
from samediff.graph.dtypes import INT32, INT64
from samediff.ops.primitives.lists import FIRST_VERSION_BITS


class Version(IntEnum):
    SIZE = 0
    TABLE = 1
    # The version that this one differs from in one slot; -1 for the one that the table shows.
    NEXT = 2
    INDEX = 3
    RECORD = 4


class Table(IntEnum):
    SLOTS = 0
    CAPACITY = 1


class Record(IntEnum):
    ROWS = 0
    BYTES = 1


_CHUNK_BYTES = 1 << 16
_MOST_SLOTS = 1 << 40
_MOST_VERSIONS = 0x7F000000 - FIRST_VERSION_BITS


def define(module: Module) -> None:
    _define_memory(module)
    _define_showing(module)

    with exported(module, "samediff_list_size", POINTER, POINTER, POINTER) as b:
        workspace, flow, result = b.parameters
        b.store(result, 0)
        with b.when(_number(flow) >= 0):
            b.store(result, get(_version(workspace, _number(flow)), Version.SIZE))
        b.give(1)

    with exported(module, "samediff_list_rows", POINTER, POINTER, POINTER, POINTER) as b:
        workspace, flow, index, result = b.parameters
        record = b.call("samediff_list_record", POINTER, workspace, flow, index)
        b.store(result, -1)
        with b.when(record != 0):
            b.store(result, get(record, Record.ROWS))
        b.give(1)

    with exported(module, "samediff_list_get", POINTER, POINTER, POINTER, POINTER, INT64) as b:
        workspace, flow, index, result, size = b.parameters
        record = b.call("samediff_list_record", POINTER, workspace, flow, index)
        with b.when(record == 0):
            b.call("memset", POINTER, result, b.constant(0, INT32), size)
            b.give(1)
        b.call("memcpy", POINTER, result, record.offset(len(Record)), size)
        b.give(1)

    # For checked code: whether the list exists and, unless `at` is null, has `size` bytes there.
    with exported(module, "samediff_list_holds", POINTER, POINTER, POINTER, INT64) as b:
        workspace, flow, at, size = b.parameters
        give_if(_number(flow) == -FIRST_VERSION_BITS, 1)
        give_if((_number(flow) < 0) | (_number(flow) >= get(workspace, Workspace.VERSION_COUNT)), 0)
        give_if(at == 0, 1)
        record = b.call("samediff_list_record", POINTER, workspace, flow, at)
        give_if(record == 0, 1)
        b.give((get(record, Record.BYTES) == size).astype(INT64))

    # A null `value` empties the slot.
    with exported(module, "samediff_list_put", *[POINTER] * 5, INT64, INT64) as b:
        workspace, flow, at, value, result, size, rows = b.parameters
        index, count = b.load(at), get(workspace, Workspace.VERSION_COUNT)
        give_if((index >= _MOST_SLOTS) | (count >= _MOST_VERSIONS), 0)
        kept = b.variable(b.constant(0, POINTER))
        with b.when(value != 0):
            kept.set(fresh := _allocated(workspace, size + 8 * len(Record)))
            put(fresh, Record.ROWS, rows)
            put(fresh, Record.BYTES, size)
            b.call("memcpy", POINTER, fresh.offset(len(Record)), value, size)
        _make_room(
            workspace,
            workspace.offset(Workspace.VERSIONS),
            workspace.offset(Workspace.VERSION_CAPACITY),
            count + 1,
            len(Version),
        )
        new, old = _version(workspace, count), _number(flow)
        put(workspace, Workspace.VERSION_COUNT, count + 1)
        put(new, Version.NEXT, -1)
        with b.when(old < 0):
            put(new, Version.TABLE, table := _allocated(workspace, b.integer(8 * len(Table))))
            for field in (
                new.offset(Version.SIZE),
                table.offset(Table.SLOTS),
                table.offset(Table.CAPACITY),
            ):
                b.store(field, 0)
        with b.when(old >= 0):
            b.call("samediff_list_show", None, workspace, old)
            for inherited in (Version.SIZE, Version.TABLE):
                put(new, inherited, get(_version(workspace, old), inherited))
        put(new, Version.SIZE, b.intrinsic("smax", get(new, Version.SIZE), index + 1))
        table = get_pointer(new, Version.TABLE)
        place = b.intrinsic("smax", index, 0)
        _make_room(workspace, table.offset(Table.SLOTS), table.offset(Table.CAPACITY), place + 1, 1)
        with b.when(old >= 0):
            _hand_over(_version(workspace, old), count, place)
        put(get_pointer(table, Table.SLOTS), place, kept.get())
        b.store(result, (count + FIRST_VERSION_BITS).astype(INT32))
        b.give(1)


def _define_memory(module: Module) -> None:
    with exported(module, "samediff_list_allocate", POINTER, INT64, result=POINTER) as b:
        workspace, size = b.parameters
        size = (size + 7) & -8
        with b.when(get(workspace, Workspace.FREE) + size >= get(workspace, Workspace.END)):
            # Each chunk is as large as all before it, so that the last one can serve the next call.
            length = size + _CHUNK_BYTES + get(workspace, Workspace.CHUNK_BYTES)
            chunk = b.call("malloc", POINTER, length)
            give_if(chunk == 0, 0)
            put(chunk, 0, get(workspace, Workspace.CHUNK))
            put(workspace, Workspace.CHUNK, chunk)
            put(workspace, Workspace.CHUNK_BYTES, get(workspace, Workspace.CHUNK_BYTES) + length)
            put(workspace, Workspace.FREE, chunk.offset(1))
            put(workspace, Workspace.END, chunk.offset(length, 1))
        address = get_pointer(workspace, Workspace.FREE)
        put(workspace, Workspace.FREE, address.offset(size, 1))
        b.give(address)

    # Forget all lists. The newest chunk stays with the workspace.
    with exported(module, "samediff_list_clear", POINTER, result=None) as b:
        (workspace,) = b.parameters
        newest = get_pointer(workspace, Workspace.CHUNK)
        give_if(newest == 0)
        with b.forever() as done:
            chunk = get_pointer(newest, 0)
            b.leave_if(chunk == 0, done)
            put(newest, 0, get(chunk, 0))
            b.call("free", None, chunk)
        put(workspace, Workspace.FREE, newest.offset(1))
        for field in (Workspace.VERSIONS, Workspace.VERSION_COUNT, Workspace.VERSION_CAPACITY):
            put(workspace, field, 0)


def _define_showing(module: Module) -> None:
    # Make the table show this version: turn its chain around, then walk back along it.
    with exported(module, "samediff_list_show", POINTER, INT64, result=None) as b:
        workspace, wanted = b.parameters
        here, behind = b.variable(wanted), b.variable(-1)
        with b.forever() as found:
            version = _version(workspace, here.get())
            ahead = get(version, Version.NEXT)
            b.leave_if(ahead < 0, found)
            put(version, Version.NEXT, behind.get())
            behind.set(here.get())
            here.set(ahead)
        with b.forever() as done:
            number = behind.get()
            b.leave_if(number < 0, done)
            heir = _version(workspace, number)
            index = get(heir, Version.INDEX)
            _hand_over(_version(workspace, here.get()), number, index)
            put(_slots(heir), index, get(heir, Version.RECORD))
            here.set(number)
            behind.set(get(heir, Version.NEXT))
        put(_version(workspace, wanted), Version.NEXT, -1)

    with exported(module, "samediff_list_record", POINTER, POINTER, POINTER, result=POINTER) as b:
        workspace, flow, at = b.parameters
        number, index = _number(flow), b.load(at)
        give_if(number < 0, 0)
        b.call("samediff_list_show", None, workspace, number)
        version = _version(workspace, number)
        give_if(
            (index < 0) | (index >= get(get_pointer(version, Version.TABLE), Table.CAPACITY)), 0
        )
        b.give(get_pointer(_slots(version), index))


def _number(flow: Value) -> Value:
    """Negative for the empty list."""
    return flow.builder.load(flow, INT32).astype(INT64) - FIRST_VERSION_BITS


def _version(workspace: Value, number: Value) -> Value:
    return get_pointer(workspace, Workspace.VERSIONS).offset(number * len(Version))


def _slots(version: Value) -> Value:
    return get_pointer(get_pointer(version, Version.TABLE), Table.SLOTS)


def _hand_over(owner: Value, heir: Value, index: Value) -> None:
    """The version that the table shows becomes a difference from `heir`, in slot `index`."""
    put(owner, Version.NEXT, heir)
    put(owner, Version.INDEX, index)
    put(owner, Version.RECORD, get(_slots(owner), index))


def _allocated(workspace: Value, size: Value) -> Value:
    address = workspace.builder.call("samediff_list_allocate", POINTER, workspace, size)
    give_if(address == 0, 0)
    return address


def _make_room(workspace: Value, items: Value, capacity: Value, count: Value, words: int) -> None:
    """Grow an array, given the addresses of its pointer and its capacity. New items are zeros."""
    builder: Builder = workspace.builder
    old = builder.load(capacity)
    with builder.when(count > old):
        new = count + old
        grown = _allocated(workspace, new * (8 * words))
        builder.call("memcpy", POINTER, grown, builder.load(items, POINTER), old * (8 * words))
        builder.call(
            "memset",
            POINTER,
            grown.offset(old * words),
            builder.constant(0, INT32),
            count * (8 * words),
        )
        builder.store(items, grown)
        builder.store(capacity, new)
