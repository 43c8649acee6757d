"""Lossy codecs for sharing gradients, in ND4J's wire format: `sd.compression`.

Encoding sends at most one threshold's worth of each element and keeps the rest as a residual.
Decoding adds what was sent to an array. Neither has a gradient.
"""

from samediff.ops.compression.bitmap import *
from samediff.ops.compression.threshold import *
