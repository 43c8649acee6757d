"""Which op made a NaN or an infinity.

The search goes backward from the faulty elements, and follows only the elements that went into
them. So a NaN that a mask, an index or a zero cotangent discarded is never blamed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from samediff.autodiff.gradients import gradients
from samediff.diagnostics.contributions import contributions
from samediff.diagnostics.reports import Finding, Report, describe_op, describe_site
from samediff.diagnostics.tape import Entry, Tape
from samediff.graph.dtypes import Array, is_complex
from samediff.graph.function import DifferentialFunction
from samediff.graph.site import Site
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.control import Loop
from samediff.passes.plan import Request
from samediff.runtime.feeds import FeedReader, require_inputs

# The primitives of gradient rules, by the arithmetic that a reader knows them as.
_PLAIN_NAMES = {
    "chain_product": "multiply",
    "chain_quotient": "divide",
    "mutual_product": "multiply",
    "_contract": "matrix product",
}
_MOST_OPERANDS = 4


@dataclass(frozen=True)
class Fault:
    """The first place where the user's `op`, or its gradient if `backward`, made a faulty value.

    `primitive` gave `value` at `element` of its result, from these elements of its `operands`.
    `iteration` has the step of each loop around it, from 0. If the value was fed or stored, `op`
    is None and `name` is that of the placeholder, variable or constant.
    """

    name: str
    op: DifferentialFunction | None
    site: Site | None
    primitive: str
    element: tuple[int, ...]
    value: Any
    backward: bool = False
    iteration: tuple[int, ...] = ()
    operands: Sequence[Array] = ()

    def finding(self) -> Finding:
        value = _number(self.value)
        place = f" at {list(self.element)}" if self.element else ""
        if self.op is None:
            return f"{self.primitive} {self.name!r} holds {value}{place}", describe_site(self.site)
        when = f"in the {'backward' if self.backward else 'forward'} pass"
        if self.iteration:
            when += f", at loop iteration {', '.join(map(str, self.iteration))}"
        shown = [*map(_numbers, self.operands[:_MOST_OPERANDS])]
        shown += ["..."] * (len(self.operands) > _MOST_OPERANDS)
        who = f"{'the gradient of ' * self.backward}{describe_op(self.op)}"
        sum_ = f"{self.primitive}({', '.join(shown)}) = {value}{place}"
        return f"{who} made {value} {when}", [*describe_site(self.site), sum_]


@dataclass(frozen=True, repr=False)
class NanReport(Report):
    """Of the `size` elements of `subject`, `nans` are NaN and `infinities` are infinite.

    `faults` are in the order of the run, so an overflow comes before the NaN that it led to.
    """

    subject: str
    size: int
    nans: int
    infinities: int
    faults: Sequence[Fault]

    @property
    def is_finite(self) -> bool:
        return not self.nans and not self.infinities

    def headline(self) -> str:
        subject = self.subject[0].upper() + self.subject[1:]
        if self.is_finite:
            return f"{subject} is finite on these feeds."
        kinds = {"NaN": self.nans, "infinite": self.infinities}
        if self.size == 1:
            return f"{subject} is {'NaN' if self.nans else 'infinite'}."
        counts = " and ".join(f"{kind} in {count:,}" for kind, count in kinds.items() if count)
        return f"{subject} is {counts} of {self.size:,} elements."

    def findings(self) -> Sequence[Finding]:
        return [fault.finding() for fault in self.faults]


def _number(value: Any) -> str:
    return f"{complex(value) if np.iscomplexobj(value) else float(value):.6g}"


def _numbers(values: Array) -> str:
    if values.size < 2:
        return "".join(str(x) if values.dtype.kind in "biu" else _number(x) for x in values) or "-"
    if is_complex(values.dtype):
        return f"{values.size:,} values up to {_number(abs(values).max())} in size"
    return f"{values.size:,} values from {_number(values.min())} to {_number(values.max())}"


def explain_nan(
    ys: Sequence[SDVariable],
    wrt: Sequence[SDVariable],
    feeds: Mapping[SDVariable, Any],
    training: bool,
    *,
    only_gradients: bool = False,
    checkpoints: bool = False,
) -> NanReport:
    """The report on the first that is not finite: of `ys`, then of their gradients for `wrt`.

    With `checkpoints`, loops keep theirs, which saves memory but hides their backward iterations.
    """
    subjects = [] if only_gradients else [(y.label, y) for y in ys]
    with ys[0].graph.aside():
        found = gradients(ys, wrt) if wrt else []
    subjects += [(f"the gradient for {x.label}", g) for x, g in zip(wrt, found)]
    request = Request(list(feeds), [y for _, y in subjects], {}, training)
    require_inputs(request.inputs, request.outputs)
    tape = Tape(request, FeedReader(request.inputs).checked(list(feeds.values())), checkpoints)
    with np.errstate(all="ignore"):
        for (subject, _), result in zip(subjects, tape.results):
            faulty, nans = ~np.isfinite(result), int(np.isnan(result).sum())
            if faulty.any():
                faults = _trace(tape.entries, result, faulty)
                return NanReport(subject, result.size, nans, int(faulty.sum()) - nans, faults)
    return NanReport(subjects[0][0], tape.results[0].size, 0, 0, [])


def _trace(entries: Mapping[int, Entry], result: Array, faulty: Array) -> list[Fault]:
    suspects = {id(result): faulty}
    # Going backward, each earlier fault of an op replaces its later one.
    faults: dict[Any, tuple[Entry, Array]] = {}
    for key, entry in reversed(list(entries.items())):
        if key not in suspects:
            continue
        chosen, is_nan = suspects.pop(key), np.isnan(entry.result)
        for mask, wants_nan in ((chosen & ~is_nan, False), (chosen & is_nan, True)):
            if not mask.any():
                continue
            causes, is_new = _causes(entry, np.asarray(mask), wants_nan)
            for array, cause in causes:
                suspects[id(array)] = suspects.get(id(array), False) | cause
            # An array without an entry is a nameless constant, such as the -inf of a mask.
            if is_new or any(id(array) not in entries for array, _ in causes):
                op = entry.op
                place = (op.source, op.backward, wants_nan) if op else entry.leaf
                faults.pop(place, None)
                faults[place] = entry, np.asarray(mask)
    return [_fault(entry, mask) for entry, mask in reversed(faults.values())]


def _contributions(entry: Entry, chosen: Array) -> list[Array]:
    if isinstance(entry.op, Loop):
        return [np.asarray(row) for row in chosen]
    return contributions(entry.op, entry.arrays, chosen) if entry.op else []


def _causes(entry: Entry, chosen: Array, are_nan: bool) -> tuple[list[tuple[Array, Array]], bool]:
    """The faulty elements behind the chosen ones, and whether this op made the fault itself."""
    used = list(zip(entry.arrays, _contributions(entry, chosen)))

    def having(test: np.ufunc) -> list[tuple[Array, Array]]:
        return [(x, found) for x, mask in used if (found := mask & test(x)).any()]

    inherited = having(np.isnan if are_nan else np.isinf)
    return (inherited, False) if inherited else (having(np.isinf), True)


def _fault(entry: Entry, mask: Array) -> Fault:
    element = tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))
    value, op = entry.result[element], entry.op
    if op is None:
        leaf = entry.leaf
        assert leaf is not None
        site = leaf.graph.leaf_sites.get(leaf)
        return Fault(leaf.name, None, site, leaf.variable_type.value, element, value)
    one = np.zeros(mask.shape, bool)
    one[element] = True
    operands = [x[used] for x, used in zip(entry.arrays, _contributions(entry, one))]
    user, primitive = op.source or op, _PLAIN_NAMES.get(op.op_name, op.op_name.lstrip("_"))
    where = op.backward, entry.iteration
    return Fault(user.own_name, user, user.site, primitive, element, value, *where, operands)
