weights: model.yaml.npz
description: "stored with format version 1"
operand:
  - {name: x, type: INT8, shape: [1, 4], quant: {scale: 0.5, zero_point: 1}, has_rank: true}
  - name: w
    type: INT8
    shape: [40, 4]
    stored: w-01397aba
    quant: {stored_scale: scale-dc7c103d, stored_zero_point: zero_point-adc7574d}
  - {name: w_2, tensor_name: w, type: INT8, shape: [160], same_data_as: w}
  - {name: y, type: INT8, shape: [1, 40], quant: {scale: 2.0, zero_point: 0}}
  - {name: tensor_4, unnamed: true, type: FLOAT32, base64: AQID}
operation:
  - {type: FullyConnected, version: 4, input: [x, w, ""], output: y}
  - {type: Custom, custom_code: Mine, input: y, options: {size: [1, 2], mode: fast}}
input: x
output: y
signature_def:
  - {signature_key: main, inputs: [{name: in, tensor: x}], outputs: [{name: out, tensor: y}]}
metadata:
  - {name: note, data: text}
buffer:
  - {index: 9, data: opaque}
appended:
  - {position: 4096, data: code}
