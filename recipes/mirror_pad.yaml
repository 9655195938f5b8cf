# REFLECT mirrors about the edge cell; SYMMETRIC repeats it.
operand:
  - {name: image, type: FLOAT32, shape: [1, 4, 4, 1]}
  - {name: edges, type: INT32, data: [[0, 0], [2, 2], [1, 3], [0, 0]]}
operation:
  - {type: MirrorPad, input: [image, edges], output: reflected, options: {mode: REFLECT}}
  - {type: MirrorPad, input: [image, edges], output: repeated, options: {mode: SYMMETRIC}}
input: image
output: [reflected, repeated]
