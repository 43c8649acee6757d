"""Scalars and vectors in generated code, with Python's operators.

An operator follows its operands' dtype, which must be the same. A Python number takes the other
operand's dtype, and a scalar is spread over the other's lanes.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.graph.dtypes import BOOL, FLOAT32, FLOAT64, DataType

if TYPE_CHECKING:
    from samediff.compiler.llvm.builder import Builder, Region

POINTER: DataType = np.dtype(object)

# float16 and bfloat16 are only moved and converted, so they are held as 16-bit integers.
_SCALAR_TYPES = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double", POINTER: "ptr"}


def llvm_type(dtype: DataType, lanes: int = 1) -> str:
    scalar = _SCALAR_TYPES.get(dtype) or f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def is_float(dtype: DataType) -> bool:
    return dtype.kind == "f" and dtype.itemsize > 2


def literal(number: Any, dtype: DataType) -> str:
    """A scalar constant as LLVM spells it."""
    if dtype == POINTER:
        return "null"
    if dtype == BOOL:
        return "true" if number else "false"
    if dtype.kind in "iu":
        half = 1 << (8 * dtype.itemsize - 1)
        return str((int(number) + half) % (2 * half) - half)
    with np.errstate(over="ignore"):
        rounded = np.array(number, dtype)
    if not is_float(dtype):
        return str(rounded.view(np.int16))
    return "0x" + struct.pack(">d", float(rounded)).hex().upper()


class Value:
    __slots__ = ("builder", "dtype", "lanes", "number", "ref", "region", "type")

    def __init__(
        self, builder: Builder, ref: str, dtype: DataType, lanes: int, region: Region
    ) -> None:
        self.builder, self.ref, self.dtype, self.lanes = builder, ref, dtype, lanes
        self.type = llvm_type(dtype, lanes)
        # The innermost region whose values it depends on.
        self.region = region
        # The Python number in every lane, if it is a constant.
        self.number: Any = None

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def like(self, number: Any) -> Value:
        """A constant of this dtype and width."""
        return self.builder.constant(number, self.dtype, self.lanes)

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        if self.number is not None:
            return self.builder.constant(self.number, self.dtype, lanes)
        vector = llvm_type(self.dtype, lanes)
        first = self._derived(f"insertelement {vector} poison, {self}, i32 0", lanes=lanes)
        everywhere = f"<{lanes} x i32> zeroinitializer"
        return first._derived(f"shufflevector {first}, {vector} poison, {everywhere}")

    def lane(self, i: int) -> Value:
        return (
            self if self.lanes == 1 else self._derived(f"extractelement {self}, i32 {i}", lanes=1)
        )

    def with_lane(self, i: int, scalar: Value) -> Value:
        text = f"insertelement {self}, {scalar}, i32 {i}"
        return self.builder.pure(text, self.dtype, self.lanes, self, scalar)

    def shuffle(self, places: list[int], other: Value | None = None) -> Value:
        """The lanes `places` of this vector followed by `other`."""
        other = other or self
        chosen = f"<{len(places)} x i32> <{', '.join(f'i32 {i}' for i in places)}>"
        text = f"shufflevector {self}, {other}, {chosen}"
        return self.builder.pure(text, self.dtype, len(places), self, other)

    def _derived(self, text: str, dtype: DataType | None = None, lanes: int = 0) -> Value:
        return self.builder.pure(
            text, self.dtype if dtype is None else dtype, lanes or self.lanes, self
        )

    def _binary(self, other: Operand, for_float: str, signed: str, unsigned: str = "") -> Value:
        a, b = self.builder.matched(self, other)
        for_integer = signed if a.dtype.kind == "i" else unsigned or signed
        name = for_float if is_float(a.dtype) else for_integer
        dtype = BOOL if "cmp" in name else a.dtype
        return self.builder.pure(f"{name} {a}, {b.ref}", dtype, a.lanes, a, b)

    def __add__(self, other: Operand) -> Value:
        return self._binary(other, "fadd", "add")

    def __sub__(self, other: Operand) -> Value:
        return self._binary(other, "fsub", "sub")

    def __mul__(self, other: Operand) -> Value:
        return self._binary(other, "fmul", "mul")

    def __truediv__(self, other: Operand) -> Value:
        """For integers, the quotient rounded toward 0. It must not divide by 0, or overflow."""
        return self._binary(other, "fdiv", "sdiv", "udiv")

    def __mod__(self, other: Operand) -> Value:
        """C's remainder, with the sign of the dividend."""
        return self._binary(other, "frem", "srem", "urem")

    def __and__(self, other: Operand) -> Value:
        a, b = self.builder.matched(self, other)
        for known, rest in ((a, b), (b, a)) if self.dtype == BOOL else ():
            if known.number is not None:
                return rest if known.number else known
        return a._binary(b, "", "and")

    def __or__(self, other: Operand) -> Value:
        return self._binary(other, "", "or")

    def __xor__(self, other: Operand) -> Value:
        return self._binary(other, "", "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._binary(other, "", "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self._binary(other, "", "ashr", "lshr")

    def __lt__(self, other: Operand) -> Value:
        return self._binary(other, "fcmp olt", "icmp slt", "icmp ult")

    def __le__(self, other: Operand) -> Value:
        return self._binary(other, "fcmp ole", "icmp sle", "icmp ule")

    def __gt__(self, other: Operand) -> Value:
        return self._binary(other, "fcmp ogt", "icmp sgt", "icmp ugt")

    def __ge__(self, other: Operand) -> Value:
        return self._binary(other, "fcmp oge", "icmp sge", "icmp uge")

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._binary(other, "fcmp oeq", "icmp eq")

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._binary(other, "fcmp une", "icmp ne")

    __hash__ = object.__hash__
    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self._derived(f"fneg {self}") if is_float(self.dtype) else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if is_float(self.dtype):
            return self.builder.intrinsic("fabs", self)
        return (self < 0).select(-self, self) if self.dtype.kind == "i" else self

    def fma(self, factor: Operand, addend: Operand) -> Value:
        """self * factor + addend, rounded once if the processor can."""
        if not is_float(self.dtype) or not self.builder.target.has_fma:
            return self * factor + addend
        return self.builder.intrinsic("fma", self, factor, addend)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """Lane by lane, one of two values. At least one of them must be a Value."""
        a, b = self.builder.matched(if_true, if_false, lanes=self.lanes)
        # Without the hint, LLVM would branch around a division, on data.
        hint = ", !unpredictable !{}" * (self.lanes == 1 and is_float(a.dtype))
        return self.builder.pure(f"select {self}, {a}, {b}{hint}", a.dtype, a.lanes, self, a, b)

    def any(self) -> Value:
        """Whether some lane of a bool vector is true."""
        return (
            self if self.lanes == 1 else self.builder.intrinsic("vector.reduce.or", self, lanes=1)
        )

    def view(self, dtype: DataType) -> Value:
        """The same bits as another dtype of the same size."""
        return self._converted("bitcast", dtype)

    def astype(self, dtype: DataType) -> Value:
        """C's conversion. A float that the integer dtype cannot hold gives an arbitrary value."""
        source = self.dtype
        if dtype in (source, BOOL):
            return self if dtype == source else self != 0
        if POINTER in (source, dtype):
            return self._converted("inttoptr" if dtype == POINTER else "ptrtoint", dtype)
        widens = source == BOOL or dtype.itemsize > source.itemsize
        if is_float(source) and is_float(dtype):
            return self._converted("fpext" if widens else "fptrunc", dtype)
        if is_float(source):
            loose = self._converted("fptosi" if dtype.kind == "i" else "fptoui", dtype)
            return loose._derived(f"freeze {loose}")
        if is_float(dtype):
            return self._converted("sitofp" if source.kind == "i" else "uitofp", dtype)
        return self._converted(
            ("sext" if source.kind == "i" else "zext") if widens else "trunc", dtype
        )

    def _converted(self, instruction: str, dtype: DataType) -> Value:
        wanted = llvm_type(dtype, self.lanes)
        if wanted == self.type:
            return Value(self.builder, self.ref, dtype, self.lanes, self.region)
        return self._derived(f"{instruction} {self} to {wanted}", dtype)

    def offset(self, count: Value | int, itemsize: int = 8) -> Value:
        """This pointer moved by `count` items. A vector of counts gives a vector of pointers."""
        if isinstance(count, int):
            if not count:
                return self
            count = self.builder.integer(count)
        text = f"getelementptr [{itemsize} x i8], {self}, {count}"
        return self.builder.pure(text, POINTER, max(self.lanes, count.lanes), self, count)


type Operand = Value | float
