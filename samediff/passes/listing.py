"""A plan as text. Two plans with the same text compile to the same code."""

from collections.abc import Iterator, Sequence
from typing import Any

from samediff.graph.function import DifferentialFunction
from samediff.graph.replay import Body
from samediff.graph.sizes import Atom, Size, format_size
from samediff.graph.trees import leaves
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.control import bodies_of
from samediff.passes.plan import Plan


def listing(plan: Plan) -> str:
    return "\n".join(_Lister().lines(plan))


class _Lister:
    """Numbers variables and symbols in order of appearance."""

    def __init__(self) -> None:
        self._variables: dict[SDVariable, str] = {}
        self._symbols: dict[Atom, str] = {}

    def lines(self, plan: Plan) -> Iterator[str]:
        yield f"inputs {self._declared(plan.inputs)}"
        yield f"typically {[symbol.typical for symbol in plan.symbols]}"
        yield f"where {self._show(list(plan.conditions))} are 0"
        for x in plan.stored:
            value = x.constant_value
            literal = f" = {value.tobytes().hex()}" if value is not None and value.size == 1 else ""
            yield f"{x.variable_type.value} {self._declared([x])}{literal}"
        yield from self._ops(plan.ops, "")
        yield f"outputs {self._show(list(plan.outputs))}"
        yield f"updates {self._show(list(plan.updates.items()))}"

    def _ops(self, ops: Sequence[DifferentialFunction], indent: str) -> Iterator[str]:
        for op in ops:
            for body in bodies_of(op):
                yield f"{indent}body {self._declared(body.parameters)}"
                yield from self._ops(body.ops, indent + "  ")
                yield f"{indent}  gives {self._show(body.results)}"
            yield f"{indent}{self._declared(op.outputs)} = {self._named(op)} {self._show(op.args)}"

    def _named(self, op: DifferentialFunction) -> str:
        """A user's op is only ever called back, so all that matters of it is its sizes."""
        if op.is_built_in:
            return op.op_name + self._show(list(op.__dict__.items()))
        sizes = [x for x in leaves(list(op.__dict__.values())) if isinstance(x, Size)]
        return "custom" + self._show(sizes)

    def _declared(self, variables: Sequence[SDVariable]) -> str:
        return ", ".join(f"{self._show(x)}: {x.dtype}{self._show(x.sizes)}" for x in variables)

    def _show(self, value: Any) -> str:
        if isinstance(value, SDVariable):
            return self._variables.setdefault(value, f"v{len(self._variables)}")
        if isinstance(value, Size):
            return format_size(
                value, lambda s: self._symbols.setdefault(s, f"n{len(self._symbols)}")
            )
        if isinstance(value, tuple | list):
            return f"({', '.join(map(self._show, value))})"
        return "body" if isinstance(value, Body) else repr(value)
