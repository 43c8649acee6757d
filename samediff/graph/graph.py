"""The user's graph: named variables and the ops between them, inferred as they are recorded."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from samediff.errors import (
    DTypeError,
    GraphError,
    ShapeError,
    UnknownNameError,
    suggest,
)
from samediff.graph.conversion import convert
from samediff.graph.dtypes import UINT64, Array, DataType
from samediff.graph.editing import Edit, check_loss, check_trainable, replace_arg
from samediff.graph.function import DifferentialFunction
from samediff.graph.inference import infer_downstream
from samediff.graph.listing import Listing, Readers
from samediff.graph.names import Names, is_in_scope
from samediff.graph.replay import provenance
from samediff.graph.scope import Recorder, require_present
from samediff.graph.site import Site, callers_site
from samediff.graph.types import TensorType, format_shape
from samediff.graph.variable import Feeds, Reference, SDVariable, VariableType


class Graph(Recorder):
    """Holds what the user recorded. `version` changes whenever compiled code would go stale."""

    # Set by whoever runs this graph.
    evaluate: Callable[[SDVariable, Feeds | None, bool], Array]
    # The SameDiff that holds this graph. A variable is pickled as a name in it.
    front: Any

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.names = Names()
        self.variables = Listing()
        self.ops: list[DifferentialFunction] = []
        self.readers = Readers(self.ops)
        self.losses: list[SDVariable] = []
        self.declared_outputs: list[SDVariable] = []
        # The lines that declared placeholders, variables and constants. Files do not keep them.
        self.leaf_sites: dict[SDVariable, Site] = {}
        self._axis_names: set[str] = set()
        self.version = 0
        self.random_streams = 0
        # The seed, and the number of calls that have drawn random values.
        state = np.array([seed, 0], UINT64)
        self.random_state = SDVariable(
            self, TensorType(UINT64, (2,)), VariableType.VARIABLE, value=state
        )

    def record(self, op: DifferentialFunction, name: str | None) -> tuple[SDVariable, ...]:
        if op.scope.scratch:
            op.source, op.backward = provenance.get()
        else:
            op.site = callers_site()
        try:
            with op.scope.entered():
                outputs = op.add_outputs(op.infer())
        except Exception as error:
            op.blame(error)
            raise
        if not op.scope.scratch:
            self._enter_names(op, name)
        return outputs

    def _enter_names(self, op: DifferentialFunction, name: str | None) -> None:
        op.own_name = self.names.claim(name, op.op_name)
        for x in op.args:
            if x.value is not None and not x.name and not x.type.weak:
                self._list(x, self.names.claim(None, "sd_var"))
        for i, output in enumerate(op.outputs):
            stem = op.own_name.removeprefix(self.names.prefix)
            self._list(output, self.names.claim(None, f"{stem}:{i}") if i else op.own_name)
        if op.scope is self:
            self.ops.append(op)

    def _list(self, variable: SDVariable, name: str) -> None:
        variable.name = name
        if variable.scope is self:
            self.variables.enter(variable)

    def add_leaf(
        self, name: str | None, type: TensorType, role: VariableType, value: Array | None = None
    ) -> SDVariable:
        leaf = SDVariable(self, type, role, value=value)
        check_trainable(role, type.dtype, name)
        self._list(leaf, self.names.claim(name, "sd_var"))
        self._axis_names.update(axis for axis in leaf.shape or () if isinstance(axis, str))
        return leaf

    def find(self, reference: Reference) -> SDVariable:
        """The variable that a name or a variable of this graph refers to."""
        if isinstance(reference, SDVariable):
            # A user's composite may name its graph while it is being expanded elsewhere.
            if reference.scope.root is not self and not reference.scope.is_private:
                raise GraphError(f"{reference.label} belongs to another graph")
            require_present(reference)
            return reference
        if not isinstance(reference, str):
            raise DTypeError(f"expected a variable or its name, not {reference!r:.60}")
        if reference not in self.variables:
            hint = suggest(reference, self.variables)
            raise UnknownNameError(f"the graph has no variable named {reference!r}", hint)
        return self.variables[reference]

    def in_scope(self, scope: str) -> list[SDVariable]:
        return [x for name, x in self.variables.items() if is_in_scope(name, scope)]

    def covered_by(self, name: str) -> list[SDVariable]:
        """The variable of this name, and those in the name scope of this name."""
        own = [self.variables[name]] if name in self.variables else []
        return own + self.in_scope(name) or [self.find(name)]

    def variable_or_axis(self, name: str) -> SDVariable | str:
        if name not in self._axis_names:
            return self.find(name)
        if name in self.variables:
            raise GraphError(
                f"{name!r} is the name of both a variable and an axis",
                f"Use sd[{name!r}] for the one, and x.sizes for the other.",
            )
        return name

    def placeholders(self) -> list[SDVariable]:
        return [x for x in self.variables.values() if x.variable_type is VariableType.PLACEHOLDER]

    def trainable(self) -> list[SDVariable]:
        return [x for x in self.variables.values() if x.variable_type is VariableType.VARIABLE]

    def outputs(self) -> list[SDVariable]:
        """The declared ones; else the results that no op reads."""
        consumed = {x for op in self.ops for x in op.args}
        unread = [y for op in self.ops for y in op.outputs if y not in consumed]
        return list(self.declared_outputs) or unread

    def set_loss_variables(self, references: Iterable[Reference]) -> None:
        losses = list(dict.fromkeys(map(self.find, references)))
        for loss in losses:
            check_loss(loss, loss.dtype)
        self.losses = losses

    # Edits. Each is checked in full before anything changes.

    def rename(self, variable: SDVariable, name: str) -> None:
        require_present(variable)
        if self.names.prefix + name == variable.name:
            return
        name = self.names.claim(name, "")
        self.names.taken.discard(variable.name)
        self._list(variable, name)
        if variable.creator is not None and variable is variable.creator.output:
            variable.creator.own_name = name
        self.version += 1

    def store(self, variable: SDVariable, value: ArrayLike) -> None:
        array = fitted_array(variable, value)
        if variable.variable_type is VariableType.VARIABLE:
            stored_array(variable)[...] = array  # Compiled functions hold on to this memory.
            return
        with Edit.of(self) as edit:
            edit.set_leaf(variable, "value", array.copy())

    def types_with(self, dtypes: Mapping[SDVariable, DataType]) -> dict[SDVariable, TensorType]:
        """The types that would change if these variables had these dtypes."""
        return infer_downstream(self, {x: x.type._replace(dtype=d) for x, d in dtypes.items()})

    def convert_data_types(self, dtypes: Mapping[SDVariable, DataType]) -> None:
        for leaf, dtype in dtypes.items():
            if leaf.creator is not None:
                raise GraphError(
                    f"{leaf.label} is computed, so its dtype follows from its arguments",
                    "Convert the placeholders, variables and constants that it depends on.",
                )
            check_trainable(leaf.variable_type, dtype, leaf.name)
        types = self.types_with(dtypes)
        for leaf, dtype in dtypes.items():
            leaf.value = None if leaf.value is None else leaf.value.astype(dtype)
        self.retype(types)

    def replace_arg(self, op: DifferentialFunction, i: int, replacement: Reference) -> None:
        replace_arg(op, i, self.find(replacement))

    def retype(self, types: Mapping[SDVariable, TensorType]) -> None:
        for variable, described in types.items():
            variable.type = described
        self.version += 1


def stored_array(variable: SDVariable) -> Array:
    if variable.value is None:
        role = variable.variable_type.value
        raise GraphError(f"{variable.label} stores no array: it is of type {role}")
    return variable.value


def fitted_array(variable: SDVariable, value: ArrayLike) -> Array:
    """`value` as an array that `variable` can store."""
    array = convert(value, stored_array(variable).dtype, f"the array for {variable.label}")
    if array.shape != variable.sizes:
        raise ShapeError(
            f"{variable.label} has shape {format_shape(variable.sizes)},"
            f" but the array has shape {format_shape(array.shape)}"
        )
    return array
