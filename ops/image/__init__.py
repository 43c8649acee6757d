"""`sd.image`: colours, resizing, cropping and boxes. Images are (..., height, width, channels)."""

from samediff.ops.image.boxes import *
from samediff.ops.image.colors import *
from samediff.ops.image.resizing import *
