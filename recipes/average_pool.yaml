# SAME padding divides by the cells inside the input, so edges average fewer values.
operand:
  - {name: image, type: UINT8, shape: [2, 7, 5, 4], quant: {scale: 0.05, zero_point: 100}}
operation:
  - type: AveragePool2D
    input: image
    output: pooled
    options: {padding: SAME, filter_height: 4, filter_width: 2, stride_h: 2, activation: RELU6}
input: image
output: pooled
