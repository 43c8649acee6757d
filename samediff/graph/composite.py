"""Composites: ops that are one function over simpler ops.

A call records a single node. Its dtypes, shapes, values and gradient all come from the function.
Annotations say which parameters are arrays: `SDVariable`, `Floating`, a `Sequence` of either, or
either `| None`. Arrays and numbers passed for them become constants. Other arguments are the op's
properties; variables nested in them (in a shape or an index) are operands too.
"""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, update_wrapper
from typing import Annotated, Any, ClassVar, overload

import numpy as np

from samediff.errors import DTypeError
from samediff.graph.dtypes import FLOAT64, DataType, is_half, is_inexact, promote, widened
from samediff.graph.function import DifferentialFunction, Gradients, OpType, OutputShapes
from samediff.graph.inference import infer_from_body, infer_with
from samediff.graph.scope import Scope, scope_of
from samediff.graph.seams import differentiation
from samediff.graph.sizes import Shape
from samediff.graph.trees import leaves, map_tree, with_leaves
from samediff.graph.types import AxisName, TensorType
from samediff.graph.variable import SDVariable, as_variable, variables_in

# All the Floating arguments of a call reach the function in one float or complex dtype, at least
# as wide as float32. If they were float16 or bfloat16, the results are rounded back.
type Floating = Annotated[SDVariable, "floating"]


@dataclass(frozen=True)
class Slot:
    """Stands for `args[index]` among a composite's properties."""

    index: int


class CustomGradient(DifferentialFunction):
    """Passes on its last `count` arguments. `rule` gives the gradients of the others."""

    op_name = "custom_gradient_marker"
    count: int
    rule: Callable[[list[SDVariable], Sequence[SDVariable], Sequence[SDVariable]], Gradients]

    @property
    def differentiable_args(self) -> Sequence[SDVariable]:
        return self.args[: -self.count]

    def infer(self) -> Sequence[TensorType]:
        return [x.type for x in self.args[-self.count :]]

    def compute(self, *arrays: Any) -> Sequence[Any]:
        return arrays[-self.count :]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return [*self.rule(grads, self.outputs, self.differentiable_args), *[None] * self.count]


