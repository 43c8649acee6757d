"""Nested tuples, lists, dicts and slices, taken apart and put together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to each leaf. Dicts are visited in order of their keys."""
    if isinstance(tree, tuple | list):
        items = [map_tree(function, item) for item in tree]
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    if isinstance(tree, dict):
        return {key: map_tree(function, tree[key]) for key in sorted(tree, key=str)}
    if isinstance(tree, slice):
        return slice(*(map_tree(function, end) for end in (tree.start, tree.stop, tree.step)))
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_tree(found.append, tree)
    return found


def with_leaves(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """A tree of the same form that holds `new_leaves`."""
    supply = iter(new_leaves)
    return map_tree(lambda _: next(supply), tree)
