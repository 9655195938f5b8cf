# The root of the mean square of each 2x2 window.
operand:
  - {name: image, type: FLOAT32, shape: [1, 6, 6, 2]}
operation:
  - type: L2Pool2D
    input: image
    output: pooled
    options: {filter_height: 2, filter_width: 2, stride_h: 2, stride_w: 2}
input: image
output: pooled