class CompositeOp(DifferentialFunction):
    """The node that a call of a composite records."""

    definition: ClassVar[Composite[..., Any]]

    def arguments(self, args: Sequence[SDVariable]) -> dict[str, Any]:
        """The function's arguments by name, with `args` in the slots."""
        return {
            name: map_tree(lambda x: args[x.index] if type(x) is Slot else x, value)
            for name, value in self.__dict__.items()
        }

    def call_body(self, args: Sequence[SDVariable]) -> Any:
        return self.definition.inline(self.arguments(args))

    def expand(self) -> Sequence[SDVariable]:
        return leaves(self.call_body(self.args))

    def infer(self) -> Sequence[TensorType]:
        return infer_from_body(self, self.call_body)[0]

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        types = [
            x.type._replace(dtype=d, weak=x.type.weak and d == x.dtype)
            for x, d in zip(self.args, dtypes)
        ]
        return [t.dtype for t in infer_with(self, types)]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        types = [x.type._replace(sizes=tuple(shape)) for x, shape in zip(self.args, shapes)]
        return [t.sizes for t in infer_with(self, types)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        gradients: Gradients = differentiation["do_diff"](self, grads)
        return gradients

    def arg_labels(self) -> Sequence[str]:
        labels = {}
        for name, value in self.__dict__.items():
            slots = [leaf for leaf in leaves(value) if type(leaf) is Slot]
            for i, slot in enumerate(slots):
                labels[slot.index] = name if len(slots) == 1 else f"{name}[{i}]"
        return [labels[i] for i in range(min(len(labels), 8))]


class Composite[**P, R]:
    """A function that records itself as one op. It also takes `name=`, for its result."""

    __name__: str

    def __init__(self, function: Callable[P, R], op_name: str, op_type: OpType) -> None:
        update_wrapper(self, function)
        self.function = function
        self.rule: Callable[..., Any] | None = None
        attributes = {"op_name": op_name, "op_type": op_type, "definition": self}
        self.op_class: type[CompositeOp] = type(
            op_name.title().replace("_", ""),
            (CompositeOp,),
            attributes | {"__module__": function.__module__, "__doc__": function.__doc__},
        )

    def gradient(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a rule that replaces the gradient derived from the body.

        It is called as `rule(g, y, **arguments)`, where `g` and `y` are the gradient and the value
        of the result. It returns the gradient of each array argument, in order.
        """
        self.rule = rule
        return rule

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, *args: Any, name: str | None = None, **kwargs: Any) -> R: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = kwargs.pop("name", None)
        arguments = self._bind(args, kwargs)
        scope = scope_of(variables_in(list(arguments.values())))
        for parameter, takes_many in self._arrays.items():
            arguments[parameter] = _as_operands(arguments[parameter], takes_many, scope)
        if scope.root.expands:
            with scope.entered():
                return self.inline(arguments)
        operands: list[SDVariable] = []
        properties = {key: _frozen(value, operands) for key, value in arguments.items()}
        op = self.op_class(**properties).placed(scope, tuple(operands))
        outputs = scope.root.record(op, name)
        if self._returns_one:
            return outputs[0]
        with scope.entered():
            return with_leaves(infer_from_body(op, op.call_body)[1], outputs)

    def inline(self, arguments: dict[str, Any]) -> Any:
        """Record the body itself."""
        floating = variables_in([arguments[name] for name in self._floating])
        if not floating:
            return self._call_with_rule(arguments)
        dtype = promote(*(x.type.promotes_as for x in floating))
        dtype = dtype if is_inexact(dtype) else FLOAT64
        wide = {name: _cast_all(arguments[name], widened(dtype)) for name in self._floating}
        result = self._call_with_rule(arguments | wide)
        if not is_half(dtype):
            return result
        return map_tree(lambda y: y.astype(dtype) if y.dtype == widened(dtype) else y, result)

    def _call_with_rule(self, arguments: dict[str, Any]) -> Any:
        result = self.function(**arguments)  # type: ignore[call-arg]
        rule = self.rule
        if rule is None or not scope_of(leaves(result)).root.expands:
            return result
        arrays = [arguments[name] for name in self._arrays]
        others = {key: value for key, value in arguments.items() if key not in self._arrays}
        nested = variables_in(list(others.values()))

        def differentiate(
            grads: list[SDVariable], outputs: Sequence[SDVariable], args: Sequence[SDVariable]
        ) -> Gradients:
            supply = iter(args)

            def renew(tree: Any) -> Any:
                return map_tree(lambda x: next(supply) if isinstance(x, SDVariable) else x, tree)

            current = dict(zip(self._arrays, renew(arrays))) | dict(
                zip(others, renew(list(others.values())))
            )
            found = leaves(
                rule(with_leaves(result, grads), with_leaves(result, outputs), **current)
            )
            given = [g for g, x in zip(found, leaves(arrays), strict=True) if x is not None]
            return [*given, *[None] * len(nested)]

        marker = CustomGradient(count=len(leaves(result)), rule=differentiate)
        return with_leaves(result, marker.apply(*variables_in(arrays), *nested, *leaves(result)))

    @cached_property
    def __signature__(self) -> inspect.Signature:
        name = inspect.Parameter(
            "name", inspect.Parameter.KEYWORD_ONLY, default=None, annotation="str | None"
        )
        written = inspect.signature(self.function, annotation_format=Format.STRING)
        return written.replace(parameters=[*written.parameters.values(), name])

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function, annotation_format=Format.FORWARDREF)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return {name: p.default for name, p in self._signature.parameters.items()}

    @cached_property
    def _required(self) -> set[str]:
        return {name for name, value in self._defaults.items() if value is inspect.Parameter.empty}

    @cached_property
    def _positional(self) -> list[str]:
        parameters = self._signature.parameters.items()
        return [name for name, p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    @cached_property
    def _annotations(self) -> dict[str, str]:
        """Each annotation as it is written, without module names or `| None`."""
        written = get_annotations(self.function, format=Format.FORWARDREF)
        return {name: _spelling(annotation) for name, annotation in written.items()}

    @cached_property
    def _arrays(self) -> dict[str, bool]:
        """The parameters that take arrays, and whether each takes a sequence of them."""
        return {
            name: written.startswith("Sequence")
            for name, written in self._annotations.items()
            if name != "return" and written in _ARRAY_ANNOTATIONS
        }

    @cached_property
    def _floating(self) -> list[str]:
        return [name for name in self._arrays if "Floating" in self._annotations[name]]

    @cached_property
    def _returns_one(self) -> bool:
        return self._annotations.get("return") == "SDVariable"

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """`Signature.bind` with defaults, which is too slow to call unless it will raise."""
        given = dict(zip(self._positional, args), **kwargs)
        arguments = self._defaults | given
        if (
            len(given) != len(args) + len(kwargs)
            or len(arguments) != len(self._defaults)
            or not given.keys() >= self._required
        ):
            try:
                self._signature.bind(*args, **kwargs)
            except TypeError as error:
                raise DTypeError(f"{self.__name__}: {error}") from None
            raise DTypeError(
                f"{self.__name__}: a composite cannot have *args or **kwargs",
                "Take several arrays as one Sequence[SDVariable].",
            )
        return arguments


_ANNOTATIONS: dict[str, Any] = {"SDVariable": SDVariable, "Floating": Floating}
_ARRAY_ANNOTATIONS = {*_ANNOTATIONS, *(f"Sequence[{name}]" for name in _ANNOTATIONS)}


def _spelling(annotation: Any) -> str:
    if isinstance(annotation, str):
        return annotation.removesuffix(" | None")
    for name, kind in _ANNOTATIONS.items():
        if annotation in (kind, kind | None):
            return name
        several = Sequence[kind]  # type: ignore[valid-type]
        if annotation in (several, several | None):
            return f"Sequence[{name}]"
    return ""


def _as_operands(value: Any, takes_many: bool, scope: Scope) -> Any:
    if value is None:
        return None
    return tuple(as_variable(x, scope) for x in value) if takes_many else as_variable(value, scope)


def _cast_all(tree: Any, dtype: DataType) -> Any:
    def cast(x: SDVariable | None) -> SDVariable | None:
        return x if x is None or (x.dtype == dtype and not x.type.weak) else x.astype(dtype)

    return map_tree(cast, tree)


def _frozen(value: Any, operands: list[SDVariable]) -> Any:
    """`value` in immutable form, with its variables moved to `operands`."""
    if isinstance(value, SDVariable):
        operands.append(value)
        return Slot(len(operands) - 1)
    if isinstance(value, np.ndarray | np.integer):
        return _frozen(value.tolist(), operands)
    if type(value) in (tuple, list, range):
        return tuple([_frozen(item, operands) for item in value])
    if isinstance(value, AxisName):
        return str(value)
    if isinstance(value, slice):
        return slice(*_frozen((value.start, value.stop, value.step), operands))
    return value


@overload
def composite[**P, R](function: Callable[P, R], /) -> Composite[P, R]: ...
@overload
def composite[**P, R](
    *, op_name: str | None = None, op_type: OpType = OpType.CUSTOM
) -> Callable[[Callable[P, R]], Composite[P, R]]: ...
def composite[**P, R](
    function: Callable[P, R] | None = None,
    /,
    *,
    op_name: str | None = None,
    op_type: OpType = OpType.CUSTOM,
) -> Any:
    """Make a function of variables into an op, named after the function unless `op_name` is given.

    >>> @composite
    ... def cube(x: SDVariable) -> SDVariable:
    ...     return x * x * x
    >>> sd = SameDiff()
    >>> cube(sd.constant(2.0)).eval().item(), [op.op_name for op in sd.ops()]
    (8.0, ['cube'])
    """

    def decorate(function: Callable[P, R]) -> Composite[P, R]:
        return Composite(function, op_name or function.__name__.strip("_"), op_type)

    return decorate if function is None else decorate(function)
