"""What the importers of other frameworks' graphs share: rule tables, names, inputs and weights."""

from __future__ import annotations

import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from samediff.errors import (
    FileFormatError,
    SameDiffError,
    UnknownNameError,
    UnsupportedError,
    UnsupportedOpsError,
    suggest,
)
from samediff.formats.atomic import PathLike
from samediff.graph.dtypes import Array, DataType, is_inexact
from samediff.graph.editing import set_role
from samediff.graph.graph import Graph
from samediff.graph.seams import formats
from samediff.graph.shapes import declared_shape
from samediff.graph.trees import leaves
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType, as_variable, to_array
from samediff.ops.base import identity

Rule = TypeVar("Rule", bound=Callable[..., Any])
Source: TypeAlias = PathLike | bytes
DeclaredShape: TypeAlias = Sequence[int | str | None] | None


class Rules:
    """One format's table from the names of its ops to the functions that record them.

    A rule takes the node's inputs by position and its attributes as keyword-only parameters, so an
    attribute that it does not declare is refused. One named `node` gets the importer's context.

    >>> rules = Rules("Toy")
    >>> @rules("Scale")
    ... def scale(x, *, factor=1.0):
    ...     return factor * x
    >>> rules.apply("Scale", [2.0], {"factor": 3.0})
    [6.0]
    >>> rules.apply("Scale", [2.0], {"offset": 1.0})
    Traceback (most recent call last):
    samediff.errors.UnsupportedError: the attribute 'offset' is not supported
    """

    def __init__(self, format_name: str, *, without_effect: Collection[str] = ()) -> None:
        """`without_effect` lists attributes that a rule may leave out, as they change no result."""
        self.format_name = format_name
        self._without_effect = without_effect
        self._rules: dict[str, Callable[..., Any]] = {}
        self._passes_to: dict[str, Any] = {}
        self._names: dict[str, list[str]] = defaultdict(list)

    def __call__(
        self, *names: str, op: Any = None, passes_to: Callable[..., Any] | None = None
    ) -> Callable[[Rule], Rule]:
        """Decorate the rule for `names`. `op` is the op that they stand for, or its name.

        A rule with `**attributes` takes those of the function that it `passes_to`.
        """

        def register(rule: Rule) -> Rule:
            self._rules.update(dict.fromkeys(names, rule))
            self._passes_to.update(dict.fromkeys(names if passes_to else (), passes_to))
            if op is not None:
                self._names[_op_name(op)] += names
            return rule

        return register

    def direct(self, table: Mapping[str, Callable[..., Any]]) -> None:
        """Add ops that have no attributes, and take their inputs just as ours do."""
        for name, op in table.items():
            self(name, op=op)(_without_keywords(op))

    def __contains__(self, name: str) -> bool:
        return name in self._rules

    def __iter__(self) -> Iterator[str]:
        return iter(self._rules)

    def rule_for(self, name: str) -> Callable[..., Any]:
        return self._rules[name]

    def names_of(self, op_name: str) -> tuple[str, ...]:
        return tuple(self._names.get(op_name, ()))

    def require_supported(self, names: Iterable[str]) -> None:
        """Given the op of every node, raise one error that lists all those without a rule."""
        missing = Counter(name for name in names if name not in self)
        if missing:
            subject = f"the model uses {self.format_name} ops that are not supported"
            raise UnsupportedOpsError(subject, dict(missing.most_common()))

    def apply(
        self, name: str, inputs: Sequence[Any], attributes: Mapping[str, Any], node: Any = None
    ) -> list[Any]:
        """Record one node, and give its results."""
        rule = self._rules[name]
        signature, keywords = _parameters(rule)
        if name in self._passes_to:
            keywords = keywords | _parameters(self._passes_to[name])[1]
        for key in attributes:
            if key == "node" or (key not in keywords and key not in self._without_effect):
                raise UnsupportedError(f"the attribute {key!r} is not supported")
        given = {k: v for k, v in {**attributes, "node": node}.items() if k in keywords}
        try:
            signature.bind(*inputs, **given)
        except TypeError as error:
            raise FileFormatError(f"its inputs and attributes do not fit: {error}") from None
        results = rule(*inputs, **given)
        return list(results) if isinstance(results, tuple | list) else [results]


