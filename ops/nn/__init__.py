"""`sd.nn`: activations and the layers of neural networks."""

from samediff.ops.nn.activations import *
from samediff.ops.nn.attention import *
from samediff.ops.nn.derivatives import *
from samediff.ops.nn.layers import *
from samediff.ops.nn.normalization import *
