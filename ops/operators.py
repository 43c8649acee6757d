"""Fills the seam through which SDVariable's operators and methods reach the ops."""

import numpy as np

from samediff.graph.seams import operators
from samediff.ops import base, dispatch, math, sizes
from samediff.ops.base import indexing, products, reductions, updating
from samediff.ops.primitives import arithmetic

operators.update(dispatch.UFUNCS)
operators.update({name: getattr(base, name) for name in dir(base)})
operators.update(
    at=updating.At,
    cast=dispatch.FUNCTIONS[np.astype],
    clip=dispatch.FUNCTIONS[np.clip],
    dot=products.numpy_dot,
    function=dispatch.call_function,
    getitem=indexing.index_into,
    imag=arithmetic.imag,
    known_sizes=sizes.known_sizes,
    max=reductions.max,
    min=reductions.min,
    real=arithmetic.real,
    size_value=sizes.size_value,
    squared_difference=math.squared_difference,
    std=dispatch.FUNCTIONS[np.std],
    take=indexing.take,
    ufunc=dispatch.call_ufunc,
    var=dispatch.FUNCTIONS[np.var],
)