def _op_name(op: Any) -> str:
    if isinstance(op, str):
        return op
    return op.op_class.op_name if hasattr(op, "op_class") else op.__name__  # type: ignore[no-any-return]


def _without_keywords(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: op(*inputs)


@cache
def _parameters(rule: Callable[..., Any]) -> tuple[inspect.Signature, set[str]]:
    signature = inspect.signature(rule)
    return signature, {p.name for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY}


def _foreign_names(package: str, op_name: str) -> tuple[str, ...]:
    """The names of an op in a format, whose package has its table as `RULES`."""
    rules: Rules = import_module(f"samediff.formats.{package}").RULES
    return rules.names_of(op_name)


formats["foreign_names"] = _foreign_names


def read_source(source: Source) -> bytes:
    """The bytes of a model that is given as a path or as bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    return Path(source).read_bytes()


@contextmanager
def importing_node(op_name: str, node_name: str) -> Iterator[None]:
    """Make an error say which of the source's nodes it arose in."""
    try:
        yield
    except SameDiffError as error:
        error.context.append(f"while importing the {op_name} node {node_name!r}")
        raise


class GraphBuilder:
    """Fills a graph with the source's tensors, under the source's names.

    `names` are all those of the source, which no intermediate value may take. `input_shapes`
    replaces the declared shapes of inputs.
    """

    def __init__(
        self,
        graph: Graph,
        names: Iterable[str],
        input_shapes: Mapping[str, DeclaredShape] | None = None,
    ) -> None:
        self.graph = graph
        self._reserved = set(names)
        self._input_shapes = dict(input_shapes or {})
        graph.names.taken |= self._reserved

    def placeholder(self, name: str, dtype: DataType, shape: DeclaredShape) -> SDVariable:
        shape = self._input_shapes.get(name, shape)
        described = TensorType(dtype, None if shape is None else declared_shape(shape))
        return self.graph.add_leaf(self._released(name), described, VariableType.PLACEHOLDER)

    def constant(self, name: str, value: Array) -> SDVariable:
        array = to_array(value)
        described = TensorType(array.dtype, array.shape)
        return self.graph.add_leaf(self._released(name), described, VariableType.CONSTANT, array)

    def named(self, value: Any, name: str) -> SDVariable:
        """`value` as the variable `name`. One that is already a tensor of the source is copied."""
        x = as_variable(value)
        if x.type.weak:
            x = x.astype(x.dtype)
        elif x.name in self._reserved:
            x = identity(x)
        return x.rename(self._released(name))

    def _released(self, name: str) -> str:
        if name not in self.graph.variables:
            self.graph.names.taken.discard(name)
        self._reserved.add(name)
        return name

    def finish(
        self, outputs: Iterable[SDVariable], weights: Iterable[SDVariable], trainable: Any = False
    ) -> None:
        """Declare the outputs, and make the constants that `trainable` picks into variables.

        It is a list of names, or True for all `weights` that hold floats and are not scalars.
        """
        graph = self.graph
        inputs = [x.name for x in graph.placeholders()]
        for name in self._input_shapes:
            if name not in inputs:
                hint = suggest(name, inputs)
                raise UnknownNameError(f"the model has no input named {name!r}", hint)
        graph.names.taken -= self._reserved - set(graph.variables)
        graph.declared_outputs = list(dict.fromkeys(outputs))
        if trainable is True:
            trainable = [x for x in weights if is_inexact(x.dtype) and x.ndim]
        if trainable:
            set_role(graph, map(graph.find, leaves(trainable)), VariableType.VARIABLE)
