"""SameDiff: the front through which a graph is built, inspected and run."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import DTypeLike

from samediff import ops
from samediff.front.base_ops import BaseOps
from samediff.front.derivatives import Derivatives
from samediff.front.edits import Edits
from samediff.front.explanations import Explanations
from samediff.front.fitting import Fitting
from samediff.front.leaves import Leaves
from samediff.front.namespaces import BASE_OPS, Bound, bound, no_such_op
from samediff.graph.dtypes import Array, DataType, as_dtype
from samediff.graph.variable import Feeds, Operand, References, SDVariable
from samediff.ops import control_flow, tensor_array
from samediff.runtime.function import Function


class SameDiff(BaseOps, Leaves, Derivatives, Fitting, Edits, Explanations):
    """A graph of arrays and ops, whose dtypes and shapes are known before any data exists.

    `backend` is "native" (compiled to machine code) or "numpy". `seed` fixes initial values and
    random ops.

    >>> sd = SameDiff()
    >>> x = sd.placeholder("x", "float32", ("batch", 2))
    >>> w = sd.var("w", np.float32([3, 4]))
    >>> loss = ((x @ w) ** 2).sum()
    >>> sd.calculate_gradients({"x": [[1, 0]]}, "w")
    {'w': array([6., 0.], dtype=float32)}
    """

    math = Bound(ops.math)
    bitwise = Bound(ops.bitwise)
    nn = Bound(ops.nn)
    cnn = Bound(ops.cnn)
    rnn = Bound(ops.rnn)
    image = Bound(ops.image)
    random = Bound(ops.random)
    loss = Bound(ops.loss)
    linalg = Bound(ops.linalg)
    fft = Bound(ops.fft)
    compression = Bound(ops.compression)

    if_cond = Bound(control_flow.if_cond)
    while_loop = Bound(control_flow.while_loop)
    scan = Bound(control_flow.scan)
    tensor_array = Bound(tensor_array.tensor_array)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """The base ops: `sd.sum`, `sd.concat` and the rest."""
        if name not in BASE_OPS:
            raise no_such_op(name, "sd", [*dir(type(self)), *BASE_OPS])
        op = vars(self)[name] = bound(BASE_OPS[name], self.graph)
        return op

    def __dir__(self) -> set[str]:
        return {*super().__dir__(), *BASE_OPS}

    def __repr__(self) -> str:
        return f"<SameDiff on {self.backend}: inputs {self.inputs()}, ops: {len(self.graph.ops)}>"

    # Dtypes.

    def calculate_output_data_types(
        self, overrides: Mapping[Any, DTypeLike] | None = None
    ) -> dict[str, DataType]:
        """Every variable's dtype, as it would be if those in `overrides` had the given ones."""
        changed = self.graph.types_with(self._dtypes(overrides or {}))
        return {name: changed.get(x, x.type).dtype for name, x in self.graph.variables.items()}

    def convert_data_types(self, dtypes: Mapping[Any, DTypeLike]) -> None:
        """Give placeholders, variables or constants other dtypes, and infer all the rest again."""
        self.graph.convert_data_types(self._dtypes(dtypes))

    def _dtypes(self, dtypes: Mapping[Any, DTypeLike]) -> dict[SDVariable, DataType]:
        return {self[key]: as_dtype(dtype) for key, dtype in dtypes.items()}

    # Running.

    def output(
        self, feeds: Feeds | None, *wanted: References, training: bool = False
    ) -> dict[str, Array]:
        """The values of `wanted` by name; by default those of `outputs()`."""
        return dict(zip(*self._session.run(feeds, wanted or (*self.outputs(),), None, training)))

    def function(
        self,
        inputs: References,
        outputs: References | dict[Any, Any],
        updates: Mapping[Any, Operand] | None = None,
        *,
        training: bool = False,
    ) -> Function:
        """A callable from arrays for `inputs` to the values of `outputs`.

        Outputs in a dict or in nested lists come back in the same form.
        `updates` maps variables to their next values, which are stored when a call succeeds.
        """
        return self._session.function(self._variables(inputs), outputs, updates or {}, training)
