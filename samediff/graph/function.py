"""DifferentialFunction: an op in a graph, with its rules for dtypes, shapes, values and slopes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from fractions import Fraction
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from samediff.errors import (
    ArgumentError,
    DTypeError,
    GradientError,
    SameDiffError,
    ShapeError,
    UnsupportedError,
)
from samediff.graph.dtypes import Array, DataType, as_dtype, promote
from samediff.graph.scope import Recorder, Scope
from samediff.graph.seams import formats
from samediff.graph.shapes import broadcast_shapes
from samediff.graph.site import Site
from samediff.graph.sizes import Dim, Shape, Size, Symbol, named_size, sources, unknowns
from samediff.graph.trees import leaves
from samediff.graph.types import TensorType
from samediff.graph.variable import Operand, SDVariable, VariableType, as_variables, variables_in

if TYPE_CHECKING:
    from samediff.graph.replay import Replayer

Gradients = Sequence[SDVariable | None]
# An axis of None is one that only the data reveals.
OutputShapes = Sequence[Sequence[Dim | None] | None]

NO_DERIVATIVE_HINT = "Give it a do_diff, or wrap it in sd.stop_gradient to treat it as a constant."

_serials = count()


class OpType(Enum):
    """SameDiff's families of ops."""

    CUSTOM = auto()
    SCALAR = auto()
    PAIRWISE = auto()
    TRANSFORM = auto()
    REDUCE = auto()
    LOGIC = auto()
    GRID = auto()
    META = auto()


@dataclass_transform(eq_default=False, kw_only_default=True)
class _Properties:
    """Keyword arguments become attributes; annotations in the class declare them."""

    def __init__(self, *placement: Any, **properties: Any) -> None:
        self.__dict__.update(properties)
        if placement:
            self._record_in(*placement)

    def _record_in(self, sd: Any, *operands: Operand) -> None:
        raise NotImplementedError

    @property
    def properties(self) -> dict[str, Any]:
        """The op's settings, by name."""
        return dict(self.__dict__)


