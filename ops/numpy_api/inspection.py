"""NumPy's questions about an array's type, which need no data and record nothing."""

from typing import Any

import numpy as np

from samediff.graph.dtypes import DataType, as_dtype, is_complex, promote
from samediff.graph.variable import SDVariable
from samediff.ops.base.moments import size_along
from samediff.ops.dispatch import implements

implements(np.ndim)(lambda x: x.ndim)
implements(np.shape)(lambda x: x.sizes)
implements(np.iscomplexobj)(lambda x: is_complex(x.dtype))
implements(np.isrealobj)(lambda x: not is_complex(x.dtype))
implements(np.can_cast)(lambda x, to, casting="safe": np.can_cast(x.dtype, to, casting))


implements(np.size)(lambda x, axis=None: size_along(x, axis))


@implements(np.result_type)
def _result_type(*items: Any) -> DataType:
    def promotes_as(item: Any) -> Any:
        if isinstance(item, SDVariable):
            return item.type.promotes_as
        return type(item) if type(item) in (int, float, complex) else as_dtype(np.result_type(item))

    return promote(*map(promotes_as, items))
