"""SameDiff: the front through which a graph is built, inspected and run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from samediff import ops
from samediff.autodiff import gradients, transforms
from samediff.autodiff.loss import loss_variables
from samediff.diagnostics import gradient_check
from samediff.errors import ArgumentError, ShapeError
from samediff.front.base_ops import BaseOps
from samediff.front.edits import Edits
from samediff.front.explanations import Explanations
from samediff.graph.dtypes import FLOAT32, Array, DataType, as_dtype, is_inexact
from samediff.graph.graph import Graph
from samediff.graph.scope import current_scope
from samediff.graph.shapes import as_int, declared_shape
from samediff.graph.site import callers_site
from samediff.graph.trees import leaves
from samediff.graph.types import TensorType
from samediff.graph.variable import (
    Feeds,
    Operand,
    Reference,
    SDVariable,
    VariableType,
    constant,
    to_array,
)
from samediff.initializers import Initializer, initial_values
from samediff.namespaces import Bound, Namespace, bound
from samediff.ops import control_flow, tensor_array
from samediff.runtime.feeds import fed_placeholders
from samediff.runtime.function import Function
from samediff.runtime.session import Session
from samediff.training import (
    History,
    Listener,
    Metric,
    TrainingConfig,
    TrainingState,
    evaluation,
    loop,
)
from samediff.training.data import Data

References = Reference | Sequence[Reference]


class SameDiff(BaseOps, Edits, Explanations):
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

    def __init__(self, backend: str = "native", *, seed: int = 0) -> None:
        if not 0 <= as_int(seed, "seed") < 2**64:
            raise ArgumentError(f"seed must be from 0 to 2**64 - 1, not {seed}")
        self.graph = Graph(seed)
        self.graph.front = self
        self.training_state = TrainingState(self.graph)
        self._session = Session(self.graph, backend)
        self._base_ops = Namespace(ops.base, self.graph)
        self._rng = np.random.default_rng(seed)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """The base ops: `sd.sum`, `sd.concat` and the rest."""
        if name.startswith("_"):
            raise AttributeError(name)
        op: Callable[..., Any] = getattr(self._base_ops, name)
        return op

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *dir(self._base_ops)]

    @property
    def backend(self) -> str:
        return self._session.backend

    # Leaves.

    def placeholder(
        self,
        name: str,
        dtype: DTypeLike = "float32",
        shape: Sequence[int | str | None] | None = None,
    ) -> SDVariable:
        """An input. Each axis is a size, a name, or None or -1; without `shape`, any rank fits."""
        described = TensorType(as_dtype(dtype), None if shape is None else declared_shape(shape))
        return self._leaf(name, described, VariableType.PLACEHOLDER)

    def var(
        self,
        name: str | None = None,
        array: ArrayLike | None = None,
        *,
        shape: int | Sequence[int] | None = None,
        init: str | float | Initializer | None = None,
        dtype: DTypeLike | None = None,
    ) -> SDVariable:
        """A trainable array: a copy of `array`, or one of `shape` (float32 zeros by default).

        `init` is a scheme such as "xavier" or "relu", a number, or `f(rng, shape)`.
        """
        if not isinstance(name, str | None):
            raise ArgumentError("a variable's name comes first", "Write sd.var(name, array).")
        if (array is None) == (shape is None) or (array is not None and init is not None):
            raise ArgumentError(f"variable {name!r} needs an array, or else a shape and an init")
        if shape is not None:
            sizes = declared_shape(shape)
            if not all(isinstance(size, int) for size in sizes):
                raise ShapeError(f"variable {name!r} cannot have an open axis, as in {shape}")
            array = initial_values(0.0 if init is None else init, tuple(map(int, sizes)), self._rng)
            dtype = FLOAT32 if dtype is None else dtype
        return self._stored(name, array, dtype, VariableType.VARIABLE)

    def constant(
        self, value: ArrayLike, name: str | None = None, *, dtype: DTypeLike | None = None
    ) -> SDVariable:
        """A copy of `value` that is not trained."""
        return self._stored(name, value, dtype, VariableType.CONSTANT)

    def _stored(
        self, name: str | None, value: Any, dtype: DTypeLike | None, role: VariableType
    ) -> SDVariable:
        array = to_array(value, None if dtype is None else as_dtype(dtype))
        with self.graph.reentered():
            if role is VariableType.CONSTANT and current_scope().is_private:
                return constant(array)  # A composite or a do_diff is being expanded.
        return self._leaf(name, TensorType(array.dtype, array.shape), role, array)

    def _leaf(
        self,
        name: str | None,
        described: TensorType,
        role: VariableType,
        value: Array | None = None,
    ) -> SDVariable:
        leaf = self.graph.add_leaf(name, described, role, value)
        self.graph.leaf_sites[leaf] = callers_site()
        return leaf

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
        outputs: References,
        updates: Mapping[Any, Operand] | None = None,
        *,
        training: bool = False,
    ) -> Function:
        """A callable from arrays for `inputs` to the values of `outputs`.

        `updates` maps variables to their next values, which are stored when a call succeeds.
        """
        return self._session.function(self._variables(inputs), outputs, updates or {}, training)

    # Gradients.

    def set_loss_variables(self, *losses: References) -> None:
        """Make the loss the sum of all elements of `losses`."""
        self.graph.set_loss_variables(leaves(losses))

    def get_loss_variables(self) -> list[str]:
        return [y.name for y in loss_variables(self.graph)]

    def calculate_gradients(
        self, feeds: Feeds | None, *wrt: References, training: bool = False
    ) -> dict[str, Array]:
        """The loss's gradient for each of `wrt`, by name; by default for every trainable one."""
        return dict(zip(*self._session.run(feeds, (), wrt, training)))

    def calculate_gradients_and_outputs(
        self,
        feeds: Feeds | None,
        outputs: References,
        wrt: References = (),
        *,
        training: bool = False,
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """What `calculate_gradients` and `output` give, in that order, from one pass."""
        wanted = _as_tuple(outputs)
        named = list(zip(*self._session.run(feeds, wanted, _as_tuple(wrt), training)))
        return dict(named[len(wanted) :]), dict(named[: len(wanted)])

    def gradients(
        self,
        y: References,
        xs: References,
        cotangents: Operand | Sequence[Operand] | None = None,
        *,
        name: str | None = None,
    ) -> list[SDVariable]:
        """For each of `xs`, the gradient of the sum of `y`, as a variable like any other.

        `cotangents` weight the elements of `y`, which gives a vector-Jacobian product.
        """
        weights = None if cotangents is None else _paired_with(y, cotangents)
        return gradients.gradients(self._variables(y), self._variables(xs), weights, name)

    @overload
    def jvp(
        self, y: Reference, x: References, tangent: Any, *, name: str | None = None
    ) -> SDVariable: ...
    @overload
    def jvp(
        self, y: Sequence[Reference], x: References, tangent: Any, *, name: str | None = None
    ) -> list[SDVariable]: ...
    def jvp(self, y: References, x: References, tangent: Any, *, name: str | None = None) -> Any:
        """The derivative of `y` as `x` moves along `tangent`. Each may also be a list."""
        found = gradients.jvp(
            self._variables(y), self._variables(x), _paired_with(x, tangent), name
        )
        return _like(y, found)

    def jacobian(self, y: Reference, x: Reference, *, name: str | None = None) -> SDVariable:
        """The gradient of each element of `y`, with shape `y.shape + x.shape`."""
        (y, x) = self._variables([y, x])
        return gradients.jacobian(y, x, name)

    def hessian(self, y: Reference, x: Reference, *, name: str | None = None) -> SDVariable:
        """The second derivatives of the sum of `y`, with shape `x.shape + x.shape`."""
        return self.jacobian(self.gradients(y, x)[0], x, name=name)

    def hvp(self, y: Reference, x: References, v: Any, *, name: str | None = None) -> Any:
        """The Hessian of the sum of `y` times `v`, without forming it; shaped like `x`.

        Given lists for `x` and `v`, it gives a list.
        """
        return _like(x, self.gradients(self.gradients(y, x), x, _paired_with(x, v), name=name))

    def vmap(
        self,
        function: Callable[..., Any],
        in_axes: int | Sequence[int | None] = 0,
        out_axes: int | Sequence[int] = 0,
    ) -> Callable[..., Any]:
        """`function` on each example along `in_axes` (None: shared), stacked along `out_axes`."""
        return bound(transforms.vmap(function, in_axes, out_axes), self.graph)

    def checkpoint(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, but its gradient computes its inner values again instead of keeping them."""
        return bound(transforms.checkpoint(function), self.graph)

    def custom_gradient(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a function that returns `(y, grad)`, where `grad(g)` gives its gradients."""
        return bound(transforms.custom_gradient(function), self.graph)

    def check_gradients(
        self,
        feeds: Feeds | None = None,
        *wrt: References,
        step: float = 1e-5,
        rtol: float = 1e-5,
        atol: float = 1e-6,
        max_elements: int = 1000,
    ) -> bool:
        """Compare the loss's gradients with central differences, in float64. Raise if they differ.

        By default it checks every trainable variable and float feed, at up to `max_elements` each.
        """
        fed = fed_placeholders(self.graph, feeds)
        floats = [x for x in fed if is_inexact(x.dtype)]
        gradient_check.check_gradients(
            loss_variables(self.graph),
            self._variables(leaves(wrt)) or [*self.graph.trainable(), *floats],
            fed,
            self.backend,
            step=step,
            rtol=rtol,
            atol=atol,
            max_elements=max_elements,
        )
        return True

    # Training.

    def fit(
        self,
        data: Data,
        epochs: int = 1,
        *,
        config: TrainingConfig | None = None,
        validation: Data | None = None,
        validation_frequency: int = 1,
        listeners: Listener | Sequence[Listener] = (),
        progress: bool | None = None,
        **settings: Any,
    ) -> History:
        """Train for `epochs` more epochs on a dict of arrays, or on an iterable of such batches.

        `settings` change fields of `config`, such as `updater=` and `batch_size=`; by default that
        is the one used last. A progress bar shows by default on a terminal.

        >>> from samediff.training import Sgd
        >>> sd = SameDiff()
        >>> loss = (sd.var("w", 0.0) - sd.placeholder("x", "float64", (None,))) ** 2
        >>> sd.fit({"x": [4.0]}, epochs=3, updater=Sgd(0.25)).loss
        [16.0, 4.0, 1.0]
        """
        with self._explaining_bad_steps():
            return loop.fit(
                self,
                data,
                epochs,
                config,
                settings,
                validation,
                validation_frequency,
                listeners,
                progress,
            )

    def evaluate(
        self, data: Data, *metrics: Metric, batch_size: int | None = None
    ) -> dict[str, Any]:
        """The loss and the scores of `metrics` by name. Defaults are those of the last `fit`."""
        return evaluation.evaluate(self.training_state, self.backend, data, metrics, batch_size)

    def _variables(self, references: References) -> list[SDVariable]:
        return [self.graph.find(x) for x in _as_tuple(references)]


def _as_tuple(references: References) -> tuple[Reference, ...]:
    single = isinstance(references, SDVariable | str) or not isinstance(references, Iterable)
    return (references,) if single else tuple(references)  # type: ignore[return-value]


def _like(references: References, found: list[SDVariable]) -> Any:
    return found[0] if isinstance(references, SDVariable | str) else found


def _paired_with(references: References, values: Any) -> Sequence[Any]:
    """One value for a single variable, or the list of them for a list."""
    return [values] if isinstance(references, SDVariable | str) else list(values)
