"""Nested tuples, lists, dicts and slices, taken apart and put together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

_BRANCHES = (tuple, list, dict, slice)


def children(tree: Any) -> Any:
    """Dicts go by the order of their keys, so that equal ones give their leaves alike."""
    if isinstance(tree, dict):
        return [tree[key] for key in sorted(tree, key=str)]
    return (tree.start, tree.stop, tree.step) if isinstance(tree, slice) else tree


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to each leaf, in the order of `leaves`."""
    if not isinstance(tree, _BRANCHES):
        return function(tree)
    items = [map_tree(function, child) for child in children(tree)]
    if isinstance(tree, dict):
        return dict.fromkeys(tree) | dict(zip(sorted(tree, key=str), items))
    if isinstance(tree, slice):
        return slice(*items)
    return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, _BRANCHES):
        return [tree]
    found = []
    for child in children(tree):
        if isinstance(child, _BRANCHES):
            found += leaves(child)
        else:
            found.append(child)
    return found


def with_leaves(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """A tree of the same form that holds `new_leaves`."""
    supply = iter(new_leaves)
    return map_tree(lambda _: next(supply), tree)
