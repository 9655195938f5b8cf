# A small suite to start from: two pools, two paddings and two types.
name: pool
seed: 1
samples: 2
matrix:
  op: [MaxPool2D, AveragePool2D]
  padding: [SAME, VALID]
  tensor:
    - {type: FLOAT32}
    - {type: INT8, quant: {scale: 0.05, zero_point: -3}}
recipe:
  operand:
    - {name: x, type: $tensor.type, quant: $tensor.quant, shape: [1, 9, 9, 3]}
  operation:
    - type: $op
      input: x
      output: y
      options: {padding: $padding, filter_height: 3, filter_width: 3, stride_h: 2, stride_w: 2}
  input: x
  output: y
