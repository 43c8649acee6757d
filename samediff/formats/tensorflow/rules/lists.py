"""TensorArrays and TensorLists. A flow, like a list, is one state of our TensorArray."""

from samediff.formats.dataflow.nodes import Opaque
from samediff.formats.dataflow.translation import Value
from samediff.formats.importing.builder import DeclaredShape
from samediff.formats.importing.known import holds_sizes, size, sizes
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import INT64, DataType
from samediff.graph.variable import SDVariable
from samediff.ops import base
from samediff.ops.control_flow import scan
from samediff.ops.tensor_array import TensorArray, tensor_array


@RULES("TensorArrayV3", op="tensor_array")
def create(
    count: SDVariable,
    *,
    dtype: DataType,
    element_shape: DeclaredShape = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
    tensor_array_name: str = "",
) -> list[Value]:
    if element_shape is None or -1 in element_shape:
        return [Opaque(), tensor_array(dtype, count, dynamic_size)]
    return [Opaque(), _of_zeros(dtype, count, list(element_shape), dynamic_size)]


def _of_zeros(dtype: DataType, count: SDVariable, shape: list[object], grows: bool) -> TensorArray:
    """TensorFlow reads an unwritten slot as zeros if it knows their shape."""
    return tensor_array(dtype, count, grows).unstack(base.zeros([size(count), *shape], dtype))


@RULES("TensorArrayWriteV3", op="tensor_array_write")
def write(_: Opaque, index: SDVariable, x: SDVariable, array: TensorArray) -> TensorArray:
    return array.write(index, x)


@RULES("TensorArrayScatterV3", op="tensor_array_scatter")
def scatter(_: Opaque, indices: SDVariable, x: SDVariable, array: TensorArray) -> TensorArray:
    return array.scatter(indices, x)


@RULES("TensorArraySplitV3", op="tensor_array_split")
def split(_: Opaque, x: SDVariable, lengths: SDVariable, array: TensorArray) -> TensorArray:
    return array.split(x, lengths)


@RULES("TensorArrayReadV3", op="tensor_array_read")
def read(_: Opaque, index: SDVariable, array: TensorArray, *, dtype: object = None) -> SDVariable:
    return array.read(index)


@RULES("TensorArrayGatherV3", op="tensor_array_gather")
def gather(
    _: Opaque,
    indices: SDVariable,
    array: TensorArray,
    *,
    dtype: object = None,
    element_shape: DeclaredShape = None,
) -> SDVariable:
    return array.gather(indices)


@RULES("TensorArrayConcatV3", op="tensor_array_concat")
def concat(
    _: Opaque, array: TensorArray, *, dtype: object = None, element_shape_except0: object = None
) -> list[SDVariable]:
    slots = base.range(array.size())
    lengths = scan(lambda _, i: (None, base.size_at(array.read(i), 0)), None, slots)[1]
    return [array.concat(), lengths.astype(INT64)]


@RULES("TensorArraySizeV3", op="tensor_array_size")
def length(_: Opaque, array: TensorArray) -> SDVariable:
    return array.size()


@RULES("TensorArrayCloseV3")
def _close(_: Opaque) -> list[Value]:
    return []


@RULES("TensorListReserve")
def _reserve(shape: SDVariable, count: SDVariable, *, element_dtype: DataType) -> TensorArray:
    if not holds_sizes(shape):
        return tensor_array(element_dtype, count)
    return _of_zeros(element_dtype, count, list(sizes(shape)), grows=True)


@RULES("EmptyTensorList")
def _empty(shape: SDVariable, most: SDVariable, *, element_dtype: DataType) -> TensorArray:
    return tensor_array(element_dtype)


@RULES("TensorListFromTensor", op="tensor_array_unstack")
def _from_tensor(x: SDVariable, shape: SDVariable) -> TensorArray:
    return tensor_array(x.dtype).unstack(x)


@RULES("TensorListScatter", "TensorListScatterV2")
def _from_rows(
    x: SDVariable, indices: SDVariable, shape: SDVariable, count: SDVariable | None = None
) -> TensorArray:
    least = base.max(indices, initial=-1) + 1
    total = least if count is None else base.scalar_max(least, count)
    return _of_zeros(x.dtype, total, list(x.sizes[1:]), grows=True).scatter(indices, x)


@RULES("TensorListSplit")
def _from_pieces(x: SDVariable, shape: SDVariable, lengths: SDVariable) -> TensorArray:
    return tensor_array(x.dtype).split(x, lengths)


@RULES("TensorListSetItem")
def _set_item(
    array: TensorArray,
    index: SDVariable,
    x: SDVariable,
    *,
    resize_if_index_out_of_bounds: bool = False,
) -> TensorArray:
    written = TensorArray(array.flow, resize_if_index_out_of_bounds).write(index, x)
    return array.with_flow(written.flow)


@RULES("TensorListStack", op="tensor_array_stack")
def _stack(array: TensorArray, shape: SDVariable, *, num_elements: int = -1) -> SDVariable:
    return array.stack() if num_elements == -1 else array.gather(base.range(num_elements))


@RULES("TensorListConcat", "TensorListConcatV2")
def _join(
    array: TensorArray, *shapes: SDVariable, element_shape: object = None
) -> list[SDVariable]:
    return concat(Opaque(), array)


RULES("TensorListGetItem")(lambda array, index, shape: array.read(index))
RULES("TensorListGather")(lambda array, indices, shape: array.gather(indices))
RULES("TensorListLength")(lambda array: array.size())
RULES("TensorListPushBack")(lambda array, x: array.write(array.size(), x))
RULES("TensorListScatterIntoExistingList")(lambda array, x, indices: array.scatter(indices, x))
