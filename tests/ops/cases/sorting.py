import numpy as np

from samediff.ops import base
from tests.ops.table import Case, integers, normal

X, TIES = normal(4, 7), integers(0, 3, 4, 9, dtype="int32")
TABLE = np.sort(normal(9))

CASES = [
    *(Case(base.sort, np.sort, [X], {"axis": axis}) for axis in (0, None)),
    Case(base.sort, lambda x, **_: -np.sort(-x), [X], {"descending": True}),
    Case(base.argsort, lambda x: np.argsort(x, kind="stable"), [TIES]),
    Case(base.argsort, lambda x, **_: np.argsort(-x, kind="stable"), [TIES], {"descending": True}),
    # Too long to be sorted by counting.
    Case(base.argsort, lambda x: np.argsort(x, kind="stable"), [integers(0, 50, 300)]),
    Case(base.searchsorted, np.searchsorted, [TABLE, X]),
    Case(base.searchsorted, np.searchsorted, [np.sort(TIES[0]), TIES], {"side": "right"}),
]
