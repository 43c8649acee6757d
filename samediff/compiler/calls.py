"""How compiled code and Python agree on an op that is called back.

The code passes the op's number and a frame: the values of its symbols, then the addresses of its
arguments, then those of its results. Both follow from the plan alone, so code from the disk cache
needs nothing else.
"""

from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, Size, unknowns
from samediff.graph.trees import leaves
from samediff.ops.primitives.control import nested_ops
from samediff.passes.plan import Plan


def numbered_ops(plan: Plan) -> list[DifferentialFunction]:
    return list(nested_ops(plan.ops))


def frame_symbols(op: DifferentialFunction) -> list[Atom]:
    sizes = [size for x in (*op.args, *op.outputs) for size in x.sizes]
    sizes += [leaf for leaf in leaves(list(op.__dict__.values())) if isinstance(leaf, Size)]
    return sorted({atom for size in sizes for atom in unknowns(size)}, key=lambda atom: atom.serial)
