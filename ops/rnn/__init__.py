"""`sd.rnn`: recurrent cells, and layers that run them over time. A state of None is zeros."""

from samediff.ops.rnn.gated import *
from samediff.ops.rnn.lstm import *
