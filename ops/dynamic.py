"""Any op by its name, from inputs and lists of integer, float, bool and dtype arguments."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import DTypeError
from samediff.graph.dtypes import as_dtype
from samediff.graph.scope import scope_of
from samediff.graph.seams import execution
from samediff.graph.trees import leaves
from samediff.graph.variable import Operand, variables_in
from samediff.ops.descriptors import Kind, OpDescriptor, describe


@dataclass(frozen=True, eq=False)
class DynamicCustomOp:
    """An op that was made by name. Its outputs are variables if any input is, else arrays.

    >>> sd = SameDiff()
    >>> x = sd.placeholder("x", "float32", (2, 3))
    >>> total = DynamicCustomOp.builder("sum").add_inputs(x).add_integer_arguments(1)
    >>> total.add_boolean_arguments(True).build().output.shape
    (2, 1)
    >>> DynamicCustomOp.builder("mul").add_inputs(np.arange(3), 2).build().output
    array([0, 2, 4])
    """

    descriptor: OpDescriptor
    inputs: tuple[Any, ...]
    i_args: tuple[int, ...]
    t_args: tuple[float, ...]
    b_args: tuple[bool, ...]
    d_args: tuple[np.dtype[Any], ...]
    outputs: tuple[Any, ...]

    @staticmethod
    def builder(op_name: str) -> Builder:
        """Start on the op with this name, or with this name in a namespace, as in "math.max"."""
        return Builder(describe(op_name))

    @property
    def op_name(self) -> str:
        return self.descriptor.op_name

    @property
    def output(self) -> Any:
        return self.outputs[0]

    @property
    def output_variables(self) -> tuple[Any, ...]:
        return self.outputs


class Builder:
    """Collects the arguments of one op. `descriptor` tells which parameters they go to."""

    def __init__(self, descriptor: OpDescriptor) -> None:
        self.descriptor = descriptor
        self._given: dict[Kind, list[Any]] = {kind: [] for kind in Kind}

    def add_inputs(self, *inputs: Operand) -> Self:
        self._given[Kind.INPUT] += inputs
        return self

    def add_integer_arguments(self, *values: int) -> Self:
        return self._add(Kind.INTEGER, operator.index, values)

    def add_floating_point_arguments(self, *values: float) -> Self:
        return self._add(Kind.FLOAT, _as_float, values)

    def add_boolean_arguments(self, *values: bool) -> Self:
        return self._add(Kind.BOOLEAN, _as_bool, values)

    def add_data_type_arguments(self, *values: DTypeLike) -> Self:
        return self._add(Kind.DATA_TYPE, as_dtype, values)

    def _add(self, kind: Kind, convert: Callable[[Any], Any], values: Sequence[Any]) -> Self:
        try:
            self._given[kind] += [convert(value) for value in values]
        except TypeError:
            raise DTypeError(f"{self.descriptor.op_name}: {values} are not {kind.value}") from None
        return self

    def build(self, sd: Any = None, *, name: str | None = None) -> DynamicCustomOp:
        """Record the op in the graph of its variables, or in `sd`. With neither, compute it now."""
        arguments = self.descriptor.assign(self._given)
        variables = variables_in(self._given[Kind.INPUT])

        def record() -> list[Any]:
            return leaves(self.descriptor.call(arguments, name))

        if sd is None and not variables:
            outputs = execution["eagerly"](record)
        else:
            with scope_of(variables).entered() if sd is None else sd.graph.reentered():
                outputs = record()
        inputs, i_args, t_args, b_args, d_args = map(tuple, self._given.values())
        return DynamicCustomOp(self.descriptor, inputs, i_args, t_args, b_args, d_args, (*outputs,))


def _as_float(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError
    return float(value)


def _as_bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError
    return bool(value)
