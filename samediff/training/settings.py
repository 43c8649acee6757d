"""Settings: frozen dataclasses that are written to JSON by name and read back without pickle."""

import math
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Real
from typing import Any, ClassVar, dataclass_transform

import numpy as np

from samediff.errors import ArgumentError, DTypeError, GraphError, suggest
from samediff.graph.graph import Graph
from samediff.graph.shapes import as_int
from samediff.graph.trees import map_tree
from samediff.graph.variable import Reference, SDVariable, VariableType, as_tuple

_BY_NAME: dict[str, type[Setting]] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Setting:
    """Each subclass is a frozen dataclass, and defining it lets files that name it be loaded."""

    recorded_as: ClassVar[str]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
        built_in = cls.__module__.startswith("samediff.")
        cls.recorded_as = cls.__name__ if built_in else f"custom {cls.__name__}"
        _BY_NAME[cls.recorded_as] = cls

    def __post_init__(self) -> None:
        """Check the fields, and bring them to their stored form."""

    def _store(self, **values: Any) -> None:
        vars(self).update(values)

    def _require(self, low: float, high: float, *names: str, above: bool = False) -> None:
        """These fields are numbers from `low`, or with `above` from over it, to under `high`."""
        for name in names:
            value, role = getattr(self, name), f"{name} of {type(self).__name__}"
            if not isinstance(value, Real) or isinstance(value, bool):
                raise DTypeError(f"{role} must be a number, not {value!r:.60}")
            number = float(value)
            if not low <= number < high or (above and number == low):
                span = f"{'(' if above or low == -math.inf else '['}{low}, {high})"
                raise ArgumentError(f"{role} must be in {span}, not {value}")
            self._store(**{name: number})

    def _require_counts(self, *names: str, least: int = 1) -> None:
        for name in names:
            role = f"{name} of {type(self).__name__}"
            self._store(**{name: as_count(getattr(self, name), role, least)})


def as_count(value: Any, role: str, least: int = 1) -> int:
    count = as_int(value, role)
    if count < least:
        raise ArgumentError(f"{role} must be at least {least}, not {value}")
    return count


def require_kind(value: Any, kind: Any, role: str, example: str) -> None:
    if not isinstance(value, kind):
        raise DTypeError(f"{role} must be such as {example}, not {value!r:.60}")


def name_of(reference: Reference) -> str:
    if not isinstance(reference, SDVariable | str):
        raise DTypeError(f"expected a variable or its name, not {reference!r:.60}")
    return reference if isinstance(reference, str) else reference.name


def names_of(references: Reference | Iterable[Reference] | None) -> tuple[str, ...] | None:
    return None if references is None else tuple(dict.fromkeys(map(name_of, as_tuple(references))))


def variables_named(graph: Graph, names: Any) -> list[SDVariable]:
    """The trainable variables that have these names, or are in name scopes that have them."""
    found = []
    for name in as_tuple(names):
        covered = graph.covered_by(name)
        trainable = [x for x in covered if x.variable_type is VariableType.VARIABLE]
        if not trainable and name not in graph.variables:
            raise GraphError(f"the name scope {name!r} has no variable that can be trained")
        if not trainable:
            role = covered[0].variable_type.value
            raise GraphError(f"only a variable can be trained, but {name!r} is of type {role}")
        found += trainable
    return found


def map_names(function: Callable[[str], str], setting: Any) -> Any:
    """A copy with `function` applied to the names in each field that is a `Reference`.

    >>> from samediff.training import L2, TrainingConfig
    >>> map_names(str.upper, TrainingConfig(regularization=L2(1, variables="w"))).regularization
    (L2(coefficient=1.0, variables=('W',)),)
    """

    def mapped(holds_names: bool, leaf: Any) -> Any:
        if isinstance(leaf, Setting):
            return map_names(function, leaf)
        return function(leaf) if holds_names and isinstance(leaf, str) else leaf

    twin = copy(setting)
    for f in fields(setting):
        each = partial(mapped, "Reference" in str(f.type))
        twin._store(**{f.name: map_tree(each, getattr(setting, f.name))})
    return twin


def to_json(value: Any) -> Any:
    """
    >>> from samediff.training import Sgd
    >>> to_json(Sgd(0.5))
    {'type': 'Sgd', 'fields': {'learning_rate': 0.5}}
    """
    if isinstance(value, Setting):
        held = {f.name: to_json(getattr(value, f.name)) for f in fields(value)}
        return {"type": value.recorded_as, "fields": held}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise DTypeError(
        f"the training configuration holds {value!r:.60}, which cannot be saved",
        "A setting's fields may be numbers, strings, other settings, and tuples of those.",
    )


def from_json(record: Any) -> Any:
    if isinstance(record, list):
        return tuple(map(from_json, record))
    if not isinstance(record, dict):
        return record
    name = record["type"]
    if name not in _BY_NAME:
        custom = "Define or import that class before loading." if "custom " in name else None
        raise ArgumentError(
            f"the training configuration uses {name!r}, which is not known",
            custom or suggest(name, _BY_NAME),
        )
    return _BY_NAME[name](**{key: from_json(value) for key, value in record["fields"].items()})
