"""Every op, on both executors. The rows are in cases/, one table for each family."""

import numpy as np
import pytest

from samediff import DifferentialFunction
from samediff.graph.composite import CompositeOp
from samediff.ops.primitives.control import nested_ops
from samediff.passes.expand import expand
from tests.ops.table import Built, all_cases, check_in_double_precision, check_in_single_precision

CASES = all_cases()
# Taken before the docstring examples define ops of their own.
OPS = dict(DifferentialFunction.registry)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_double_precision_with_open_sizes(case, backend):
    check_in_double_precision(case, backend)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_single_precision_with_declared_sizes(case, backend):
    check_in_single_precision(case, backend)


def test_every_op_has_a_row():
    """A composite must be called by a row. A primitive must be in the expansion of one."""
    covered = set()
    for case in CASES:
        built = Built(case, "numpy", [np.asarray(x) for x in case.inputs], open_sizes=False)
        plan = expand(built.function.request, [a.shape for a in built.arrays])
        covered |= built.op_names | {op.op_name for op in nested_ops(plan.ops)}
    missing = [
        name
        for name, op in OPS.items()
        if op.__module__.startswith("samediff.") and name not in covered and not _is_helper(op)
    ]
    assert missing == []


def _is_helper(op):
    """A private composite, which only the bodies and rules of other composites call."""
    return issubclass(op, CompositeOp) and op.definition.__name__.startswith("_")
