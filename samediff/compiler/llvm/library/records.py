"""Records of 64-bit fields, and exported functions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER, Value
from samediff.graph.dtypes import INT64, DataType


def get(record: Value, field: IntEnum | Value | int) -> Value:
    return record.builder.load(record.offset(field))


def get_pointer(record: Value, field: IntEnum | Value | int) -> Value:
    return record.builder.load(record.offset(field), POINTER)


def put(record: Value, field: IntEnum | Value | int, value: Value | int) -> None:
    record.builder.store(record.offset(field), value)


@contextmanager
def exported(
    module: Module, name: str, *parameters: DataType, result: DataType | None = INT64
) -> Iterator[Builder]:
    builder = Builder(module, parameters, result)
    yield builder
    module.define(builder, name)


def give_if(condition: Value, value: Value | int | None = None) -> None:
    with condition.builder.when(condition):
        condition.builder.give(value)


def new_record(builder: Builder, fields: Sequence[Value]) -> Value:
    """The values side by side in memory, until the function makes its next record."""
    record = builder.scratch(len(fields))
    for i, value in enumerate(fields):
        put(record, i, value)
    return record
