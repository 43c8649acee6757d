"""Ops bound to a graph, so that they also work when no argument is a variable."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, Generic, TypeVar

from samediff.errors import suggest
from samediff.graph.graph import Graph

T = TypeVar("T")


def bound(function: Callable[..., Any], graph: Graph) -> Callable[..., Any]:
    @wraps(function, updated=())
    def in_graph(*args: Any, **kwargs: Any) -> Any:
        with graph.reentered():
            return function(*args, **kwargs)

    return in_graph


def public_ops(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {name: op for name, op in vars(module).items() if callable(op) and name[0] != "_"}


class Namespace:
    """The ops of one module as attributes: `sd.math`, `sd.nn` and the rest."""

    def __init__(self, module: ModuleType, graph: Graph) -> None:
        self._ops, self._graph = public_ops(module), graph
        self.__doc__ = module.__doc__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._ops:
            hint = "" if name.startswith("_") else suggest(name, self._ops) or ""
            raise AttributeError(f"there is no op {name!r} here. {hint}".strip())
        op = vars(self)[name] = bound(self._ops[name], self._graph)
        return op

    def __dir__(self) -> list[str]:
        return list(self._ops)


class Bound(Generic[T]):
    """A SameDiff attribute that is `target` to editors, and at run time is bound to the graph."""

    def __init__(self, target: T) -> None:
        self._target: Any = target

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, sd: Any, owner: type) -> T:
        if sd is None:
            return self._target  # type: ignore[no-any-return]
        bind: Any = Namespace if isinstance(self._target, ModuleType) else bound
        attribute: T = vars(sd).setdefault(self._name, bind(self._target, sd.graph))
        return attribute
