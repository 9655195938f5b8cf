name: stored
seed: 5
patterns: [ties]
matrix:
  tensor: [{type: INT8, quant: {scale: 0.5, zero_point: -3}}]
recipe:
  operand: {name: x, type: $tensor.type, quant: $tensor.quant, shape: [1, 4, 4, 1]}
  operation: {type: AveragePool2D, input: x, output: y, options: {filter_height: 2}}
  input: x
  output: y
