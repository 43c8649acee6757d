"""`sd.math`: elementwise functions and mathematical reductions."""

from samediff.ops.linalg.determinants import matrix_determinant as matrix_determinant
from samediff.ops.linalg.systems import matrix_inverse as matrix_inverse
from samediff.ops.math.distances import *
from samediff.ops.math.elementwise import *
from samediff.ops.math.logic import *
from samediff.ops.math.matrices import *
from samediff.ops.math.merging import *
from samediff.ops.math.reductions import *
from samediff.ops.math.special import *
from samediff.ops.math.statistics import *
