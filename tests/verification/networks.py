"""Small networks in which to look for planted faults."""

import chef

_RANDOM = "filler: {tag: gaussian, arg: [0, 0.3]}"
_HALVING = "padding: SAME, stride_w: 2, stride_h: 2"
RESIDUAL = f"""
operand:
- {{name: x, shape: [1, 12, 12, 3]}}
- {{name: w0, shape: [40, 3, 3, 3], {_RANDOM}}}
- {{name: w1, shape: [1, 3, 3, 40], {_RANDOM}}}
- {{name: w2, shape: [40, 1, 1, 40], {_RANDOM}}}
- {{name: w3, shape: [5, 1440], {_RANDOM}}}
- {{name: b0, shape: [40], {_RANDOM}}}
- {{name: b1, shape: [40], {_RANDOM}}}
- {{name: b2, shape: [40], {_RANDOM}}}
- {{name: flat, type: INT32, data: [1, 1440]}}
operation:
- {{type: Conv2D, input: [x, w0, b0], output: a, options: {{{_HALVING}}}}}
- {{type: DepthwiseConv2D, input: [a, w1, b1], output: b, options: {{padding: SAME}}}}
- {{type: Conv2D, input: [b, w2, b2], output: c, options: {{padding: SAME}}}}
- {{type: Add, input: [c, a], output: d}}
- {{type: AveragePool2D, input: d, output: e, options: {{padding: SAME, filter_width: 3}}}}
- {{type: Reshape, input: [e, flat], output: f}}
- {{type: FullyConnected, input: [f, w3, ""], output: y}}
input: x
output: y
"""


def residual(scheme=None):
    return chef.from_recipe(RESIDUAL + (f"quantize: {scheme}" if scheme else ""))


def planted(name):
    return f"python:tests.verification.planted:{name}"
