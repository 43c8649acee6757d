"""The names, inputs and weights of an imported graph."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from samediff.errors import (
    UnknownNameError,
    suggest,
)
from samediff.formats.atomic import PathLike
from samediff.graph.dtypes import Array, DataType, is_inexact
from samediff.graph.editing import set_role
from samediff.graph.graph import Graph
from samediff.graph.shapes import declared_shape
from samediff.graph.trees import leaves
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType, as_variable, to_array
from samediff.ops.base import identity

type Source = PathLike | bytes
type DeclaredShape = Sequence[int | str | None] | None


def read_source(source: Source) -> bytes:
    """The bytes of a model that is given as a path or as bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    return Path(source).read_bytes()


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
