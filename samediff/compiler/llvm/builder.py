"""Writes LLVM functions as text, with structured loops and branches.

Text is several times faster to produce than llvmlite's IR objects. An instruction without side
effects is written once, in the outermost loop that has all its operands, so callers get common
subexpressions and loop invariants for free.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np

from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER, Operand, Value, is_float, literal, llvm_type
from samediff.graph.dtypes import BOOL, INT32, INT64, DataType

BYTE: DataType = np.dtype("uint8")
_RARELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'


class Region:
    """The body of a function, a loop or a branch."""

    __slots__ = ("depth", "floor", "known", "lines")

    def __init__(self, outer: Region | None, is_loop: bool = False) -> None:
        self.depth: int = outer.depth + 1 if outer else 0
        # Work is never moved out of a branch, which may be rare.
        self.floor: Region = outer.floor if outer and is_loop else self
        self.lines: list[str] = []
        self.known: list[str] = []


class Variable:
    """A mutable value. LLVM keeps it in a register."""

    def __init__(self, builder: Builder, dtype: DataType, lanes: int = 1) -> None:
        self._builder, self.dtype, self.lanes = builder, dtype, lanes
        self.address = builder.stack(llvm_type(dtype, lanes))

    def get(self) -> Value:
        text = f"load {llvm_type(self.dtype, self.lanes)}, {self.address}"
        return self._builder.effect(text, self.dtype, self.lanes)

    def set(self, value: Operand) -> None:
        if not isinstance(value, Value):
            value = self._builder.constant(value, self.dtype)
        self._builder.write(f"store {value.spread(self.lanes)}, {self.address}")


class Builder:
    """One function under construction."""

    def __init__(
        self, module: Module, parameters: Sequence[DataType] = (), result: DataType | None = None
    ) -> None:
        self.module, self.target = module, module.target
        self.result_type = "void" if result is None else llvm_type(result)
        self._result = result
        self._numbers = count()
        self._entry = self._region = Region(None)
        self._stack: list[str] = []
        self._scratch_words = 0
        self._known: dict[str, Value] = {}
        self._attributes: list[str] = []
        self.parameters: list[Value] = []
        for dtype in parameters:
            self.add_parameter(dtype)

    def add_parameter(self, dtype: DataType, attribute: str = "") -> Value:
        self.parameters.append(Value(self, f"%p{len(self.parameters)}", dtype, 1, self._entry))
        self._attributes.append(attribute)
        return self.parameters[-1]

    def text(self) -> tuple[str, str]:
        listed = (f"{p.type} {a} {p.ref}" for p, a in zip(self.parameters, self._attributes))
        end = "ret void" if self._result is None else "unreachable"
        scratch = f"%scratch = alloca [{self._scratch_words} x i64]" * bool(self._scratch_words)
        return ", ".join(listed), "\n".join([scratch, *self._stack, *self._entry.lines, end])

    # Instructions.

    def pure(self, text: str, dtype: DataType, lanes: int, *operands: Value) -> Value:
        value = self._known.get(text)
        if value is None:
            region = self._region.floor
            for operand in operands:
                if operand.region.depth > region.depth:
                    region = operand.region
            value = self._known[text] = self._placed(text, dtype, lanes, region)
            region.known.append(text)
        elif value.dtype != dtype:  # Signed and unsigned integers share their instructions.
            return Value(self, value.ref, dtype, lanes, value.region)
        return value

    def effect(self, text: str, dtype: DataType, lanes: int = 1) -> Value:
        """An instruction that stays where it is written."""
        return self._placed(text, dtype, lanes, self._region)

    def _placed(self, text: str, dtype: DataType, lanes: int, region: Region) -> Value:
        ref = f"%v{next(self._numbers)}"
        region.lines.append(f"{ref} = {text}")
        return Value(self, ref, dtype, lanes, region)

    def write(self, text: str) -> None:
        self._region.lines.append(text)

    # Constants.

    def constant(self, number: Any, dtype: DataType, lanes: int = 1) -> Value:
        text = literal(number, dtype)
        text = text if lanes == 1 else f"splat ({llvm_type(dtype)} {text})"
        value = Value(self, text, dtype, lanes, self._entry)
        value.number = number
        return value

    def integer(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.constant(number, INT64)

    def vector(self, numbers: Sequence[Any], dtype: DataType) -> Value:
        if len(numbers) == 1:
            return self.constant(numbers[0], dtype)
        listed = ", ".join(f"{llvm_type(dtype)} {literal(n, dtype)}" for n in numbers)
        return Value(self, f"<{listed}>", dtype, len(numbers), self._entry)

    def symbol(self, name: str) -> Value:
        """The address of a function or of data, here or in the process."""
        self.module.declarations.setdefault(name, f"@{name} = external global i8")
        return Value(self, f"@{name}", POINTER, 1, self._entry)

    def matched(self, *operands: Operand, lanes: int = 1) -> list[Value]:
        """The operands as values of one dtype and width."""
        values = [x for x in operands if isinstance(x, Value)]
        dtype, lanes = values[0].dtype, max(lanes, *[x.lanes for x in values])
        return [
            x.spread(lanes) if isinstance(x, Value) else self.constant(x, dtype, lanes)
            for x in operands
        ]

    # Calls.

    def intrinsic(self, name: str, *operands: Operand, lanes: int = 0) -> Value:
        """An LLVM intrinsic without side effects, on operands of one type: "sqrt", "smax", ..."""
        values = self.matched(*operands)
        full_name = f"llvm.{name}.{mangled(values[0].dtype, values[0].lanes)}"
        return self.pure_call(full_name, values[0].dtype, lanes or values[0].lanes, *values)

    def pure_call(self, name: str, dtype: DataType, lanes: int, *arguments: Value) -> Value:
        text = self._call_text(name, llvm_type(dtype, lanes), arguments)
        return self.pure(text, dtype, lanes, *arguments)

    def call(
        self, function: str | Value, result: DataType | None, *arguments: Value | int
    ) -> Value:
        """Call by name or by address. A Python integer is passed as an int64."""
        returns = "void" if result is None else llvm_type(result)
        text = self._call_text(function, returns, [self.integer(x) for x in arguments])
        if result is None:
            self.write(text)
            return self.integer(0)
        return self.effect(text, result)

    def _call_text(self, function: str | Value, returns: str, arguments: Sequence[Value]) -> str:
        if isinstance(function, str) and function not in self.module.declarations:
            types = ", ".join(x.type for x in arguments)
            self.module.declarations[function] = f"declare {returns} @{function}({types})"
        callee = f"@{function}" if isinstance(function, str) else function.ref
        return f"call {returns} {callee}({', '.join(map(str, arguments))})"

    def by_lane(self, name: str, *operands: Value) -> Value:
        """A function of C's math library, called once for each lane."""
        values = self.matched(*operands)
        dtype, lanes = values[0].dtype, values[0].lanes
        name += "f" * (dtype.itemsize == 4)
        if lanes == 1:
            return self.pure_call(name, dtype, 1, *values)
        spills = [self.variable(x) for x in values]
        with self.loop(0, lanes) as i:
            places = [spill.address.offset(i, dtype.itemsize) for spill in spills]
            self.store(places[0], self.call(name, dtype, *(self.load(p, dtype) for p in places)))
        return spills[0].get()

    # Memory.

    def stack(self, type: str) -> Value:
        ref = f"%v{next(self._numbers)}"
        self._stack.append(f"{ref} = alloca {type}")
        return Value(self, ref, POINTER, 1, self._entry)

    def scratch(self, words: int) -> Value:
        """Stack memory that is free again by the next time it is asked for."""
        self._scratch_words = max(self._scratch_words, words + 1)
        return Value(self, "%scratch", POINTER, 1, self._entry)

    def variable(self, initial: Value | int) -> Variable:
        initial = self.integer(initial)
        variable = Variable(self, initial.dtype, initial.lanes)
        variable.set(initial)
        return variable

    def load(
        self,
        address: Value,
        dtype: DataType = INT64,
        lanes: int = 1,
        mask: Value | None = None,
        constant: bool = False,
    ) -> Value:
        """Adjacent items, or one for each of a vector of addresses. Masked lanes read as zero.

        `constant` promises that this function does not change the memory.
        """
        if dtype == BOOL:
            return self.load(address, BYTE, lanes, mask, constant) != 0
        lanes = max(lanes, address.lanes)
        type, operands = llvm_type(dtype, lanes), [address]
        if mask is not None and lanes == 1:
            return self.load(mask.select(address, self._zeros()), dtype, 1, None, constant)
        if mask is None and address.lanes == 1:
            text = f"load {type}, {address}, align {dtype.itemsize}"
        else:
            operands += self._masked(address, dtype, lanes, mask)
            name = _masked_name("load" if address.lanes == 1 else "gather", dtype, lanes, address)
            text = self._call_text(name, type, [*operands, self.constant(0, dtype, lanes)])
        return (
            self.pure(text, dtype, lanes, *operands)
            if constant
            else self.effect(text, dtype, lanes)
        )

    def store(self, address: Value, value: Value | int, mask: Value | None = None) -> None:
        value = self.integer(value).spread(max(address.lanes, self.integer(value).lanes))
        value = value.astype(BYTE) if value.dtype == BOOL else value
        dtype, lanes = value.dtype, value.lanes
        if mask is not None and lanes == 1:
            with self.when(mask):
                self.store(address, value)
        elif mask is None and address.lanes == 1:
            self.write(f"store {value}, {address}, align {dtype.itemsize}")
        else:
            if mask is not None and self.target.has_avx512 and not is_float(dtype):
                # LLVM stores too many bytes of a narrowed integer if it sees just one lane set.
                mask = self.hidden(mask.spread(lanes))
            name = _masked_name("store" if address.lanes == 1 else "scatter", dtype, lanes, address)
            self.call(name, None, value, address, *self._masked(address, dtype, lanes, mask))

    def prefetch(self, address: Value) -> None:
        """Bring a line into the second-level cache. Any address is harmless."""
        for_reading, second_level, as_data = (self.constant(n, INT32) for n in (0, 2, 1))
        self.call("llvm.prefetch.p0", None, address, for_reading, second_level, as_data)

    def hidden(self, mask: Value) -> Value:
        """The same mask, but LLVM cannot tell anything about its lanes."""
        wide = mask.shuffle([min(i, mask.lanes) for i in range(64)], mask.like(False))
        word = self.pure(f"bitcast {wide} to i64", INT64, 1, wide)
        word = self.pure(f'call i64 asm "", "=r,0"({word})', INT64, 1, word)
        wide = self.pure(f"bitcast {word} to {wide.type}", BOOL, 64, word)
        return wide.shuffle([*range(mask.lanes)])

    def _masked(
        self, address: Value, dtype: DataType, lanes: int, mask: Value | None
    ) -> list[Value]:
        alignment = self.constant(dtype.itemsize, INT32)
        return [alignment, (self.constant(True, BOOL) if mask is None else mask).spread(lanes)]

    def _zeros(self) -> Value:
        self.module.add_global("zeros", "private constant [2 x i64] zeroinitializer")
        return self.symbol("zeros")

    # Control flow.

    @contextmanager
    def _nested(self, head: str, tail: str, is_loop: bool = False) -> Iterator[None]:
        """The region's text joins the outer one when it closes, after what was moved out of it."""
        outer = self._region
        inner = self._region = Region(outer, is_loop)
        yield
        self._region = outer
        outer.lines += [head, *inner.lines, tail]
        for text in inner.known:
            del self._known[text]

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """for i in range(start, stop, step)"""
        first, end, n = self.integer(start), self.integer(stop), next(self._numbers)
        head = (
            f"br label %before{n}\nbefore{n}:\n%any{n} = icmp slt {first}, {end.ref}\n"
            f"br i1 %any{n}, label %loop{n}, label %after{n}\nloop{n}:\n"
            f"%i{n} = phi i64 [{first.ref}, %before{n}], [%next{n}, %latch{n}]"
        )
        tail = (
            f"br label %latch{n}\nlatch{n}:\n%next{n} = add nsw i64 %i{n}, {step}\n"
            f"%more{n} = icmp slt i64 %next{n}, {end.ref}\n"
            f"br i1 %more{n}, label %loop{n}, label %after{n}\nafter{n}:"
        )
        with self._nested(head, tail, is_loop=True):
            yield Value(self, f"%i{n}", INT64, 1, self._region)

    @contextmanager
    def forever(self) -> Iterator[str]:
        """An endless loop. It gives the label that `leave_if` takes."""
        n = next(self._numbers)
        with self._nested(f"br label %loop{n}\nloop{n}:", f"br label %loop{n}\nafter{n}:", True):
            yield f"after{n}"

    @contextmanager
    def block(self) -> Iterator[str]:
        """Code that can be left early. It gives the label that `leave_if` takes."""
        n = next(self._numbers)
        with self._nested("", f"br label %after{n}\nafter{n}:"):
            yield f"after{n}"

    def leave(self, label: str) -> None:
        self.write(f"br label %{label}\ndead{next(self._numbers)}:")

    def leave_if(self, condition: Value, label: str, rare: bool = False) -> None:
        n = next(self._numbers)
        self.write(f"br {condition}, label %{label}, label %stay{n}{_RARELY * rare}\nstay{n}:")

    @contextmanager
    def when(self, condition: Value, rare: bool = False) -> Iterator[None]:
        n = next(self._numbers)
        head = f"br {condition}, label %then{n}, label %after{n}{_RARELY * rare}\nthen{n}:"
        with self._nested(head, f"br label %after{n}\nafter{n}:"):
            yield

    def give(self, value: Operand | None = None) -> None:
        """Return from the function."""
        if self._result is not None and not isinstance(value, Value):
            value = self.constant(value, self._result)
        self.write(f"ret {'void' if value is None else value}\ndead{next(self._numbers)}:")


def mangled(dtype: DataType, lanes: int) -> str:
    """A type as it appears in the names of intrinsics."""
    scalar = f"f{8 * dtype.itemsize}" if is_float(dtype) else llvm_type(dtype)
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def _masked_name(access: str, dtype: DataType, lanes: int, address: Value) -> str:
    pointer = "p0" if address.lanes == 1 else f"v{lanes}p0"
    return f"llvm.masked.{access}.{mangled(dtype, lanes)}.{pointer}"
