"""Nested tuples, lists, dicts and slices, taken apart and put together again."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from samediff.errors import ArgumentError

_BRANCHES = (tuple, list, dict, slice)


def _children(tree: Any) -> Any:
    """Dicts go by the order of their keys, so that equal ones give their leaves alike."""
    if isinstance(tree, dict):
        return [tree[key] for key in sorted(tree, key=str)]
    return (tree.start, tree.stop, tree.step) if isinstance(tree, slice) else tree


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to each leaf, in the order of `leaves`."""
    if not isinstance(tree, _BRANCHES):
        return function(tree)
    items = [map_tree(function, child) for child in _children(tree)]
    if isinstance(tree, dict):
        return dict.fromkeys(tree) | dict(zip(sorted(tree, key=str), items))
    if isinstance(tree, slice):
        return slice(*items)
    return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, _BRANCHES):
        return [tree]
    found = []
    for child in _children(tree):
        if isinstance(child, _BRANCHES):
            found += leaves(child)
        else:
            found.append(child)
    return found


def with_leaves(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """A tree of the same form that holds `new_leaves`."""
    supply = iter(new_leaves)
    return map_tree(lambda _: next(supply), tree)


def paired(prefix: Any, tree: Any, reason: str) -> list[tuple[Any, Any]]:
    """Each leaf of `prefix` with the part of `tree` in its place. `reason` tells of a misfit."""
    if not isinstance(prefix, _BRANCHES):
        return [(prefix, tree)]
    if isinstance(prefix, dict):
        fits = isinstance(tree, dict) and tree.keys() == prefix.keys()
    else:
        fits = _form(tree) == _form(prefix)
    if not fits:
        raise ArgumentError(f"{reason}: {_form(prefix)} against {_form(tree)}")
    pairs = zip(_children(prefix), _children(tree))
    return [pair for a, b in pairs for pair in paired(a, b, reason)]


def _form(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict of {list(tree)}"
    has_rows = isinstance(tree, tuple | list) or (isinstance(tree, np.ndarray) and tree.ndim)
    return f"a list of {len(tree)}" if has_rows else "one value"
