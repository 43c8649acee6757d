"""One ONNX graph under construction: its nodes, and the names of variables and sizes in it."""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import helper

from samediff.formats.onnx.dtypes import CODES
from samediff.graph.dtypes import INT64, Array, DataType
from samediff.graph.names import Names
from samediff.graph.sizes import Dim, Positive, Size
from samediff.graph.types import axis_name
from samediff.graph.variable import SDVariable


def described(name: str, dtype: DataType, shape: Iterable[Dim | None]) -> onnx.ValueInfoProto:
    axes = [axis_name(n) if isinstance(n, Size) else n for n in shape]
    return helper.make_tensor_value_info(name, CODES[dtype], axes)


def described_variable(name: str, x: SDVariable) -> onnx.ValueInfoProto:
    if x.type.element is None:
        return described(name, x.dtype, x.sizes)
    return helper.make_tensor_sequence_value_info(name, CODES[x.type.element.dtype], [None] * 3)


class Emitter:
    """A body gets an emitter of its own, which sees what the outer ones have computed."""

    def __init__(self, names: Names, outer: Emitter | None = None) -> None:
        self.names = names
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = outer.initializers if outer else []
        # The tensor of each variable, and of each size as an int64 vector of one element.
        self.tensors: MutableMapping[Any, str] = ChainMap({}, outer.tensors) if outer else {}
        self._literals: dict[Any, str] = outer._literals if outer else {}

    def __call__(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.node(op_type, inputs, 1, **attributes)[0]

    def node(self, op_type: str, inputs: Iterable[str], count: int, **attributes: Any) -> list[str]:
        outputs = [self.names.claim(None, op_type) for _ in range(count)]
        self.nodes.append(helper.make_node(op_type, list(inputs), outputs, **attributes))
        return outputs

    def cast(self, tensor: str, dtype: DataType) -> str:
        return self("Cast", tensor, to=CODES[dtype])

    def store(self, array: Array, name: str) -> str:
        self.initializers.append(onnx.numpy_helper.from_array(array, name))
        return name

    def literal(self, value: Any, dtype: DataType = INT64) -> str:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._literals:
            self._literals[key] = self.store(array, self.names.claim(None, "literal"))
        return self._literals[key]

    def tensor(self, x: SDVariable) -> str:
        return self.tensors[x] if x in self.tensors else self.literal(x.value, x.dtype)

    def reveal(self, size: Dim, tensor: str, axis: int) -> None:
        self.tensors[size] = self("Shape", tensor, start=axis, end=axis + 1)

    def size(self, size: Dim) -> str:
        if not isinstance(size, Size):
            return self.literal([size])
        if size not in self.tensors:
            self.tensors[size] = self._computed(size)
        return self.tensors[size]

    def _computed(self, size: Size) -> str:
        atom = size.atom
        if atom is None:
            terms = (
                self._joined("Mul", [*(a.size for a in atoms), *[scale][: scale != 1 or not atoms]])
                for atoms, scale in size.terms.items()
            )
            return reduce(lambda a, b: self("Add", a, b), terms)
        if isinstance(atom, Positive):
            return self._joined("Max", [*atom.operands, 0])
        dividend, divisor = map(self.size, atom.operands)
        return self.floor_divide(dividend, divisor, INT64)

    def _joined(self, op_type: str, sizes: Sequence[Dim]) -> str:
        return reduce(lambda a, b: self(op_type, a, b), map(self.size, sizes))

    def floor_divide(self, a: str, b: str, dtype: DataType) -> str:
        """Of integers, and 0 where `b` is, as in NumPy."""
        safe = self.divisor(b, dtype)
        quotient = self("Div", self("Sub", a, self("Mod", a, safe)), safe)
        return self("Mul", quotient, self("Abs", self("Sign", b)))

    def divisor(self, b: str, dtype: DataType) -> str:
        """The integers `b` with 1 for 0, by which a runtime would fail to divide."""
        return self("Add", b, self.cast(self("Equal", b, self.literal(0, dtype)), dtype))

    def scalar_size(self, size: Dim) -> str:
        return self("Squeeze", self.size(size)) if isinstance(size, Size) else self.literal(size)

    def shape(self, sizes: Sequence[Dim]) -> str:
        if not any(isinstance(n, Size) for n in sizes):
            return self.literal(sizes)
        return self("Concat", *map(self.size, sizes), axis=0)

    def reshaped(self, tensor: str, sizes: Sequence[Dim]) -> str:
        return self("Reshape", tensor, self.shape(sizes), allowzero=1)
