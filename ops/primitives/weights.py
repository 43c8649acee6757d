"""Rough costs of elementwise work, in vector instructions."""

from samediff.ops.primitives import arithmetic

FUNCTION_WEIGHT = 24
_ARITHMETIC = [f.op_class.op_name for f in vars(arithmetic).values() if hasattr(f, "op_class")]
_WEIGHTS = dict.fromkeys([*_ARITHMETIC, "cast", "where", "fma"], 1) | {
    "after": 0,
    "negative": 0,
    "chain_product": 2,
    "mutual_product": 3,
    "maximum": 3,
    "minimum": 3,
    "sign": 3,
    "divide": 6,
    "chain_quotient": 8,
    "sqrt": 8,
    "floor_divide": 30,
    "remainder": 30,
}


def weight_of(op_name: str) -> int:
    return _WEIGHTS.get(op_name, FUNCTION_WEIGHT)
