"""NumPy's functions and ufuncs on variables: the tables, and the entry points that read them."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from samediff.errors import DTypeError, UnsupportedError
from samediff.graph.dtypes import DataType, as_dtype, resolve_ufunc
from samediff.graph.editing import Rebuilding
from samediff.graph.scope import scope_of
from samediff.graph.variable import SDVariable, as_variables

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
# By name, as in "add" or "add.reduce", so that SciPy's ufuncs need no import. One that is only a
# method's name, as in ".outer", serves every ufunc, and takes that as its first argument.
UFUNCS: dict[str, Callable[..., Any]] = {}

# A variable is a value, so how NumPy would lay out, share or reuse memory cannot change a result.
# A function in which one of these words means more must declare it.
_ABOUT_MEMORY: dict[str, tuple[Any, ...]] = {
    "copy": (True, False, None),
    "device": ("cpu", None),
    "order": ("K", "A", "C", "F", None),
    "overwrite_input": (True, False),
    "subok": (True, False),
}
_UFUNC_DEFAULTS = {"dtype": None, "out": None, "where": True}
_ALLOCATING = {"full_like", "ones_like", "zeros_like"}
_INSTEAD_OF_WRITING = "Write x = x.at[index].set(v), x = x.at[index].add(v) or np.where."
_WRITING = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}


def implements[F: Callable[..., Any]](*targets: Callable[..., Any] | str) -> Callable[[F], F]:
    """Register a function as the meaning of NumPy functions, or of ufuncs given by name.

    It gets NumPy's leading positional-or-required arguments by position and the rest by keyword,
    under NumPy's names. A keyword that it does not declare is refused, unless it has no effect.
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
    name = ufunc.__name__
    if name not in UFUNCS:
        raise UnsupportedError(f"the ufunc {name} is not supported on variables")
    if method == "__call__" and not kwargs:
        return UFUNCS[name](*inputs)
    if method == "__call__" and _is_blank(kwargs.get("out", ()), inputs):
        (out,), selected = kwargs.pop("out"), kwargs.pop("where", True)
        casting = kwargs.get("casting", "same_kind")
        return _written(out, call_ufunc(ufunc, method, inputs, kwargs), selected, casting)
    if method == "__call__":
        inputs = _cast_as_asked(
            ufunc, inputs, kwargs.pop("dtype", None), kwargs.pop("casting", None)
        )
    else:
        name = f"{name}.{method}"
    function = UFUNCS.get(name) or UFUNCS.get(f".{method}")
    if function is None:
        raise _unsupported(name)
    leading = inputs if name in UFUNCS else (ufunc, *inputs)
    return function(*leading, **_accepted(name, function, kwargs, _UFUNC_DEFAULTS))


def _is_blank(outs: tuple[Any, ...], inputs: tuple[Any, ...]) -> bool:
    """Whether the one `out` is a new array that nothing has read, which an edit can replace."""
    out = outs[0] if len(outs) == 1 else None
    if not isinstance(out, SDVariable) or out.creator is None or any(x is out for x in inputs):
        return False
    if out.creator.op_name not in _ALLOCATING or not scope_of([out]) is out.scope is out.graph:
        return False
    return not out.watched and not out.graph.readers.of(out)


def _written(out: SDVariable, result: SDVariable, selected: Any, casting: str) -> SDVariable:
    """`out`, which from now on stands for `result` wherever that is selected."""
    require_castable(result.dtype, out.dtype, casting)
    assert out.creator is not None
    with Rebuilding.of(out.graph) as edit:
        merged: Any = np.where(selected, np.full_like(out, result), out)
        edit.replace_op(out.creator, [merged])
    return out


def _cast_as_asked(
    ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any, casting: str | None
) -> tuple[SDVariable, ...]:
    """The operands in the dtypes that a call with `dtype=` or `casting=` works in."""
    _, operands = as_variables(inputs)
    wanted = None if dtype is None else as_dtype(dtype)
    try:
        given = tuple(x.type.promotes_as for x in operands)
        signature = resolve_ufunc(ufunc, given, wanted, casting or "same_kind")
    except DTypeError as error:
        asked = f"dtype={wanted}" if casting is None else f"dtype={wanted}, casting={casting!r}"
        raise DTypeError(f"{ufunc.__name__}: {error.reason} with {asked}") from None
    return tuple(x.astype(d) for x, d in zip(operands, signature))


def require_castable(have: DataType, want: DataType, casting: Any) -> None:
    """Refuse a cast that NumPy's `casting=` rules out."""
    if not np.can_cast(have, want, casting):
        raise DTypeError(f"cannot cast {have} to {want} with casting={casting!r}")


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    if function not in FUNCTIONS:
        raise _unsupported(name)
    required, optional, defaults = _parameters(function)
    named = dict(zip(optional, args[len(required) :])) | kwargs if optional else dict(kwargs)
    leading = list(args[: len(required)] if optional else args)
    leading += [named.pop(key) for key in required[len(leading) :] if key in named]
    return FUNCTIONS[function](*leading, **_accepted(name, FUNCTIONS[function], named, defaults))


def _unsupported(name: str) -> UnsupportedError:
    if name.rpartition(".")[2] in _WRITING:
        return UnsupportedError(f"{name} cannot write into a variable", _INSTEAD_OF_WRITING)
    return UnsupportedError(f"{name} is not supported on variables")


class _Parameters(NamedTuple):
    """Those of a NumPy function: the ones passed on by position, the ones after, and defaults."""

    required: list[str]
    optional: list[str]
    defaults: dict[str, Any]


@cache
def _parameters(function: Any) -> _Parameters:
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [p.name for p in positional if p.default is p.empty or p.kind is p.POSITIONAL_ONLY]
    optional = [p.name for p in positional if p.name not in required]
    return _Parameters(required, optional, {p.name: p.default for p in parameters})


@cache
def _keywords(function: Callable[..., Any]) -> set[str] | None:
    parameters = inspect.signature(function).parameters.values()
    return (
        None if any(p.kind is p.VAR_KEYWORD for p in parameters) else {p.name for p in parameters}
    )


def _is_one_of(value: Any, *choices: Any) -> bool:
    """Not `in`, which would record a comparison if `value` were a variable."""
    return any(type(value) is type(choice) and value == choice for choice in choices)


def _accepted(
    name: str, function: Callable[..., Any], kwargs: dict[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """The keywords to pass on. The others must be known to have no effect."""
    accepted, known = {}, _keywords(function)
    for key, value in kwargs.items():
        if value is np._NoValue or (key == "where" and value is True):
            continue
        if key != "out" and (known is None or key in known):
            accepted[key] = value
        elif not _is_one_of(value, defaults.get(key, np._NoValue), *_ABOUT_MEMORY.get(key, ())):
            raise _refused(name, key)
    return accepted


def _refused(name: str, keyword: str) -> UnsupportedError:
    if keyword == "out":
        return UnsupportedError(
            f"{name} cannot write a variable into an array",
            "Write a = a + v rather than a += v, and np.where rather than `out=` with `where=`.",
        )
    return UnsupportedError(f"{name} does not support the keyword {keyword!r} on variables")
