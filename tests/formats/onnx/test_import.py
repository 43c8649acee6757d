"""What an imported graph is like, what is refused, and forms of ops that ONNX's tests leave out."""

import numpy as np
import pytest

from samediff import SameDiff, VariableType, import_onnx
from samediff.errors import (
    FileFormatError,
    NewerFileError,
    UnknownNameError,
    UnsupportedError,
    UnsupportedOpsError,
)
from samediff.graph.sizes import named_size
from tests.formats.onnx.exports import assert_same, onnx, session_for
from tests.ops.table import normal


def model_of(text, opset=18, functions=""):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} main {text} {functions}")


def floats(*shape, seed=0):
    return normal(*shape, seed=seed).astype("float32")


DENSE = """(float[batch, 2] x) => (float[batch, 2] y)
<float[2, 2] w = {1, 2, 3, 4}, float s = {2}> {
    add = MatMul(x, w)
    scaled = Mul(add, s)
    y = Sum(scaled, x, x)
}"""


def test_names_shapes_gradients_and_files(tmp_path, backend):
    sd = import_onnx(model_of(DENSE).SerializeToString(), backend, trainable=True)
    assert (sd.inputs(), sd.outputs(), sd["y"].shape) == (["x"], ["y"], ("batch", 2))
    assert sd.get_op("add").op_name == "matmul" and sd.get_op("add").onnx_names == ("MatMul",)
    assert [sd[name].variable_type for name in "ws"] == [
        VariableType.VARIABLE,
        VariableType.CONSTANT,
    ]
    sd.save(tmp_path / "dense.sd")
    for graph in (sd, SameDiff.load(tmp_path / "dense.sd", backend)):
        assert graph.output({"x": [[1, 0]]})["y"].tolist() == [[4, 4]]
        assert graph.calculate_gradients({"x": [[1, 0]]})["w"].tolist() == [[2, 2], [0, 0]]


def test_input_shapes_can_be_replaced():
    assert import_onnx(model_of(DENSE), input_shapes={"x": (5, 2)})["y"].shape == (5, 2)
    with pytest.raises(UnknownNameError, match="no input named 'z'"):
        import_onnx(model_of(DENSE), input_shapes={"z": (5, 2)})


def test_shape_arithmetic_becomes_symbolic_sizes():
    text = """(float[b, t, 6] x) => (float[?, ?, ?] y, float[?, ?, ?] z)
    <int64 one = {1}, int64[1] zero = {0}, int64[1] two = {2}, int64[1] rest = {-1},
     int64[1] three = {3}> {
        shape = Shape(x)
        t = Gather(shape, one)
        ts = Unsqueeze(t, zero)
        doubled = Mul(ts, two)
        last = Slice(shape, two, three)
        half = Div(last, two)
        target = Concat <axis = 0> (rest, doubled, half)
        y = Reshape(x, target)
        open = Equal(target, rest)
        kept = Where(open, one, target)
        z = Expand(y, kept)
    }"""
    sd = import_onnx(model_of(text), "numpy")
    assert sd["y"].sizes == sd["z"].sizes == (named_size("b"), 2 * named_size("t"), 3)
    assert sd["target"].eval({"x": floats(2, 4, 6)}).tolist() == [-1, 8, 3]


def test_one_error_lists_all_unsupported_ops():
    text = """(bool c, float[2] x) => (float[2] y) {
        a = local.Odd(x)
        b = local.Wrapper(a)
        y = If(c) <then_branch = t () => (float[2] r) { r = local.Odd(b) },
                   else_branch = e () => (float[2] r) { r = Unheard(b) }>
    }"""
    wrapper = (
        '<domain: "local", opset_import: ["local" : 1]> Wrapper (x) => (y) { y = local.Odd(x) }'
    )
    with pytest.raises(UnsupportedOpsError, match=r"local.Odd \(3\), Unheard \(1\)"):
        import_onnx(model_of(text, functions=wrapper))


@pytest.mark.parametrize(
    ("node", "error", "message"),
    [
        ("Relu <slope = 2.0> (x)", UnsupportedError, "'slope'"),
        ("RandomNormalLike <seed = 2.0> (x)", UnsupportedError, "'seed'"),
        ("Cast <to = 8> (x)", UnsupportedError, "STRING"),
        ('Softmax <axis = "last"> (x)', FileFormatError, "wrong type"),
        ("Add(x)", FileFormatError, "1 inputs"),
        ("Concat(x, x)", FileFormatError, "'axis'"),
        ("Add(x, missing)", FileFormatError, "'missing'"),
    ],
)
def test_a_bad_node_is_named(node, error, message):
    with pytest.raises(error, match=f"(?s){message}.*while importing the .* node 'y'"):
        import_onnx(model_of(f"(float[2] x) => (float[2] y) {{ y = {node} }}"))