class DifferentialFunction(_Properties):
    """A node of the graph. Subclass it to define an op; call an instance to record it.

    >>> class Scale(DifferentialFunction):
    ...     op_name = "scale"
    ...     factor: float
    ...     def compute(self, x):
    ...         return [self.factor * x]
    ...     def do_diff(self, grads):
    ...         return [self.factor * grads[0]]
    >>> sd = SameDiff()
    >>> Scale(factor=3.0)(sd.constant([1.0, 2.0])).eval().tolist()
    [3.0, 6.0]

    As in SameDiff, an op that is given a graph and its arguments records itself.

    >>> Scale(sd, sd.constant(2.0), factor=4.0).output.eval().item()
    8.0
    """

    # Slots hold the node's place in its graph, which leaves `__dict__` to the properties.
    __slots__ = ("args", "backward", "outputs", "own_name", "scope", "serial", "site", "source")

    op_name: ClassVar[str] = ""
    op_type: ClassVar[OpType] = OpType.CUSTOM
    registry: ClassVar[dict[str, type[DifferentialFunction]]] = {}
    # The library's own ops, which a user's op of the same name hides in `registry`.
    built_in: ClassVar[dict[str, type[DifferentialFunction]]] = {}

    if TYPE_CHECKING:

        def __init__(self, *placement: Any, **properties: Any) -> None:
            self.args: tuple[SDVariable, ...]
            self.outputs: tuple[SDVariable, ...]
            self.own_name: str
            self.scope: Scope
            # Its place among ops. An edit may put it between two others.
            self.serial: int | Fraction
            self.site: Site | None
            # For an op that the library derived: the user's op, and whether from its gradient.
            self.source: DifferentialFunction | None
            self.backward: bool

    def __init_subclass__(cls) -> None:
        if "op_name" in vars(cls):
            cls.registry[cls.op_name] = cls
            if cls.__module__.startswith("samediff."):
                cls.built_in.setdefault(cls.op_name, cls)
        elif not cls.__module__.startswith("samediff."):
            cls.op_name = cls.__name__
            cls.registry[cls.op_name] = cls

    # The rules that a subclass gives.

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        """One dtype for each output, without arrays. By default the arguments' common dtype."""
        return [promote(*dtypes)]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        """One shape for each output, or one for all. By default the arguments' broadcast shape."""
        return [broadcast_shapes(*shapes)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        """The outputs as NumPy computes them. It must not write to `arrays`."""
        raise UnsupportedError("it has no `compute`")

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        """Record one gradient for each argument (None for zero), given those of the outputs."""
        raise GradientError("it has no derivative", NO_DERIVATIVE_HINT)

    def expand(self) -> Sequence[SDVariable] | None:
        """Record the same results with simpler ops; None if this op is a primitive."""
        return None

    @property
    def differentiable_args(self) -> Sequence[SDVariable]:
        """The arguments that gradients flow to."""
        return self.args

    def infer(self) -> Sequence[TensorType]:
        """The types of the outputs, from those of the arguments."""
        dtypes = self.calculate_output_data_types([x.dtype for x in self.args])
        if any(x.type.sizes is None for x in self.args):
            return [TensorType(as_dtype(dtype), None) for dtype in dtypes]
        shapes = list(map(_with_symbols, self.calculate_output_shape([x.sizes for x in self.args])))
        shapes *= len(dtypes) if len(shapes) == 1 else 1
        if len(shapes) != len(dtypes):
            raise ShapeError(f"it gives {len(shapes)} shapes for {len(dtypes)} dtypes")
        return [TensorType(as_dtype(dtype), shape) for dtype, shape in zip(dtypes, shapes)]

    # Recording.

    def __call__(self, *operands: Operand, name: str | None = None) -> Any:
        """Record this op on `operands`. The result is a variable, or a tuple if there are more."""
        outputs = self.apply(*operands, name=name)
        return outputs[0] if len(outputs) == 1 else outputs

    def apply(self, *operands: Operand, name: str | None = None) -> tuple[SDVariable, ...]:
        """Record a copy of this op on `operands`, and return all of its outputs."""
        scope, args = as_variables(operands)
        return scope.root.record(self.placed(scope, args), name)

    def _record_in(self, sd: Any, *operands: Operand) -> None:
        graph = None if isinstance(sd, SDVariable) else getattr(sd, "graph", None)
        if not isinstance(graph, Recorder):
            op = type(self).__name__
            raise DTypeError(
                f"{op} takes its properties by keyword, and its arguments only after a graph",
                f"Write {op}()(x) or {op}(sd, x).output.",
            )
        if len(operands) == 1 and isinstance(operands[0], list | tuple) and variables_in(operands):
            operands = tuple(operands[0])
        with graph.reentered():
            scope, args = as_variables(operands)
        self._place(scope, args)
        self.outputs = scope.root.record(self, self.__dict__.pop("name", None))

    def placed(self, scope: Scope, args: tuple[SDVariable, ...]) -> Self:
        op = self.with_properties(self.__dict__)
        op._place(scope, args)
        return op

    def _place(self, scope: Scope, args: tuple[SDVariable, ...]) -> None:
        self.scope, self.args, self.outputs = scope, args, ()
        self.own_name, self.site, self.source, self.backward = "", None, None, False

    def with_properties(self, properties: dict[str, Any]) -> Self:
        """An unrecorded op of the same class."""
        op = object.__new__(type(self))
        op.__dict__.update(properties)
        return op

    def add_outputs(self, types: Sequence[TensorType]) -> tuple[SDVariable, ...]:
        added = tuple([SDVariable(self.scope, t, VariableType.ARRAY, self) for t in types])
        if not self.outputs:
            self.serial = next(_serials)
        self.outputs += added
        for output in added:
            claim_sizes(output, output.type)
        return added

    def replay(self, replayer: Replayer) -> Sequence[SDVariable | None]:
        """Record this op again, on the replayer's counterparts of its arguments."""
        op = self.with_properties(replayer.properties(self))
        return op.apply(*[replayer.variable(x) for x in self.args])

    # The node in its graph.

    @property
    def is_built_in(self) -> bool:
        return type(self).__module__.startswith("samediff.")

    def arg(self, i: int = 0) -> SDVariable:
        return self.args[i]

    @property
    def larg(self) -> SDVariable:
        return self._pair()[0]

    @property
    def rarg(self) -> SDVariable:
        return self._pair()[1]

    def _pair(self) -> tuple[SDVariable, ...]:
        if len(self.args) != 2:
            raise self.blame(ArgumentError(f"it has {len(self.args)} arguments, not two"))
        return self.args

    @property
    def output_variables(self) -> tuple[SDVariable, ...]:
        return self.outputs

    @property
    def output(self) -> SDVariable:
        return self.outputs[0]

    @property
    def onnx_names(self) -> tuple[str, ...]:
        """The ONNX ops that are imported as this one."""
        return tuple(formats["foreign_names"]("onnx", self.op_name))

    @property
    def tensorflow_names(self) -> tuple[str, ...]:
        """The TensorFlow ops that are imported as this one."""
        return tuple(formats["foreign_names"]("tensorflow", self.op_name))

    def replace_arg(self, i: int, variable: SDVariable | str) -> None:
        """Read argument `i` from `variable`, and infer everything downstream again."""
        self.output.graph.replace_arg(self, i, variable)

    def dependencies(self) -> Iterable[SDVariable]:
        """What must exist before this op runs: its arguments, and what reveals its sizes."""
        if not self.__dict__:
            return self.args
        sizes = [leaf for leaf in leaves([*self.__dict__.values()]) if type(leaf) is Size]
        return [*self.args, *(x for size in sizes for x in sources(size))] if sizes else self.args

    def revealed_sizes(self) -> Iterator[tuple[int, int, Symbol]]:
        """The output, axis and symbol of each size that is known only once this op has run."""
        for i, output in enumerate(self.outputs):
            for axis, size in enumerate(output.type.sizes or ()):
                for atom in unknowns(size):
                    if isinstance(atom, Symbol) and atom.source is output:
                        yield i, axis, atom

    # Errors.

    def arg_labels(self) -> Sequence[str]:
        return "abcdefgh" if len(self.args) > 1 else "x"

    def blame[Error: Exception](self, error: Error) -> Error:
        """Make `error` name the user's op behind this one, with its arguments and its line."""
        op = self.source or self
        if not isinstance(error, SameDiffError):  # The user's code raised it: it keeps its type.
            if op.site is not None and not hasattr(error, "__notes__"):
                error.add_note(str(self.blame(SameDiffError("raised in this op"))))
        elif op.site is not None and error.op_name is None:
            error.op_name = f"gradient of {op.op_name}" if self.backward else op.op_name
            error.context = [
                f"{role} = {x.label}  {x.type}"
                for role, x in zip(op.arg_labels(), op.args)
                if x.name or not x.type.weak
            ]
            error.context.append(f"built at {op.site.with_code}")
        return error

    def __repr__(self) -> str:
        return f"<{self.op_name} {getattr(self, 'own_name', '')!r}>"


class Revealed(Symbol):
    """A size that only running an op reveals. The first output that has it becomes its source."""


def claim_sizes(output: SDVariable, described: TensorType) -> None:
    for size in described.sizes or ():
        if type(size) is Size and isinstance(size.atom, Revealed) and size.atom.source is None:
            size.atom.source = output


def _with_symbols(shape: Sequence[Dim | None] | None) -> Shape | None:
    def size(n: Dim | str | None) -> Dim:
        if isinstance(n, str):
            return named_size(n)
        return Revealed().size if n is None else n if isinstance(n, Size) else int(n)

    return None if shape is None else tuple(map(size, shape))
