"""The rules by the class of op that they apply to."""

from collections.abc import Callable
from functools import cache
from typing import Any, overload

from samediff.graph.function import DifferentialFunction
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.elementwise import Binary, Unary

Rule = Callable[[Any], Any]

_RULES: list[tuple[tuple[type, ...], Rule]] = []


def _op_class(kind: Any) -> type:
    found: type = getattr(kind, "op_class", kind)
    return found


def rewrite[R: Rule](*kinds: Any) -> Callable[[R], R]:
    """Register a rule for op classes or elementwise functions. It returns a replacement or None."""

    def register(rule: R) -> R:
        _RULES.append((tuple(map(_op_class, kinds)), rule))
        return rule

    return register


def rules_for(op: DifferentialFunction) -> list[Rule]:
    kind: type = type(op)
    return _rules_of_class(kind)


@cache
def _rules_of_class(kind: type) -> list[Rule]:
    return [rule for kinds, rule in _RULES if issubclass(kind, kinds)]


@overload
def made_by[Op: DifferentialFunction](x: SDVariable, kind: type[Op]) -> Op | None: ...
@overload
def made_by(x: SDVariable, kind: Unary | Binary) -> DifferentialFunction | None: ...
def made_by(x: SDVariable, kind: Any) -> Any:
    """The op that made `x`, if it is of this class or this elementwise function."""
    return x.creator if isinstance(x.creator, _op_class(kind)) else None
