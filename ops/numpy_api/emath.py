"""`np.emath`. Its results are always complex here, because a dtype cannot depend on data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from samediff.graph.dtypes import COMPLEX64, FLOAT64, is_inexact, promote
from samediff.graph.variable import SDVariable, as_variables
from samediff.ops.dispatch import implements


def _on_complex(function: Callable[..., Any]) -> Callable[..., Any]:
    def continued(*operands: Any) -> Any:
        variables: list[SDVariable] = [*as_variables(operands)[1]]
        common = promote(*(x.type.promotes_as for x in variables))
        dtype = promote(common if is_inexact(common) else FLOAT64, COMPLEX64)
        return function(*(x.astype(dtype) for x in variables))

    return continued


for _name in ("arccos", "arcsin", "arctanh", "log", "log10", "log2", "power", "sqrt"):
    implements(getattr(np.emath, _name))(_on_complex(getattr(np, _name)))
implements(np.emath.logn)(_on_complex(lambda n, x: np.log(x) / np.log(n)))
