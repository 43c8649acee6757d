"""Ops found by name, and their parameters sorted into SameDiff's five lists of arguments."""

import inspect
import re
import sys
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from inspect import Parameter
from types import ModuleType
from typing import Any, NamedTuple, TypeAliasType

from samediff import ops
from samediff.errors import ArgumentError, UnknownNameError, suggest
from samediff.graph.composite import CompositeOp
from samediff.graph.function import DifferentialFunction, OpType
from samediff.ops.primitives.elementwise import Elementwise, cast


class Kind(Enum):
    INPUT = "inputs"
    INTEGER = "integer arguments"
    FLOAT = "floating point arguments"
    BOOLEAN = "boolean arguments"
    DATA_TYPE = "data type arguments"


# The first of these with a word in a parameter's annotation is its kind.
_WORDS = {
    Kind.INPUT: {"SDVariable", "Floating", "Operand", "Condition"},
    Kind.DATA_TYPE: {"DTypeLike", "DataType", "dtype"},
    Kind.FLOAT: {"float"},
    Kind.INTEGER: {"int", "Axes", "Dim", "Shape", "ShapeLike", "SizeLike"},
    Kind.BOOLEAN: {"bool"},
}
_ONLY_SEVERAL = re.compile(r"(Sequence|tuple|list|Shape)\b")
_SEVERAL = {"Sequence", "tuple", "list", "Axes", "Shape", "ShapeLike"}


class OpParameter(NamedTuple):
    name: str
    # None for one that no list can give, such as a string.
    kind: Kind | None
    required: bool
    # Whether it can take several values, and whether even one must come in a tuple.
    several: bool
    packed: bool


@dataclass(frozen=True)
class OpDescriptor:
    """What an op takes. The values of each list go to the parameters of that kind, in order.

    Each gets one, and the first that can take several gets all that are left over. Floats beyond
    the op's own float parameters stand for further scalar inputs.
    """

    op_name: str
    parameters: tuple[OpParameter, ...]
    # Records the op, given arguments by parameter and a name for the result.
    call: Callable[[dict[str, Any], str | None], Any]

    def count(self, kind: Kind) -> tuple[int, int | None]:
        """The fewest and the most values of one kind; None if there is no limit."""
        own = self._of_kind(kind)
        fewest = max((i for i, p in enumerate(own, 1) if p.required), default=0)
        return fewest, None if any(p.several for p in own) else len(own)

    def assign(self, given: Mapping[Kind, Sequence[Any]]) -> dict[str, Any]:
        """The arguments by parameter."""
        for p in self.parameters:
            if p.required and p.kind is None:
                raise ArgumentError(f"{self.op_name}: no list of arguments can give {p.name!r}")
        lists = {kind: list(values) for kind, values in given.items()}
        floats, inputs = self.count(Kind.FLOAT)[1], self.count(Kind.INPUT)[1]
        while floats is not None and floats < len(lists[Kind.FLOAT]):
            if inputs is None or len(lists[Kind.INPUT]) >= inputs:
                break
            lists[Kind.INPUT].append(lists[Kind.FLOAT].pop(floats))
        return {name: x for kind in Kind for name, x in self._spread(kind, lists[kind])}

    def _spread(self, kind: Kind, values: list[Any]) -> Iterator[tuple[str, Any]]:
        own, (fewest, most) = self._of_kind(kind), self.count(kind)
        if len(values) < fewest or (most is not None and len(values) > most):
            span = f"{fewest} or more" if most is None else f"{fewest} to {most}"
            names = f" ({', '.join(p.name for p in own)})" if own else ""
            wanted = f"{fewest if fewest == most else span} {kind.value}{names}"
            raise ArgumentError(f"{self.op_name}: it takes {wanted}, but got {len(values)}")
        spare = max(len(values) - len(own), 0)
        for p in own[: len(values)]:
            count, spare = (1 + spare, 0) if p.several else (1, spare)
            taken, values = values[:count], values[count:]
            yield p.name, tuple(taken) if p.packed or count > 1 else taken[0]

    def _of_kind(self, kind: Kind) -> list[OpParameter]:
        return [p for p in self.parameters if p.kind is kind]


def describe(op_name: str) -> OpDescriptor:
    """The descriptor of the op with this name. The name is tried in lower case too."""
    known = _ops_by_name()
    op = known.get(op_name) or known.get(str(op_name).lower())
    if op is None:
        raise UnknownNameError(f"there is no op named {op_name!r}", suggest(str(op_name), known))
    return _of_class(op) if isinstance(op, type) else _of_function(op_name, op)


