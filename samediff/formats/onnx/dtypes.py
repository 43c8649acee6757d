"""ONNX's numbers for dtypes."""

from samediff.errors import UnsupportedError
from samediff.graph.dtypes import DataType, as_dtype

_DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64",
    15: "complex128", 16: "bfloat16",
}  # fmt: skip
CODES = {as_dtype(dtype): code for code, dtype in _DTYPES.items()}


def dtype_of(code: int) -> DataType:
    if code not in _DTYPES:
        from onnx import TensorProto

        names = {number: name for name, number in TensorProto.DataType.items()}
        raise UnsupportedError(f"the ONNX dtype {names.get(code, code)} is not supported")
    return as_dtype(_DTYPES[code])
