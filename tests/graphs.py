"""Small ONNX models whose answers are known, and one network rewritten in the forms that exporters give."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def graph(signature, body, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> net {signature} {{ {body} }}')
    for name, values in weights.items():
        values = np.asarray(values)
        single = values.astype(np.float32) if values.dtype.kind == "f" else values
        model.graph.initializer.append(numpy_helper.from_array(single, name))
    return model


def save(model, path, contract="", **options):
    onnx.save(model, path, **options)
    if contract:
        path.with_suffix(".toml").write_text(contract, encoding="utf-8")
    return path


def affine(weights, bias, ending="Identity"):
    """Output k is `ending(Σ weights[k] · x + bias[k])`, where `weights` is [outputs, channels, height, width]."""
    outputs, *shape = np.shape(weights)
    return graph(
        f"(float[N,{','.join(map(str, shape))}] x) => (float[N,{outputs}] y)",
        f"flat = Flatten(x) sums = Gemm<transB = 1>(flat, weights, bias) y = {ending}(sums)",
        weights=np.reshape(weights, (outputs, -1)).astype(float),
        bias=np.array(bias, float),
    )


def linear(weights, bias=0):
    """The probability of class 0 is `Σ weights · x + bias`, and class 1 has the rest."""
    planes = np.array(weights, ndmin=3)
    return affine([planes, -planes], [bias, 1 - bias])


def patch_reader(size, rows, columns, channels=1):
    """A convolutional net whose class 0 rises with the brightness of one patch. Nothing else matters to it."""
    inside = np.zeros(size)
    inside[rows, columns] = 1
    return graph(
        f"(float[N,{channels},{size[0]},{size[1]}] x) => (float[N,2] y)",
        """seen = Mul(x, inside) smooth = Conv<pads = [1, 1, 1, 1]>(seen, kernel) features = Relu(smooth)
           pooled = GlobalAveragePool(features) flat = Flatten(pooled) y = Gemm(flat, dense, bias)""",
        inside=inside / inside.mean(),
        kernel=np.full((2, channels, 3, 3), 1 / 9 / channels),
        dense=[[2.0, 0], [2.0, 0]],
        bias=[-2.0, 0],
    )


def cnn_weights(channels=3, size=(24, 32)):
    rng = np.random.default_rng(0)
    return {
        "first": rng.normal(0, 0.4, (6, channels, 3, 3)),
        "second": rng.normal(0, 0.2, (8, 6, 3, 3)),
        "dense": rng.normal(0, 0.08, (8 * (size[0] // 4) * (size[1] // 4), 4)),
        "bias": np.zeros(4),
    }


def cnn(channels=3, size=(24, 32), opset=17):
    """Two convolutions and a dense head, with random weights."""
    return graph(
        f"(float[N,{channels},{size[0]},{size[1]}] x) => (float[N,4] y)",
        """a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, first) early = Relu(a)
           b = Conv<pads = [1, 1, 1, 1]>(early, second) features = Relu(b)
           pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(features)
           flat = Flatten(pooled) y = Gemm(flat, dense, bias)""",
        opset,
        **cnn_weights(channels, size),
    )


def any_size(channels=1):
    """A convolution and a pooled head, for images of any height and width."""
    rng = np.random.default_rng(0)
    return graph(
        f"(float[N,{channels},H,W] x) => (float[N,3] y)",
        """a = Conv<pads = [1, 1, 1, 1]>(x, kernel) features = Relu(a)
           pooled = GlobalAveragePool(features) flat = Flatten(pooled) y = MatMul(flat, dense)""",
        kernel=rng.normal(0, 1, (4, channels, 3, 3)),
        dense=rng.normal(0, 1, (4, 3)),
    )


def shuffled(model):
    """The same weights, each at a random place in its tensor."""
    for tensor in model.graph.initializer:
        tensor.raw_data = np.random.default_rng(0).permutation(numpy_helper.to_array(tensor).ravel()).tobytes()
    return model


def save_rewritten(original, kind, folder, contract=""):
    """An NCHW float32 network that gives logits, in another form that computes the same."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    del model.graph.value_info[:]
    _, *shape = (dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim)
    REWRITES[kind](model.graph, *shape)
    if kind == "flat":
        contract += f'\nlayout = "nchw"\nsize = {shape[1:]}'
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    return save(model, folder / f"{kind}.onnx", contract, **(external if kind == "external-data" else {}))


def _constant(net, values, dtype=np.int64):
    net.initializer.append(numpy_helper.from_array(np.array(values, dtype), f"constant{len(net.initializer)}"))
    return net.initializer[-1].name


def _before(net, shape, operator, *inputs, element=TensorProto.FLOAT, **attributes):
    name = f"before_{net.input[0].name}"
    net.node.insert(0, helper.make_node(operator, [name, *inputs], [net.input[0].name], **attributes))
    net.input[0].CopyFrom(helper.make_tensor_value_info(name, element, shape))


def _after(net, operator, *inputs, rank=2, **attributes):
    net.node.append(helper.make_node(operator, [net.output[0].name, *inputs], ["after"], **attributes))
    net.output[0].CopyFrom(helper.make_tensor_value_info("after", TensorProto.FLOAT, [None] * rank))


def _uint8(net, *shape):
    _before(net, ["N", *shape], "Div", _constant(net, 255, np.float32))
    _before(net, ["N", *shape], "Cast", element=TensorProto.UINT8, to=TensorProto.FLOAT)


def _float16(net, *shape):
    for tensor in net.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name))
    for value in (*net.input, *net.output):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16


def _fixed_batch(net, images):
    """With the Reshape that a tracing exporter writes for a flatten."""
    for value in (*net.input, *net.output):
        value.type.tensor_type.shape.dim[0].dim_value = images
    flatten = next(node for node in net.node if node.op_type == "Flatten")
    flatten.CopyFrom(helper.make_node("Reshape", [flatten.input[0], _constant(net, [images, -1])], flatten.output))


def _several_outputs(net, *shape):
    embedding = next(node for node in net.node if node.op_type == "Flatten").output[0]
    _after(net, "Softmax")
    net.node.append(helper.make_node("ArgMax", ["after"], ["class"], axis=1))
    net.output.insert(0, helper.make_tensor_value_info(embedding, TensorProto.FLOAT, [None, None]))
    net.output.insert(0, helper.make_tensor_value_info("class", TensorProto.INT64, [None, None]))


REWRITES = {
    "original": lambda net, c, h, w: None,
    "nhwc": lambda net, c, h, w: _before(net, ["N", h, w, c], "Transpose", perm=[0, 3, 1, 2]),
    "flat": lambda net, c, h, w: _before(net, ["N", c * h * w], "Reshape", _constant(net, [-1, c, h, w])),
    "batch-1": lambda net, c, h, w: _fixed_batch(net, 1),
    "batch-6": lambda net, c, h, w: _fixed_batch(net, 6),
    "uint8": _uint8,
    "float16": _float16,
    "float64": lambda net, c, h, w: _before(net, ["N", c, h, w], "Cast", element=TensorProto.DOUBLE, to=1),
    "softmax": lambda net, c, h, w: _after(net, "Softmax"),
    "log-softmax": lambda net, c, h, w: _after(net, "LogSoftmax"),
    "n-c-1-1": lambda net, c, h, w: _after(net, "Reshape", _constant(net, [0, -1, 1, 1]), rank=4),
    "several-outputs": _several_outputs,
    "external-data": lambda net, c, h, w: None,
}
