"""The tables of a FlatGraph, read into plain records."""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from samediff.errors import FileFormatError, UnsupportedError
from samediff.extras import import_extra
from samediff.formats.dataflow.nodes import Opaque
from samediff.graph.dtypes import Array, DataType, as_dtype

_DTYPES = {
    1: "bool", 3: "float16", 5: "float32", 6: "float64", 7: "int8", 8: "int16", 9: "int32",
    10: "int64", 11: "uint8", 12: "uint16", 13: "uint32", 14: "uint64", 17: "bfloat16",
}  # fmt: skip
_TEXT_TYPES = (50, 51, 52)
_EMPTY_FLAG, _COLUMN_MAJOR, _BIG_ENDIAN = 8, ord("f"), 1

# The id of an op and the number of one of its results, or a leaf's own id and 0.
Key = tuple[int, int]


class Role(IntEnum):
    VARIABLE = 0
    CONSTANT = 1
    ARRAY = 2
    PLACEHOLDER = 3


class FlatVariable(NamedTuple):
    key: Key
    name: str
    dtype: DataType | None
    shape: list[int] | None
    value: Array | Opaque | None
    role: Role
    after: list[str]


class FlatNode(NamedTuple):
    id: int
    name: str
    family: int
    number: int
    op_name: str
    properties: dict[str, list[Any]]
    inputs: list[Key]
    floats: list[float]
    ints: list[int]
    bools: list[bool]
    dimensions: list[int]
    scalar: Array | Opaque | None
    after_ops: list[str]
    after_variables: list[str]


class FlatGraph(NamedTuple):
    variables: list[FlatVariable]
    nodes: list[FlatNode]
    losses: list[str]
    training_config: str
    # For each parameter, the updater's arrays by key.
    updater_state: dict[str, dict[str, Array | Opaque]]


def dtype_of(code: int) -> DataType | None:
    return as_dtype(_DTYPES[code]) if code in _DTYPES else None


def read_graph(data: bytes) -> FlatGraph:
    if data.startswith((b"SDNB", b"PK\x03\x04")):
        raise FileFormatError(
            "this is a zip archive or an .sdnb file, not a bare FlatBuffer",
            "Save the model with asFlatFile, or open one of our own files with SameDiff.load.",
        )
    try:
        root = _Table(data, struct.unpack_from("<I", data)[0])
        graph = FlatGraph(
            list(map(_variable, root.tables(1))),
            list(map(_node, root.tables(2))),
            root.texts(6),
            root.text(7),
            {
                state.text(0): dict(zip(state.texts(1), map(_array, state.tables(2)), strict=True))
                for state in root.tables(8)
            },
        )
    except UnsupportedError:
        raise
    except (struct.error, IndexError, OverflowError, TypeError, ValueError) as error:
        raise FileFormatError(f"this is no SameDiff FlatBuffer, or not all: {error}") from None
    if not graph.variables:
        raise FileFormatError("this is no SameDiff FlatBuffer: it holds no variables")
    return graph


class _Table:
    """A table whose fields are read by slot. An absent one is 0 or empty."""

    def __init__(self, data: bytes, position: int) -> None:
        self._table = import_extra("flatbuffers.table", "flatbuffers").Table(data, position)
        self._data = data

    def has(self, slot: int) -> bool:
        return bool(self._offset(slot))

    def number(self, slot: int, dtype: str) -> int:
        start = self._table.Pos + self._offset(slot)
        return int(np.frombuffer(self._data, dtype, 1, start)[0]) if self.has(slot) else 0

    def vector(self, slot: int, dtype: str) -> Array:
        if not self.has(slot):
            return np.empty(0, dtype)
        offset = self._offset(slot)
        count, start = self._table.VectorLen(offset), self._table.Vector(offset)
        return np.frombuffer(self._data, dtype, count, start)

    def numbers(self, slot: int, dtype: str) -> list[Any]:
        return list(self.vector(slot, dtype).tolist())

    def text(self, slot: int) -> str:
        return self.vector(slot, "u1").tobytes().decode()

    def texts(self, slot: int) -> list[str]:
        counts = [(at + 4, struct.unpack_from("<I", self._data, at)[0]) for at in self._items(slot)]
        return [np.frombuffer(self._data, "u1", n, at).tobytes().decode() for at, n in counts]

    def table(self, slot: int) -> _Table:
        if not self.has(slot):
            raise ValueError(f"a table lacks its field {slot}")
        return _Table(self._data, self._table.Indirect(self._table.Pos + self._offset(slot)))

    def tables(self, slot: int) -> list[_Table]:
        return [_Table(self._data, position) for position in self._items(slot)]

    def _items(self, slot: int) -> list[int]:
        first = self._table.Vector(self._offset(slot)) if self.has(slot) else 0
        return [first + 4 * i + distance for i, distance in enumerate(self.numbers(slot, "<u4"))]

    def _offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))


def _key(pair: _Table) -> Key:
    return pair.number(0, "<i4"), pair.number(1, "<i4")


def _variable(table: _Table) -> FlatVariable:
    return FlatVariable(
        key=_key(table.table(0)),
        name=table.text(1),
        dtype=dtype_of(table.number(2, "i1")),
        shape=table.numbers(3, "<i8") if table.has(3) else None,
        value=_array(table.table(4)) if table.has(4) else None,
        role=Role(table.number(6, "i1")),
        after=table.texts(7),
    )


def _node(table: _Table) -> FlatNode:
    return FlatNode(
        id=table.number(0, "<i4"),
        name=table.text(1),
        family=table.number(2, "i1"),
        number=table.number(3, "<i8"),
        op_name=table.text(16),
        properties={p.text(0): p.numbers(5, "?") or p.texts(6) for p in table.tables(4)},
        inputs=list(map(_key, table.tables(6))),
        floats=table.numbers(8, "<f8"),
        ints=table.numbers(9, "<i8"),
        bools=table.numbers(10, "?"),
        dimensions=table.numbers(11, "<i4"),
        scalar=_array(table.table(18)) if table.has(18) else None,
        after_ops=table.texts(19),
        after_variables=table.texts(20),
    )


def _array(table: _Table) -> Array | Opaque:
    code, descriptor = table.number(2, "i1"), table.numbers(0, "<i8")
    if code in _TEXT_TYPES:
        return Opaque()
    dtype, rank = dtype_of(code), descriptor[0]
    if dtype is None:
        raise UnsupportedError(f"arrays of SameDiff's data type {code} are not supported")
    shape, flags, order = descriptor[1 : rank + 1], descriptor[2 * rank + 1], descriptor[-1]
    if flags & _EMPTY_FLAG:
        return np.zeros(0, dtype).reshape(shape if 0 in shape else 0)
    byte_order = ">" if table.number(3, "i1") == _BIG_ENDIAN else "<"
    words = table.vector(1, "u1").view(f"{byte_order}u{dtype.itemsize}")
    values = words.astype(dtype if dtype.kind == "b" else f"u{dtype.itemsize}").view(dtype)
    return values.reshape(shape, order="F" if order == _COLUMN_MAJOR else "C")