def _ops_by_name() -> dict[str, Any]:
    """Functions and op classes. Where two namespaces share a name, the op of that name has it."""
    found: dict[str, Any] = {"cast": cast, **ops.dispatch.UFUNCS}
    for prefix in ops.__all__[::-1]:
        namespace: ModuleType = getattr(ops, prefix)
        if hasattr(namespace, "__path__"):
            for name, function in vars(namespace).items():
                if callable(function) and not name.startswith("_"):
                    found[name] = found[f"{prefix}.{name}"] = function
    for name, op in DifferentialFunction.registry.items():
        is_users = not op.__module__.startswith("samediff.")
        if issubclass(op, CompositeOp):
            is_private = op.definition.__name__.startswith("_")
            if is_users or not (is_private or _is_front(found.get(name))):
                found[name] = op.definition
        elif is_users or (issubclass(op, Elementwise) and name not in found):
            found[name] = op
    return found


def _is_front(function: Any) -> bool:
    """Whether a plain function stands before a composite, to add a random key for example."""
    return inspect.isfunction(function) and not inspect.getfullargspec(function).varkw


def _of_function(op_name: str, function: Callable[..., Any]) -> OpDescriptor:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    declared = [p for p in signature.parameters.values() if p.name != "name"]

    def call(arguments: dict[str, Any], name: str | None) -> Any:
        bound = signature.bind_partial()
        bound.arguments.update(arguments | ({} if name is None else {"name": name}))
        return function(*bound.args, **bound.kwargs)

    return OpDescriptor(op_name, _parameters(declared, function), call)


def _of_class(op: type[DifferentialFunction]) -> OpDescriptor:
    """Its inputs are the parameters of `compute`, and its arguments the annotated properties."""
    _, *arrays = inspect.signature(op.compute, annotation_format=Format.STRING).parameters.values()
    if issubclass(op, Elementwise):
        labels = "xy" if op.op_type is OpType.PAIRWISE else "x"
        arrays = [Parameter(label, Parameter.POSITIONAL_ONLY) for label in labels]
    inputs = [p.replace(annotation="SDVariable") for p in arrays]
    properties = {
        key: Parameter(key, Parameter.KEYWORD_ONLY, default=getattr(op, key, Parameter.empty))
        .replace(annotation=annotation)
        for ancestor in op.__mro__[::-1]
        for key, annotation in get_annotations(ancestor, format=Format.STRING).items()
        if ancestor is not DifferentialFunction and "ClassVar" not in str(annotation)
    }  # fmt: skip

    def call(arguments: dict[str, Any], name: str | None) -> Any:
        bound = inspect.Signature(inputs).bind_partial()
        bound.arguments.update(arguments)
        settings = {key: value for key, value in arguments.items() if key in properties}
        return op(**settings).apply(*bound.args, name=name)

    return OpDescriptor(op.op_name, _parameters([*inputs, *properties.values()], op), call)


def _parameters(declared: Sequence[Parameter], owner: Any) -> tuple[OpParameter, ...]:
    aliases = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    return tuple(_parameter(p, aliases) for p in declared)


def _parameter(p: Parameter, aliases: Mapping[str, Any]) -> OpParameter:
    """Its kind comes from its annotation, what that is an alias of, or else its default."""
    written = p.annotation.__name__ if isinstance(p.annotation, type) else str(p.annotation)
    words = _words(written)
    if not _kind_of(words):
        alias = aliases.get(written.removesuffix(" | None"))
        meant = _words(str(alias.__value__ if isinstance(alias, TypeAliasType) else alias))
        sample = p.default[0] if isinstance(p.default, tuple) and p.default else p.default
        # A variable in an alias is one way to give a size, or the argument of a function.
        words |= meant - {"SDVariable"} if "Callable" not in meant else set()
        words |= {type(p.default).__name__, type(sample).__name__, p.name}
    packed = p.kind is p.VAR_POSITIONAL or bool(_ONLY_SEVERAL.match(written))
    required = p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    return OpParameter(p.name, _kind_of(words), required, packed or bool(words & _SEVERAL), packed)


def _words(annotation: str) -> set[str]:
    return set(re.findall(r"\w+", annotation))


def _kind_of(words: set[str]) -> Kind | None:
    return next((kind for kind, known in _WORDS.items() if words & known), None)
