"""Dataflow graphs in the manner of TensorFlow 1, which SameDiff's files follow too."""
