"""The arguments of ops as JSON. What JSON lacks is an object with one key, which tells its kind."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from samediff.errors import UnsupportedError
from samediff.graph.dtypes import DTYPE_NAMES, Array, as_dtype, is_supported
from samediff.graph.sizes import (
    Atom,
    Common,
    Dim,
    Positive,
    Quotient,
    Size,
    Symbol,
    common_size,
    floor_divide,
    named_size,
    positive,
    product,
    terms_of,
)
from samediff.graph.variable import SDVariable

_PYTHON_TYPES = {kind.__name__: kind for kind in (bool, int, float, complex)}
_MOST_FACTORS = 64


class Attachments:
    """What goes beside the JSON: arrays by member name, and objects that no file can hold."""

    def __init__(self, arrays: dict[str, Array], objects: list[Any] | None = None) -> None:
        self.arrays = arrays
        # None if the graph is bound for a file, or comes from one.
        self.objects = objects

    def add_array(self, array: Array) -> str:
        member = f"arrays/{len(self.arrays)}.npy"
        self.arrays[member] = np.asarray(array, as_dtype(array.dtype), order="C")
        return member

    def take_array(self, member: str) -> Array:
        """Each array has one owner, so no two variables can come to share memory."""
        array = self.arrays.pop(member)
        dtype = as_dtype(array.dtype)  # Native code knows a dtype by identity, which pickle loses.
        array = np.require(array, dtype, ["C", "ALIGNED", "WRITEABLE"])
        return array if array.dtype is dtype else array.view(dtype)

    def add_object(self, value: Any, description: str) -> dict[str, int]:
        if self.objects is None:
            raise UnsupportedError(
                f"it cannot be saved, because a file cannot hold {description}",
                "Settings can be numbers, strings, dtypes, arrays, and tuples, lists and dicts of"
                " them. Put code in the op itself, which is saved by its name.",
            )
        self.objects.append(value)
        return {"object": len(self.objects) - 1}

    def get_object(self, index: int) -> Any:
        return (self.objects or [])[index]


class Encoder:
    def __init__(self, attachments: Attachments, number_of: Callable[[SDVariable], int]) -> None:
        self._attachments, self._number_of = attachments, number_of
        self._unknowns: dict[Atom, int] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is tuple:
            return [self(item) for item in value]
        if kind is SDVariable:
            return {"variable": self._number_of(value)}
        if kind is Size:
            return self.size(value)
        if kind is float:
            return {"float": ("-" if math.copysign(1, value) < 0 else "") + str(abs(value))}
        if kind is complex:
            return {"complex": self((value.real, value.imag))}
        if kind is slice:
            return {"slice": self((value.start, value.stop, value.step))}
        if kind is list:
            return {"list": self(tuple(value))}
        if kind is dict:
            return {"dict": self(tuple(value.items()))}
        if value is Ellipsis:
            return {"ellipsis": None}
        if isinstance(value, np.dtype) and is_supported(value):
            return {"dtype": value.name}
        if kind is np.ndarray and is_supported(value.dtype):
            return {"array": self._attachments.add_array(value)}
        if isinstance(value, np.generic) and is_supported(value.dtype):
            return {"scalar": [value.dtype.name, self(value.item())]}
        if kind is np.str_:
            return str(value)
        if any(value is python_type for python_type in _PYTHON_TYPES.values()):
            return {"type": value.__name__}
        if (
            isinstance(value, type)
            and value.__name__ in DTYPE_NAMES
            and issubclass(value, np.generic)
        ):
            return {"type": f"numpy.{value.__name__}"}
        return self._attachments.add_object(value, f"the {kind.__name__} {_shown(value)}")

    def size(self, size: Dim) -> Any:
        """A number, one factor, or a sum of products."""
        if not isinstance(size, Size):
            return size
        if size.atom is not None:
            return self._factor(size.atom)
        terms = terms_of(size).items()
        return {"sum": [[scale, *map(self._factor, atoms)] for atoms, scale in terms]}

    def _factor(self, atom: Atom) -> Any:
        if isinstance(atom, Positive):
            return {"positive": self.size(*atom.operands)}
        if isinstance(atom, Quotient):
            return {"quotient": [self.size(x) for x in atom.operands]}
        if isinstance(atom, Common):
            return {"common": [self.size(x) for x in atom.operands]}
        assert isinstance(atom, Symbol)
        if atom.name:
            return {"named": atom.name}
        if atom.source is not None:
            return {"axis": [self._number_of(atom.source), atom.source.sizes.index(atom.size)]}
        return {"open": self._unknowns.setdefault(atom, len(self._unknowns))}


class Decoder:
    def __init__(self, attachments: Attachments, variable: Callable[[int], SDVariable]) -> None:
        unknowns: dict[int, Symbol] = defaultdict(Symbol)
        self._kinds: dict[str, Callable[[Any], Any]] = {
            "variable": variable,
            "float": float,
            "complex": lambda parts: complex(*self(parts)),
            "slice": lambda ends: slice(*self(ends)),
            "list": lambda items: list(self(items)),
            "dict": lambda pairs: dict(self(pairs)),
            "common": lambda sizes: common_size(*map(self.size, sizes)),
            "ellipsis": lambda _: Ellipsis,
            "dtype": lambda name: as_dtype(expect(name, str)),
            "array": attachments.take_array,
            "scalar": lambda pair: as_dtype(expect(pair[0], str)).type(self(pair[1])),
            "type": _scalar_type,
            "object": attachments.get_object,
            "sum": lambda terms: sum(map(self._product, terms)),
            "positive": lambda size: positive(self.size(size)),
            "quotient": lambda pair: floor_divide(*map(self.size, pair)),
            "named": lambda name: named_size(expect(name, str)),
            "axis": lambda place: variable(place[0]).sizes[place[1]],
            "open": lambda number: unknowns[number].size,
        }

    def __call__(self, encoded: Any) -> Any:
        if type(encoded) is list:
            return tuple(map(self, encoded))
        if type(encoded) is not dict:
            return encoded
        if len(encoded) != 1 or not encoded.keys() <= self._kinds.keys():
            raise ValueError(f"{encoded!r:.80} is not a value")
        ((kind, content),) = encoded.items()
        return self._kinds[kind](content)

    def size(self, encoded: Any) -> Dim:
        size: Dim = expect(self(encoded), int, Size)
        return size

    def _product(self, factors: list[Any]) -> Dim:
        if len(factors) > _MOST_FACTORS:
            raise ValueError(f"a size has more than {_MOST_FACTORS} factors")
        return product(map(self.size, factors))


def _shown(value: Any) -> str:
    return f"{getattr(value, '__name__', value)!r:.80}"


def expect(value: Any, *kinds: type) -> Any:
    """`value`, which a file must give as exactly one of `kinds`."""
    if type(value) not in kinds:
        raise ValueError(f"expected {kinds[0].__name__}, but found {value!r:.80}")
    return value


def _scalar_type(name: str) -> type:
    return as_dtype(name.removeprefix("numpy.")).type if "." in name else _PYTHON_TYPES[name]
