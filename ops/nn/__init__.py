"""`sd.nn`: activations and the layers of neural networks."""

from samediff.ops.nn.activations import *
from samediff.ops.nn.layers import *
