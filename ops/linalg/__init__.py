"""Linear algebra on the last two axes, over any batch axes before them: `sd.linalg`."""

from samediff.ops.linalg.systems import *
