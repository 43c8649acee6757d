"""Rough costs of elementwise work, in vector instructions."""

_CHEAP = """
    absolute add bitwise_and bitwise_or bitwise_xor cast ceil conjugate equal floor fma
    greater greater_equal invert left_shift less less_equal multiply negative not_equal right_shift
    rint signbit subtract trunc where
"""
_SHORT = {
    "after": 0,
    "chain_product": 2,
    "mutual_product": 3,
    "maximum": 3,
    "minimum": 3,
    "sign": 3,
}
_DIVIDING = {"divide": 6, "chain_quotient": 8, "sqrt": 8, "floor_divide": 30, "remainder": 30}
_ELEMENTARY = """
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh cos cosh erf erfc exp expm1 hypot log log1p
    power sin sinh tan tanh
"""

# Every elementwise primitive that has a lowering, by op_name.
WEIGHTS = (
    dict.fromkeys(_CHEAP.split(), 1) | _SHORT | _DIVIDING | dict.fromkeys(_ELEMENTARY.split(), 24)
)
