"""The table of rules. Their keywords are TensorFlow's attributes, with TensorFlow's defaults."""

from samediff.formats.importing.rules import Rules

# These repeat the dtypes and the number of the inputs.
_DESCRIPTIVE = (
    "N", "SrcT", "T", "TI", "T_threshold", "Taxis", "Tblock_shape", "Tcond", "Tcrops", "Tdim",
    "Tidx", "Tin", "Tindex", "Tindices", "Tlabels", "Tlen", "Tmultiples", "Tnumsegments",
    "Tpaddings", "Tparams", "Tperm", "Tsegmentids", "Tshape", "Tshift", "U", "element_dtype",
    "index_type", "Index", "shape_type",
)  # fmt: skip
# These choose how TensorFlow computes a result, or what it says when it cannot.
_ADVISORY = (
    "bad_indices_policy", "config", "config_proto", "executor_type", "grad_a", "grad_b", "grad_x",
    "grad_y", "output_shapes", "parallel_iterations", "sparse_gradient", "summarize",
    "use_cudnn_on_gpu", "validate_indices",
)  # fmt: skip

RULES = Rules("TensorFlow", without_effect=frozenset(_DESCRIPTIVE + _ADVISORY))
