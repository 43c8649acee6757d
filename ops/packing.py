"""Nested values of a user's function, as the flat list of variables that a Body takes and gives."""

from collections.abc import Sequence
from typing import Any, Protocol, Self, runtime_checkable

from samediff.errors import ArgumentError
from samediff.graph.trees import leaves, map_tree
from samediff.graph.variable import SDVariable, as_variable


@runtime_checkable
class HasFlow(Protocol):
    """A value that travels through loops and branches as one variable: a TensorArray."""

    @property
    def flow(self) -> SDVariable: ...

    def with_flow(self, flow: SDVariable) -> Self: ...


class Packing:
    """Remembers the structure of the first value that it flattens, and holds later ones to it."""

    def __init__(self, role: str) -> None:
        self._role = role
        self._forms: list[Any] = []

    def flatten(self, tree: Any) -> list[SDVariable]:
        self._forms.append(tree)
        if _outline(tree) != _outline(self._forms[0]):
            raise ArgumentError(
                f"{self._role} must keep one structure, but {_outline(self._forms[0])}"
                f" became {_outline(tree)}"
            )
        present = [leaf for leaf in leaves(tree) if leaf is not None]
        return [leaf.flow if _has_flow(leaf) else as_variable(leaf) for leaf in present]

    def rebuild(self, variables: Sequence[SDVariable]) -> Any:
        supply = iter(variables)

        def restore(leaf: Any) -> Any:
            if leaf is None:
                return None
            return leaf.with_flow(next(supply)) if _has_flow(leaf) else next(supply)

        return map_tree(restore, self._forms[0])


def is_plain(tree: Any) -> bool:
    """Whether it holds only Python numbers."""
    return all(type(leaf) in (bool, int, float, complex) for leaf in leaves(tree))


def with_arrays(tree: Any) -> Any:
    """`tree` with a variable for each list of plain numbers, for where scalars make no sense."""
    if isinstance(tree, list) and tree and is_plain(tree):
        return as_variable(tree)
    if type(tree) in (tuple, list):
        return type(tree)(map(with_arrays, tree))
    return {k: with_arrays(v) for k, v in tree.items()} if isinstance(tree, dict) else tree


def _has_flow(leaf: Any) -> bool:
    return not isinstance(leaf, SDVariable) and isinstance(leaf, HasFlow)


def _outline(tree: Any) -> str:
    if isinstance(tree, tuple | list):
        return f"({', '.join(map(_outline, tree))})"
    if isinstance(tree, dict):
        entries = (f"{key}: {_outline(tree[key])}" for key in sorted(tree, key=str))
        return "{" + ", ".join(entries) + "}"
    return "None" if tree is None else "TensorArray" if _has_flow(tree) else "array"
