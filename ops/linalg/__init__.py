"""Linear algebra on the last two axes, over any batch axes before them: `sd.linalg`."""

from samediff.ops.linalg.decompositions import *
from samediff.ops.linalg.determinants import *
from samediff.ops.linalg.least_squares import *
from samediff.ops.linalg.norms import *
from samediff.ops.linalg.powers import *
from samediff.ops.linalg.structure import *
from samediff.ops.linalg.systems import *
from samediff.ops.linalg.tensors import *
