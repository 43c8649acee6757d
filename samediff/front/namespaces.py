"""Ops bound to a graph, so that they also work when no argument is a variable."""

from collections.abc import Callable, Iterable
from functools import wraps
from types import ModuleType
from typing import Any

from samediff import ops
from samediff.errors import suggest
from samediff.graph.graph import Graph


def bound(function: Callable[..., Any], graph: Graph) -> Callable[..., Any]:
    @wraps(function, updated=())
    def in_graph(*args: Any, **kwargs: Any) -> Any:
        with graph.reentered():
            return function(*args, **kwargs)

    return in_graph


def public_ops(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {name: op for name, op in vars(module).items() if callable(op) and name[0] != "_"}


BASE_OPS = public_ops(ops.base)


def no_such_op(name: str, owner: str, known: Iterable[str]) -> AttributeError:
    """It tells which namespace has an op of this name, or else the nearest name that is `known`."""
    hint = None
    if not name.startswith("_"):
        spaces = [space for space in ops.__all__ if space not in ("numpy_api", "operators")]
        homes = [space for space in spaces if name in public_ops(getattr(ops, space))]
        places = " or ".join(f"sd.{home}.{name}".replace("base.", "") for home in homes)
        hint = f"Did you mean {places}?" if homes else suggest(name, known)
    # With a name and no object, Python adds no guess of its own.
    return AttributeError(f"{owner} has no attribute {name!r}. {hint or ''}".strip(), name=name)


class Namespace:
    """The ops of one module as attributes: `sd.math`, `sd.nn` and the rest."""

    def __init__(self, module: ModuleType, graph: Graph) -> None:
        self._ops, self._graph = public_ops(module), graph
        self._label, self.__doc__ = module.__name__.replace(ops.__name__, "sd"), module.__doc__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # As `copy` asks of an object that it has not yet filled.
            raise AttributeError(name)
        if name not in self._ops:
            raise no_such_op(name, self._label, self._ops)
        op = vars(self)[name] = bound(self._ops[name], self._graph)
        return op

    def __dir__(self) -> list[str]:
        return list(self._ops)


class Bound[T]:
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
