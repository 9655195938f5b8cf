# A quantized 3x3 maximum at stride 2. The output is inferred: INT8 [1, 4, 4, 3].
operand:
  - {name: image, type: INT8, shape: [1, 8, 8, 3], quant: {scale: 0.05, zero_point: -3}}
operation:
  - type: MaxPool2D
    version: 2
    input: image
    output: pooled
    options: {padding: SAME, filter_height: 3, filter_width: 3, stride_h: 2, stride_w: 2}
input: image
output: pooled
