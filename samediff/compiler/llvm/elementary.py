"""Elementary functions on float32 and float64 scalars and vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from samediff.compiler.llvm.values import Value


def _from_c(name: str, *operands: Value) -> Value:
    return operands[0].builder.by_lane(name, *operands)


_C_NAMES = {"power": "pow", "arctan2": "atan2"}
_C_NAMES |= {f"arc{f}{h}": f"a{f}{h}" for f in ("sin", "cos", "tan") for h in ("", "h")}
_C_NAMES |= {f"{f}{h}": f"{f}{h}" for f in ("sin", "cos", "tan") for h in ("", "h")}
_C_NAMES |= {name: name for name in ("exp", "expm1", "log", "log1p", "erf", "erfc", "hypot")}

# By the op_name of the elementwise primitive.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    op_name: partial(_from_c, name) for op_name, name in _C_NAMES.items()
}
