"""`sd.cnn`: convolution, pooling and other ops on images. Channels come last by default."""

from samediff.ops.cnn.convolution import *
from samediff.ops.cnn.pooling import *
from samediff.ops.cnn.rearranging import *
