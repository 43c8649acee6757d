"""Every op, on both executors. The rows are in cases/, one table for each family."""

import re
from dataclasses import replace

import numpy as np
import pytest

from samediff import DifferentialFunction
from samediff.graph.composite import CompositeOp
from samediff.ops.primitives.control import nested_ops
from tests.ops.table import Built, all_cases, check

CASES = all_cases()
# Taken before the docstring examples define ops of their own.
OPS = dict(DifferentialFunction.registry)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_row(case):
    check(case)


def test_every_op_has_a_row():
    """A composite must be called by a row. A primitive must be in the expansion of one."""
    missing = {
        name
        for name, op in OPS.items()
        if op.__module__.startswith("samediff.") and not _is_helper(op)
    }
    # Derivatives are slow to expand, and only those of these rows have primitives of their own.
    differentiated = [
        case for case in CASES if re.match(r"det|checkpoint|cholesky|eigvals\(", str(case))
    ]
    for case in [*(replace(case, order=0) for case in CASES), *differentiated]:
        built = Built(case, "numpy", [np.asarray(x) for x in case.inputs], open_sizes=False)
        missing -= built.op_names | {op.op_name for op in nested_ops(built.plan().ops)}
    assert missing == set()


def _is_helper(op):
    """A private composite, which only the bodies and rules of other composites call."""
    return issubclass(op, CompositeOp) and op.definition.__name__.startswith("_")
