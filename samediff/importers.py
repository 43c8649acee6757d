"""Other frameworks' models as ordinary graphs. Each format's code loads on first use."""

from collections.abc import Mapping, Sequence

from samediff.extras import import_extra
from samediff.formats.importing.builder import DeclaredShape, Source, read_source
from samediff.formats.importing.guard import guarded
from samediff.formats.importing.known import remembering
from samediff.same_diff import SameDiff


def import_onnx(
    source: Source,
    backend: str = "native",
    *,
    input_shapes: Mapping[str, DeclaredShape] | None = None,
    trainable: bool | Sequence[str] = False,
) -> SameDiff:
    """An ONNX model, from a path, bytes or a `ModelProto`. Tensors keep their names.

    `input_shapes` replaces the declared shapes of inputs. `trainable` lists constants to make
    variables; True picks all initialisers that are arrays of floats.
    """
    import_extra("onnx", "onnx")
    from samediff.formats.onnx.reader import Reader

    sd = SameDiff(backend)
    with guarded(), remembering():
        Reader(source).read(sd.graph, input_shapes, trainable)
    return sd


def import_tensorflow(
    source: Source,
    backend: str = "native",
    *,
    input_shapes: Mapping[str, DeclaredShape] | None = None,
    outputs: Sequence[str] | None = None,
    trainable: bool | Sequence[str] = False,
    seed: int = 0,
) -> SameDiff:
    """A frozen, binary GraphDef, from a path or bytes. Tensors are called `node`, `node:1`, ...

    `input_shapes` replaces the declared shapes of placeholders. With `outputs`, only what they need
    is imported. `trainable` lists constants to make variables; True picks all arrays of floats.
    """
    from samediff.formats.tensorflow import import_graph

    sd = SameDiff(backend, seed=seed)
    with guarded(), remembering():
        import_graph(read_source(source), sd.graph, input_shapes or {}, outputs, trainable)
    return sd


def import_flatbuffers(
    source: Source,
    backend: str = "native",
    *,
    input_shapes: Mapping[str, DeclaredShape] | None = None,
) -> SameDiff:
    """A model that Java's SameDiff saved, from a path or bytes, ready for `fit` to go on.

    `input_shapes` replaces the declared shapes of placeholders.
    """
    from samediff.formats.flatbuffers import import_model

    sd = SameDiff(backend)
    with guarded(), remembering():
        import_model(read_source(source), sd.training_state, input_shapes or {})
    return sd
