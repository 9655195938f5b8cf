"""Random models made with the formats' own bindings, which stand in for the corpus."""

import importlib

import flatbuffers
import numpy as np

from tests.bindings import buffer, code, make, model_of, pack, schema

_TYPES = {"FLOAT32": "f4", "FLOAT16": "f2", "INT32": "i4", "UINT8": "u1", "INT64": "i8"}
_TYPES |= {"INT16": "i2", "INT8": "i1"}
_NAMES = [None, "x", "x", "model/conv;model/bias", "größe", "1e3", "no", "a b: [c]"]
_OPTIONS = {
    "CONV_2D": "Conv2DOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "SOFTMAX": "SoftmaxOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "GELU": "GeluOptions",
    "WHILE": "WhileOptions",
    "TANH": None,
    "CUSTOM": None,
}


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


class _Soup:
    """A well-formed file that need make no sense, as the round trip asks nothing more."""

    def __init__(self, seed, format):
        self.rng, self.format = np.random.default_rng(seed), format
        self.buffers, self.codes = [self.new("Buffer")], []

    def binding(self, name):
        if self.format == "tflite":
            return getattr(schema, name)
        module = importlib.import_module(f"circle_schema.v0_10.circle.{name.removesuffix('T')}")
        return getattr(module, name)

    def new(self, table, **fields):
        value = self.binding(f"{table}T")()
        assert set(fields) <= set(vars(value))
        vars(value).update(fields)
        return value

    def stored(self, size):
        self.buffers.append(self.new("Buffer", data=self.rng.integers(0, 256, size, np.uint8)))
        return len(self.buffers) - 1

    def tensor(self):
        rng = self.rng
        type, shape = pick(rng, _TYPES), rng.integers(1, 7, rng.integers(5)).tolist()
        number = getattr(self.binding("TensorType"), type)
        tensor = self.new("Tensor", name=pick(rng, _NAMES), type=number, shape=shape)
        if rng.random() < 0.5:
            tensor.buffer = self.stored(int(np.prod(shape)) * np.dtype(_TYPES[type]).itemsize)
        elif rng.random() < 0.2:
            tensor.buffer = int(rng.integers(len(self.buffers)))
        elif shape and rng.random() < 0.3:
            tensor.shapeSignature = [-1, *shape[1:]]
        if rng.random() < 0.5:
            count = shape[-1] if shape and rng.random() < 0.5 else 1
            tensor.quantization = self.new(
                "QuantizationParameters",
                scale=rng.random(count, np.float32),
                zeroPoint=rng.integers(-128, 128, count),
                quantizedDimension=len(shape) - 1 if count > 1 else 0,
            )
        return tensor

    def operator(self, tensors):
        rng, type = self.rng, pick(self.rng, _OPTIONS)
        number = getattr(self.binding("BuiltinOperator"), type)
        entry = {"builtinCode": number, "deprecatedBuiltinCode": min(number, 127)}
        self.codes.append(self.new("OperatorCode", version=int(rng.integers(1, 4)), **entry))
        operator = self.new("Operator", opcodeIndex=len(self.codes) - 1)
        operator.inputs = rng.integers(-1, tensors, rng.integers(4)).tolist()
        operator.outputs = rng.integers(0, tensors, rng.integers(3)).tolist()
        if type == "CUSTOM":
            self.codes[-1].customCode = "Mine"
            operator.customOptions = rng.integers(0, 256, 40).tolist()
        elif table := _OPTIONS[type]:
            operator.builtinOptionsType = getattr(self.binding("BuiltinOptions"), table)
            options = operator.builtinOptions = self.new(table)
            for name, default in vars(options).items():
                value = rng.random() if isinstance(default, float) else rng.integers(2)
                setattr(options, name, default.__class__(value))
        return operator

    def graph(self):
        count = int(self.rng.integers(2, 9))
        tensors = [self.tensor() for _ in range(count)]
        operators = [self.operator(count) for _ in range(self.rng.integers(6))]
        ends = {"inputs": [1, 0], "outputs": [count - 1], "name": pick(self.rng, _NAMES)}
        return self.new("SubGraph", tensors=tensors, operators=operators, **ends)

    def content(self):
        graphs = [self.graph() for _ in range(self.rng.integers(1, 4))]
        ends = [self.new("TensorMap", name="in", tensorIndex=1)]
        signature = self.new("SignatureDef", inputs=ends, signatureKey="go")
        signature.subgraphIndex = len(graphs) - 1
        model = self.new(
            "Model",
            version=3,
            subgraphs=graphs,
            signatureDefs=[signature],
            metadata=[self.new("Metadata", name="notes", buffer=self.stored(24))],
            operatorCodes=self.codes,
            buffers=self.buffers,
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3" if self.format == "tflite" else b"CIR0")
        return bytes(builder.Output())


def any_model(seed, format="tflite"):
    return _Soup(seed, format).content()


class _Network:
    """A chain of layers over an image, in float or in int8."""

    def __init__(self, seed, quantized):
        self.rng, self.quantized = np.random.default_rng(seed), quantized
        self.tensors, self.operators, self.codes, self.buffers = [], [], [], []
        self.last = self.tensor([1, 12, 12, 3], 0.02, 3)

    def tensor(self, shape, scale, zero_point=0, values=None, type="INT8"):
        tensor = make("Tensor", name=f"t{len(self.tensors)}", shape=shape)
        if self.quantized or scale is None:
            tensor.type = getattr(schema.TensorType, type)
        if self.quantized and scale:
            quant = {"scale": [scale], "zeroPoint": [zero_point]}
            tensor.quantization = make("QuantizationParameters", **quant)
        if values is not None:
            stored = values.astype(_TYPES[type]) if tensor.type else np.float32(values * scale)
            self.buffers.append(buffer(stored.tobytes()))
            tensor.buffer = len(self.buffers)
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def layer(self, type, operands, shape, table, scale=0.02, zero_point=3, **options):
        self.codes.append(code(getattr(schema.BuiltinOperator, type)))
        inputs, self.last = [self.last, *operands], self.tensor(shape, scale, zero_point)
        operator = make("Operator", opcodeIndex=len(self.codes) - 1, inputs=inputs)
        operator.outputs, operator.builtinOptions = [self.last], make(table, **options)
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
        self.operators.append(operator)

    def weights(self, shape, channels):
        scale = float(np.float32(0.015 / np.sqrt(np.prod(shape) / channels)))
        values, bias = (self.rng.integers(-127, 128, size) for size in (shape, channels))
        return [
            self.tensor(shape, scale, 0, values),
            self.tensor([channels], float(np.float32(0.02)) * scale, 0, bias, "INT32"),
        ]

    def block(self):
        rng, start = self.rng, self.last
        _, size, _, depth = shape = self.tensors[start].shape
        stride, side = pick(rng, [1, 1, 1, 2]), int(rng.integers(1, 4))
        window = {"strideH": stride, "strideW": stride}
        window["fusedActivationFunction"] = pick(rng, [0, 1, 3])
        strided = [1, -(-size // stride), -(-size // stride), depth]
        kind = pick(rng, ["CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"])
        if kind == "CONV_2D":
            strided[3] = channels = int(rng.integers(2, 9))
            operands = self.weights([channels, side, side, depth], channels)
            self.layer(kind, operands, strided, "Conv2DOptions", **window)
        elif kind == "DEPTHWISE_CONV_2D":
            operands = self.weights([1, side, side, depth], depth)
            window["depthMultiplier"] = 1
            self.layer(kind, operands, strided, "DepthwiseConv2DOptions", **window)
        else:
            window |= {"filterHeight": side, "filterWidth": side}
            self.layer(kind, [], strided, "Pool2DOptions", **window)
        if strided == shape:
            self.layer("ADD", [start], shape, "AddOptions")

    def content(self):
        for _ in range(8):
            self.block()
        features = int(np.prod(self.tensors[self.last].shape))
        operands = self.weights([10, features], 10)
        self.layer("FULLY_CONNECTED", operands, [1, 10], "FullyConnectedOptions")
        scores = self.last
        self.layer("SOFTMAX", [], [1, 10], "SoftmaxOptions", 1 / 256, -128, beta=1.0)
        parts = self.tensors, self.operators, self.codes, self.buffers
        return pack(model_of(*parts, inputs=[0], outputs=[self.last, scores]))


def network(seed, quantized):
    """A classifier of ten layers or more, which every runtime runs."""
    return _Network(seed, quantized).content()
