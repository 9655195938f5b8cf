# A quantized PAD fills with the zero point, which stands for 0.
operand:
  - {name: image, type: INT8, shape: [1, 3, 4, 2], quant: {scale: 0.5, zero_point: 7}}
  - {name: edges, type: INT32, data: [[0, 0], [1, 2], [2, 1], [0, 0]]}
operation:
  - {type: Pad, version: 2, input: [image, edges], output: padded}
input: image
output: padded