def test_damaged_and_foreign_files_are_refused():
    data = model_of(DENSE).SerializeToString()
    for bad in (b"", data[:20], data[: len(data) // 2], data[:-1], b"PK\x03\x04 a zip", b"{}"):
        with pytest.raises(FileFormatError, match="truncated or is not an ONNX model"):
            import_onnx(bad)
    with pytest.raises(NewerFileError, match="opset 99"):
        import_onnx(model_of(DENSE, 99))


def test_external_data_stays_in_the_models_folder(tmp_path):
    folder, model = tmp_path / "model", model_of(DENSE)
    folder.mkdir()
    data = np.float32([9, 1, 2, 3, 4]).tobytes()
    for path in (folder / "w.bin", tmp_path / "outside.bin"):
        path.write_bytes(data)
    (folder / "short.bin").write_bytes(data[:-1])
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")

    def stored_in(location):
        tensor = model.graph.initializer[0]
        del tensor.float_data[:], tensor.external_data[:]
        tensor.data_location = tensor.EXTERNAL
        for key, value in {"location": location, "offset": "4", "length": "16"}.items():
            tensor.external_data.add(key=key, value=value)
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        return folder / "m.onnx"

    assert import_onnx(stored_in("w.bin"))["w"].get_arr().tolist() == [[1, 2], [3, 4]]
    with pytest.raises(FileFormatError, match="by its path"):
        import_onnx(stored_in("w.bin").read_bytes())
    outside = dict.fromkeys(
        ["../outside.bin", "link.bin", str(tmp_path / "outside.bin")], "outside"
    )
    for location, cause in (outside | {"short.bin": "truncated", "none": "no such file"}).items():
        with pytest.raises(FileFormatError, match=f"stored in .*, .*{cause}"):
            import_onnx(stored_in(location))


def test_functions_take_attributes_and_may_not_recurse():
    text = """(float[2] x) => (float[2] y) { a = local.F <k = 0.5> (x)  y = local.F(a) }"""
    header = (
        '<domain: "local", opset_import: ["" : 18, "local" : 1]> F <k: float = 0.25> (x) => (y)'
    )
    sd = import_onnx(
        model_of(text, 18, header + "{ y = LeakyRelu <alpha: float = @k> (x) }"), "numpy"
    )
    assert sd["y"].eval({"x": [-8, 8]}).tolist() == [-1, 8]
    with pytest.raises(FileFormatError, match="calls itself"):
        import_onnx(model_of(text, 18, header + "{ y = local.F(x) }"))


DOUBLING = """(int64 n, float[2] x) => (float[2] y, float[?, 2] ys)
<bool yes = {1}, float most = {9}> {
    y, ys = Loop(n, yes, x) <body = b (i, go, v) => (on, w, u) {
        w = Add(v, v)
        u = Mul(v, x)
        total = ReduceSum <keepdims = 0> (w)
        on = CONDITION
    }>
}"""


@pytest.mark.parametrize(("condition", "steps"), [("Identity(go)", 5), ("Less(total, most)", 2)])
def test_loops_run_and_have_gradients(condition, steps, backend):
    sd = import_onnx(model_of(DOUBLING.replace("CONDITION", condition)), backend)
    gradient = sd.gradients(["y", "ys"], "x")[0]
    ys, slope = sd.output({"n": 5, "x": [1, 2]}, "ys", gradient).values()
    assert ys.tolist() == [[2**i, 4 * 2**i] for i in range(steps)]
    assert slope.tolist() == [2**steps + 2 * x * (2**steps - 1) for x in (1, 2)]


@pytest.mark.parametrize("condition", ["Identity(go)", "Less(i, one)"])
def test_a_loop_variable_may_grow(condition):
    text = f"""(int64 n, float[m] x) => (float[?] y) <bool yes = {{1}}, int64 one = {{1}}> {{
        y = Loop(n, yes, x) <body = b (i, go, v) => (on, w) {{
            w = Concat <axis = 0> (v, x)
            on = {condition}
        }}>
    }}"""
    sd = import_onnx(model_of(text), "numpy").dup()
    assert sd["y"].eval({"n": 2, "x": [1, 2]}).tolist() == [1, 2] * 3


def test_a_condition_on_weights_follows_them():
    text = """() => (float y) <float w = {1}, float zero = {0}> {
        c = Greater(w, zero)
        y = If(c) <then_branch = t () => (r) { r = Add(w, w) },
                   else_branch = e () => (r) { r = Neg(w) }>
    }"""
    sd = import_onnx(model_of(text), "numpy", trainable=["w"])
    sd["w"].set_array(-3)
    assert sd["y"].eval() == 3


def test_the_logarithm_of_a_sum_of_exponentials_keeps_small_terms():
    text = "(float[2] x) => (y) { e = Exp(x)  s = ReduceSum <keepdims = 0> (e)  y = Log(s) }"
    y = import_onnx(model_of(text), "numpy")["y"]
    assert y.eval({"x": [0, -30]}) == pytest.approx(np.exp(-30), rel=1e-6, abs=0)
    assert y.eval({"x": [0, 1000]}) == 1000


def test_a_float16_softmax_may_be_longer_than_float16_counts():
    sd = import_onnx(model_of("(float16[n] x) => (y) { y = Softmax(x) }"), "numpy")
    assert set(sd["y"].eval({"x": np.zeros(2**17)})) == {2**-17}


def test_a_long_computation_of_a_shape_needs_no_recursion():
    steps = " ".join(f"s{i + 1} = Neg(s{i})" for i in range(1000))
    text = f"(float[n, 2] x) => (y) {{ s0 = Shape(x) {steps} y = ConstantOfShape(s1000) }}"
    assert import_onnx(model_of(text))["y"].shape == ("n", 2)


IMAGE = floats(2, 4, 5, 6)
# The opset, the nodes from x to y, and the other inputs. onnxruntime is the reference.
FORMS = [
    (9, "y = Slice <starts = [1, -3], ends = [100, -1], axes = [1, 3]> (x)", {}),
    (9, "y = Softmax <axis = 1> (x)", {}),
    (9, "y = Clip <min = -0.5> (x)", {}),
    (9, "y = Pad <pads = [0, 0, 1, -1, 0, 0, -2, 2], value = 3.0> (x)", {}),
    (9, "y, i = TopK <k = 2, axis = 2> (x)", {}),
    (9, "a = Unsqueeze <axes = [0, 2]> (x)  y = Squeeze <axes = [2]> (a)", {}),
    (9, "a, y = Split <axis = 1, split = [1, 3]> (x)", {}),
    (10, 'y = Resize <mode = "linear"> (x, s)', {"s": np.float32([1, 1, 2, 1.5])}),
    (18, 'y = Resize <mode = "nearest"> (x, "", s)', {"s": np.float32([1, 1, 2, 0.5])}),
    (
        18,
        "y = Slice(x, a, b, c, d)",
        {"a": [-1, -99], "b": [-(2**63), -999], "c": [3, 2], "d": [-2, -1]},
    ),
    (18, "y = Reshape(x, s)", {"s": [0, -1, 3]}),
    (18, "y = Expand(x, s)", {"s": [3, 1, 1, 5, 1]}),
    (18, "y = ReduceMean <keepdims = 0> (x, a)", {"a": [-1, 1]}),
    (
        18,
        "y = Conv <group = 2, strides = [2, 1], pads = [1, 0, 2, 1]> (x, w)",
        {"w": floats(6, 2, 3, 2)},
    ),
    (
        18,
        'y = ConvTranspose <strides = [2, 2], auto_pad = "SAME_LOWER"> (x, w)',
        {"w": floats(4, 2, 3, 3)},
    ),
    (18, "a, y = MaxPool <kernel_shape = [2, 3], storage_order = 1> (x)", {}),
    (
        18,
        "y = AveragePool <kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1,"
        " count_include_pad = 1> (x)",
        {},
    ),
    (
        18,
        "y = RoiAlign <output_height = 2> (x, r, i)",
        {"r": np.float32([[0, 1, 5, 4], [2, 2, 3, 9]]), "i": [1, 0]},
    ),
    (
        18,
        "s = SplitToSequence <axis = 1> (x)  y = ConcatFromSequence <axis = 0, new_axis = 1> (s)",
        {},
    ),
    (
        18,
        "y = If(c) <then_branch = t () => (r) { r = Concat <axis = 1> (x, x) },"
        " else_branch = e () => (r) { r = Neg(x) }>",
        {"c": True},
    ),
    (
        18,
        "z = ReduceSum <keepdims = 0> (x, a)  y, h, c = LSTM <hidden_size = 2,"
        ' direction = "bidirectional", clip = 1.5> (z, w, r, "", n)',
        {"a": [2], "w": floats(2, 8, 6), "r": floats(2, 8, 2), "n": np.int32([2, 1, 2, 1])},
    ),
]


def form_of(opset, nodes, others, as_constants):
    model, feeds = model_of(f"(float[n, 4, h, w] x) => (y) {{ {nodes} }}", opset), {"x": IMAGE}
    for name, value in others.items():
        tensor = onnx.numpy_helper.from_array(np.asarray(value), name)
        if as_constants:
            model.graph.initializer.append(tensor)
        else:
            feeds[name] = np.asarray(value)
            declared = onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
            model.graph.input.append(declared)
    return model, feeds


@pytest.mark.parametrize("as_constants", [True, False], ids=["constants", "feeds"])
@pytest.mark.parametrize("form", FORMS, ids=[row[1][:30] for row in FORMS])
def test_forms_agree_with_onnxruntime(form, as_constants):
    model, feeds = form_of(*form, as_constants)
    expected = session_for(model.SerializeToString()).run(None, feeds)
    assert_same(import_onnx(model, "numpy").output(feeds).values(), expected)
