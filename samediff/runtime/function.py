"""A compiled function: the variants of one request, and the choice among them at each call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from samediff.errors import DTypeError, GraphError, SameDiffError
from samediff.graph.dtypes import Array, is_complex
from samediff.graph.graph import Graph
from samediff.graph.scope import require_present
from samediff.graph.shapes import require_same_shape
from samediff.graph.trees import with_leaves
from samediff.graph.variable import SDVariable, VariableType
from samediff.ops.meta_op import MetaOp
from samediff.passes.expand import expand
from samediff.passes.plan import Plan, Request
from samediff.runtime import compiling
from samediff.runtime.feeds import FeedReader, require_inputs

if TYPE_CHECKING:
    from samediff.runtime.inspection import Profile

Run = Callable[[tuple[Any, ...]], tuple[Array, ...] | None]
Variant = tuple[tuple[int | None, ...], ...]

_MOST_VARIANTS = 64


class Executor(Protocol):
    @property
    def plan(self) -> Plan: ...

    @property
    def run(self) -> Run:
        """The outputs; or None, with nothing done, unless the arrays are just what it takes."""


class Function:
    """Call it with one array for each input. It compiles on the first call and follows edits.

    The result is an array if one output was asked for, and a tuple if a list was.
    """

    def __init__(
        self, graph: Graph, request: Request, backend: Callable[[Plan], Executor], single: bool
    ) -> None:
        self.request = request
        self._graph, self._backend, self._single = graph, backend, single
        self._other_mode: Function | None = None
        self._start_over()

    def _start_over(self) -> None:
        request = self.request
        for x in (*request.inputs, *request.outputs, *request.updates.values()):
            require_present(x)
        for target, value in request.updates.items():
            _check_update(target, value)
        require_inputs(request.inputs, [*request.outputs, *request.updates.values()])
        self._feeds = FeedReader(request.inputs)
        self._plans: dict[Variant, Plan | None] = {}
        self._variants: dict[Variant, Executor] = {}
        self._run: Run = _nothing_compiled
        self._version = self._graph.version

    def __call__(self, *arrays: Any, training: bool | None = None) -> Any:
        if training is not None and training != self.request.training:
            return self._in_other_mode()(*arrays)
        results = self._run(arrays) if self._version == self._graph.version else None
        if results is None:
            results = self._convert_and_run(arrays)
        return results[0] if self._single else results

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled along with its graph, and compiles again or finds its code on disk."""
        request = self.request
        rebuild = partial(self._graph.front.function, training=request.training)
        updates = {x: y if y.name else y.value for x, y in request.updates.items()}
        return rebuild, (request.inputs, self._outputs(), updates)

    def _outputs(self) -> Any:
        return self.request.outputs[0] if self._single else self.request.outputs

    def __repr__(self) -> str:
        inputs = ", ".join(f"{x.name}: {x.type}" for x in self.request.inputs)
        return f"<Function ({inputs}) -> {', '.join(y.name for y in self.request.outputs)}>"

    def _convert_and_run(self, values: tuple[Any, ...]) -> tuple[Array, ...]:
        while True:  # More than once only if another thread edits the graph meanwhile.
            feeds = self._current_feeds()
            arrays = feeds.converted(values)
            if (results := self._run(arrays)) is None:
                feeds.require_shapes(arrays)
                self._run = run = self.executor_for([array.shape for array in arrays]).run
                results = run(arrays)
            if results is not None:
                return results

    def _current_feeds(self) -> FeedReader:
        """An edit may have changed the inputs' dtypes, and makes the compiled code stale."""
        if self._version != self._graph.version:
            with compiling.lock:
                self._start_over()
        return self._feeds

    def executor_for(self, shapes: Sequence[tuple[int, ...]]) -> Executor:
        """The most general variant that takes feeds of these shapes, compiled if it is new."""
        with compiling.undisturbed():
            if self._version != self._graph.version or len(self._variants) > _MOST_VARIANTS:
                self._start_over()
            variant, plan = self._plan_for(shapes)
            if variant not in self._variants:
                self._variants[variant] = self._backend(plan)
            return self._variants[variant]

    def _plan_for(self, shapes: Sequence[tuple[int, ...]]) -> tuple[Variant, Plan]:
        *general, exact = self._variants_for(shapes)
        for variant in general:
            plan = self._general_plan(variant, shapes)
            if plan is not None and plan.sizes_for(shapes) is not None:
                return variant, plan
        self._plans[exact] = plan = self._plans.get(exact) or expand(self.request, exact)
        return exact, plan

    def _general_plan(self, variant: Variant, shapes: Sequence[tuple[int, ...]]) -> Plan | None:
        if variant not in self._plans:
            try:
                self._plans[variant] = expand(self.request, variant, example=shapes)
            except SameDiffError:  # With exact sizes it either works or fails with real numbers.
                self._plans[variant] = None
        return self._plans[variant]

    def _variants_for(self, shapes: Sequence[tuple[int, ...]]) -> Iterator[Variant]:
        """All open axes left open; then those of size 1 fixed, to broadcast; then all fixed."""
        sizes = [x.type.sizes for x in self.request.inputs]
        if not all(s is not None and all(isinstance(n, int) for n in s) for s in sizes):
            yield tuple((None,) * len(shape) for shape in shapes)
            yield tuple(tuple(1 if n == 1 else None for n in shape) for shape in shapes)
        yield tuple(shapes)

    # Inspection. Each takes example feeds, which may be left out if the inputs' ranks are declared.

    def meta_ops(self, *arrays: Any) -> list[MetaOp]:
        """The fused ops that the native code runs, each one pass over memory."""
        from samediff.runtime import inspection  # It loads the compiler.

        return inspection.meta_ops(self._plan_like(arrays))

    def program(self, *arrays: Any) -> str:
        """The loops of the native code, as text."""
        from samediff.runtime import inspection

        return inspection.program_text(self._plan_like(arrays))

    def profile(self, *arrays: Any, calls: int = 10) -> Profile:
        """The time of the native code on these feeds, by kernel and by line. Nothing is updated."""
        from samediff.runtime import inspection

        feeds = self._current_feeds().checked(arrays)
        return inspection.profile(self._plan_like(feeds), feeds, max(calls, 1))

    def _plan_like(self, values: Sequence[Any]) -> Plan:
        if not values:
            return expand(self.request, [(None,) * x.ndim for x in self.request.inputs])
        shapes = [array.shape for array in self._current_feeds().checked(values)]
        with compiling.lock:
            return self._plan_for(shapes)[1]

    def _in_other_mode(self) -> Function:
        if self._other_mode is None:
            request = replace(self.request, training=not self.request.training)
            self._other_mode = Function(self._graph, request, self._backend, self._single)
        return self._other_mode


class NestedFunction(Function):
    """Its results come in the dicts, lists and tuples of `form`."""

    def __init__(
        self, graph: Graph, request: Request, backend: Callable[[Plan], Executor], form: Any
    ) -> None:
        super().__init__(graph, request, backend, single=False)
        self._form = with_leaves(form, request.outputs)  # A copy, which the caller cannot change.

    def __call__(self, *arrays: Any, training: bool | None = None) -> Any:
        return with_leaves(self._form, super().__call__(*arrays, training=training))

    def _outputs(self) -> Any:
        return self._form


def _check_update(target: SDVariable, value: SDVariable) -> None:
    if target.variable_type is not VariableType.VARIABLE:
        role = target.variable_type.value
        raise GraphError(f"only a variable can be updated, but {target.label} is of type {role}")
    if is_complex(value.dtype) and not is_complex(target.dtype):
        raise DTypeError(f"{target.label} is {target.dtype}, but its update is {value.dtype}")
    if value.type.sizes is not None and not value.type.weak:
        with target.graph.entered():
            require_same_shape(value.sizes, target.sizes, "the update", target.label)


def _nothing_compiled(arrays: tuple[Any, ...]) -> None:
    return None
