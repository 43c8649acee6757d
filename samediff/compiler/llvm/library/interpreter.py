"""What compiled code needs of Python and NumPy: reading and making arrays, and calling back."""

from enum import IntEnum

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.library.records import exported, get, get_pointer, give_if
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER, Value
from samediff.graph.dtypes import INT32, INT64

# The function that each compiled program exports.
ENTRY = "samediff_entry"

# In words, from the start of a Python object: its type, and what follows the common header.
_HEADER = object.__basicsize__ // 8
TUPLE_LENGTH = _HEADER
TUPLE_ITEMS = tuple.__basicsize__ // 8
_TYPE = _HEADER - 1


class ArrayField(IntEnum):
    """The start of NumPy's PyArrayObject_fields, which is part of its binary interface."""

    DATA = _HEADER
    NDIM = _HEADER + 1
    DIMENSIONS = _HEADER + 2
    DESCR = _HEADER + 5
    FLAGS = _HEADER + 6


class Context(IntEnum):
    """What a function is bound to. Its outputs' and inputs' dtypes and stored arrays follow."""

    ARRAY_TYPE = 0
    NEW_ARRAY = 1
    # Called with an op's number and the address of its sizes and buffers.
    COMPUTE = 2
    # Called with the feeds, to run them again without shortcuts.
    RETRY = 3
    POOL = 4
    # Null while a call is using it.
    WORKSPACE = 5


_C_CONTIGUOUS_AND_ALIGNED = 0x101


def define(module: Module) -> None:
    # The dimensions of a plain, aligned, C-ordered array of this dtype and rank; else null.
    with exported(module, "samediff_accept", POINTER, POINTER, POINTER, INT64) as b:
        context, array, dtype, rank = b.parameters
        give_if(get(array, _TYPE) != get(context, Context.ARRAY_TYPE), 0)
        flags, ndim = (b.load(array.offset(f), INT32) for f in (ArrayField.FLAGS, ArrayField.NDIM))
        is_plain = (flags & _C_CONTIGUOUS_AND_ALIGNED) == _C_CONTIGUOUS_AND_ALIGNED
        fits = (get_pointer(array, ArrayField.DESCR) == dtype) & (ndim.astype(INT64) == rank)
        b.give((is_plain & fits).astype(INT64))

    # Null, with an exception set, on failure. It may be called with or without the GIL.
    with exported(
        module, "samediff_new_array", POINTER, POINTER, INT64, POINTER, result=POINTER
    ) as b:
        context, dtype, rank, dimensions = b.parameters
        state, null = _take_gil(b), b.constant(0, POINTER)
        b.call("Py_IncRef", None, dtype)  # PyArray_NewFromDescr steals a reference.
        new, array_type = (get_pointer(context, f) for f in (Context.NEW_ARRAY, Context.ARRAY_TYPE))
        flags = b.constant(0, INT32)
        array = b.call(
            new, POINTER, array_type, dtype, rank.astype(INT32), dimensions, null, null, flags, null
        )
        _drop_gil(b, state)
        b.give(array)

    # Whether the op was computed. If not, an exception is set.
    with exported(module, "samediff_compute", POINTER, INT64, POINTER) as b:
        context, number, frame = b.parameters
        state, arguments = _take_gil(b), b.stack("[2 x ptr]")
        for i, value in enumerate((number, frame.astype(INT64))):
            b.store(arguments.offset(i), b.call("PyLong_FromLongLong", POINTER, value))
        callback = get_pointer(context, Context.COMPUTE)
        result = b.call(
            "PyObject_Vectorcall", POINTER, callback, arguments, 2, b.constant(0, POINTER)
        )
        for reference in (result, get_pointer(arguments, 0), get_pointer(arguments, 1)):
            b.call("Py_DecRef", None, reference)
        _drop_gil(b, state)
        b.give((result != 0).astype(INT64))

    # Whether to go on: Ctrl-C raises here.
    with exported(module, "samediff_poll") as b:
        state = _take_gil(b)
        status = b.call("PyErr_CheckSignals", INT32)
        _drop_gil(b, state)
        b.give((status == 0).astype(INT64))


def _take_gil(builder: Builder) -> Value:
    return builder.call("PyGILState_Ensure", INT32)


def _drop_gil(builder: Builder, state: Value) -> None:
    builder.call("PyGILState_Release", None, state)
