"""NumPy's functions and ufuncs on variables: the tables, and the entry points that read them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from samediff.errors import UnsupportedError

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
# By name, as in "add" or "add.reduce", so that SciPy's ufuncs need no import.
UFUNCS: dict[str, Callable[..., Any]] = {}

# Keywords that have no effect at these values.
_NEUTRAL = {"out": None, "dtype": None, "where": True, "subok": False, "like": None, "device": None}


def implements(*targets: Callable[..., Any] | str) -> Callable[[F], F]:
    """Register a function as the meaning of NumPy functions, or of ufuncs given by name.

    It gets NumPy's leading positional-or-required arguments by position and the rest by keyword,
    under NumPy's names. A keyword that it does not declare is refused.
    """

    def register(function: F) -> F:
        for target in targets:
            if isinstance(target, str):
                UFUNCS[target] = function
            else:
                FUNCTIONS[target] = function
        return function

    return register


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if name not in UFUNCS:
        raise UnsupportedError(f"the ufunc {name} is not supported on variables")
    return UFUNCS[name](*inputs, **_accepted(name, UFUNCS[name], kwargs))


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    if function not in FUNCTIONS:
        raise UnsupportedError(f"{name} is not supported on variables")
    required, optional = _parameters(function)
    named = dict(zip(optional, args[len(required) :])) | kwargs if optional else dict(kwargs)
    leading = list(args[: len(required)] if optional else args)
    leading += [named.pop(key) for key in required[len(leading) :] if key in named]
    return FUNCTIONS[function](*leading, **_accepted(name, FUNCTIONS[function], named))


@cache
def _parameters(function: Any) -> tuple[list[str], list[str]]:
    """NumPy's parameters that are passed on by position, and those after them."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Before NumPy 2.4, functions written in C have no signature.
        return [], []
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [p.name for p in positional if p.default is p.empty or p.kind is p.POSITIONAL_ONLY]
    return required, [p.name for p in positional if p.name not in required]


@cache
def _keywords(function: Callable[..., Any]) -> set[str] | None:
    parameters = inspect.signature(function).parameters.values()
    return (
        None if any(p.kind is p.VAR_KEYWORD for p in parameters) else {p.name for p in parameters}
    )


def _accepted(name: str, function: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    accepted = {}
    for key, value in kwargs.items():
        if value is np._NoValue or (key in _NEUTRAL and value is _NEUTRAL[key]):
            continue
        if key == "out":
            raise UnsupportedError(
                f"{name} cannot write a variable into an array",
                "Write a = a + v rather than a += v, and leave out `out=`.",
            )
        known = _keywords(function)
        if known is not None and key not in known:
            raise UnsupportedError(f"{name} does not support the keyword {key!r} on variables")
        accepted[key] = value
    return accepted
