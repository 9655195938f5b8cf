# PADV2 fills with a value of your choice.
operand:
  - {name: rows, type: FLOAT32, shape: [3, 5]}
  - {name: edges, type: INT64, data: [[1, 0], [0, 3]]}
  - {name: fill, type: FLOAT32, data: -1.5}
operation:
  - {type: PadV2, input: [rows, edges, fill], output: padded}
input: rows
output: padded
