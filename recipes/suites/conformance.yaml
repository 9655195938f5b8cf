# Pooling and padding conformance, aimed at the faults that runtimes really have.
name: conformance
seed: 1
samples: 1
range: [-8, 8]  # wide enough for RELU6 to clamp

x-types:
  - &f32 {name: f32, type: FLOAT32}
  - &u8 {name: u8, type: UINT8, quant: {scale: 0.07, zero_point: 121}}
  - &i8 {name: i8, type: INT8, quant: {scale: 0.07, zero_point: -11}}
  - &i16 {name: i16, type: INT16, quant: {scale: 0.0003, zero_point: 0}}
  - &i32 {name: i32, type: INT32}
  - &i64 {name: i64, type: INT64}

x-pool: &pool
  operand:
    - {name: x, type: $tensor.type, quant: $tensor.quant, shape: $shape}
  operation:
    - type: $op
      input: x
      output: y
      options:
        padding: $padding
        filter_height: $window.h
        filter_width: $window.w
        stride_h: $window.sh
        stride_w: $window.sw
        activation: $activation
  input: x
  output: y

x-only-float-l2: &only-float-l2
  - {op: L2Pool2D, tensor: *u8}
  - {op: L2Pool2D, tensor: *i8}
  - {op: L2Pool2D, tensor: *i16}

# Each fits REFLECT, which may mirror one cell fewer than an axis has.
x-layouts: &layouts
  - {name: rank1, shape: [7], edges: [[2, 3]]}
  - {name: rank2, shape: [4, 5], edges: [[3, 0], [1, 4]]}
  - {name: rank3, shape: [3, 4, 5], edges: [[1, 1], [0, 2], [3, 0]]}
  - {name: image, shape: [1, 6, 7, 3], edges: [[0, 0], [1, 2], [2, 1], [0, 0]]}
  - {name: channels, shape: [2, 3, 3, 17], edges: [[0, 0], [0, 0], [0, 0], [3, 4]]}
  - {name: batch, shape: [2, 3, 4, 2], edges: [[1, 1], [0, 1], [1, 0], [0, 0]]}
  - {name: nothing, shape: [1, 4, 4, 2], edges: [[0, 0], [0, 0], [0, 0], [0, 0]]}
  - {name: rank5, shape: [2, 2, 3, 3, 2], edges: [[0, 1], [1, 0], [2, 2], [0, 1], [1, 1]]}

groups:
  # SAME edges, where the odd cell goes after; even windows, which round ties; strides that
  # skip cells; batches; and channel counts that leave a vector loop a remainder.
  - name: window
    patterns: [ties]
    matrix:
      op: [MaxPool2D, AveragePool2D, L2Pool2D]
      tensor: [*f32, *u8, *i8, *i16]
      activation: [NONE]
      padding: [SAME, VALID]
      shape: [[1, 9, 9, 3], [1, 8, 11, 1], [3, 7, 6, 4], [2, 6, 10, 17]]
      window:
        - {name: 1x1s2, h: 1, w: 1, sh: 2, sw: 2}
        - {name: 2x2s1, h: 2, w: 2, sh: 1, sw: 1}
        - {name: 2x2s2, h: 2, w: 2, sh: 2, sw: 2}
        - {name: 3x3s1, h: 3, w: 3, sh: 1, sw: 1}
        - {name: 3x3s2, h: 3, w: 3, sh: 2, sw: 2}
        - {name: 2x3s3x1, h: 2, w: 3, sh: 3, sw: 1}
        - {name: 4x4s3, h: 4, w: 4, sh: 3, sw: 3}
        - {name: 5x2s2x4, h: 5, w: 2, sh: 2, sw: 4}
    exclude: *only-float-l2
    recipe: *pool

  # Windows larger than the input: an average must count only the cells inside.
  - name: oversized
    patterns: [ramp]
    matrix:
      op: [MaxPool2D, AveragePool2D, L2Pool2D]
      tensor: [*f32, *u8, *i8, *i16]
      activation: [NONE]
      padding: [SAME]
      shape: [[1, 5, 4, 2], [2, 3, 6, 5], [1, 1, 7, 3]]
      window:
        - {name: 7x2s2x1, h: 7, w: 2, sh: 2, sw: 1}
        - {name: 2x9s1x2, h: 2, w: 9, sh: 1, sw: 2}
        - {name: 8x8s1, h: 8, w: 8, sh: 1, sw: 1}
        - {name: 11x11s3, h: 11, w: 11, sh: 3, sw: 3}
    exclude: *only-float-l2
    recipe: *pool

  # Activation bounds under non-zero zero points.
  - name: activation
    patterns: [ramp]
    matrix:
      op: [MaxPool2D, AveragePool2D, L2Pool2D]
      tensor: [*f32, *u8, *i8, *i16]
      activation: [RELU, RELU6]
      padding: [SAME, VALID]
      shape: [[1, 7, 8, 5]]
      window: [{name: 2x2s2, h: 2, w: 2, sh: 2, sw: 2}]
    exclude: *only-float-l2
    recipe: *pool

  # Values near the bounds -1 and 1; at scale 0.4, 1 / scale is a rounding tie.
  - name: unit
    range: [-1.6, 1.6]
    patterns: [ramp, ties]
    matrix:
      op: [MaxPool2D, AveragePool2D]
      tensor:
        - *f32
        - {name: u8, type: UINT8, quant: {scale: 0.011, zero_point: 121}}
        - {name: i8, type: INT8, quant: {scale: 0.011, zero_point: -11}}
        - {name: i16, type: INT16, quant: {scale: 0.00005, zero_point: 0}}
        - {name: i8tie, type: INT8, quant: {scale: 0.4, zero_point: 1}}
      activation: [RELU_N1_TO_1]
      padding: [SAME, VALID]
      shape: [[1, 7, 8, 5]]
      window: [{name: 2x2s2, h: 2, w: 2, sh: 2, sw: 2}]
    recipe: *pool

  # Sums that overflow a 16-bit accumulator, and global windows.
  - name: sums
    patterns: [min, max, ties, impulse]
    matrix:
      op: [MaxPool2D, AveragePool2D]
      tensor: [*u8, *i8, *i16]
      activation: [NONE]
      padding: [SAME, VALID]
      shape: [[1, 20, 20, 4]]
      window:
        - {name: 12x12s4, h: 12, w: 12, sh: 4, sw: 4}
        - {name: 17x16s2, h: 17, w: 16, sh: 2, sw: 2}
        - {name: global, h: 20, w: 20, sh: 20, sw: 20}
    recipe: *pool

  # A quantized PAD fills with the zero point, not with 0.
  - name: pad
    matrix:
      tensor: [*f32, *u8, *i8, *i16, *i32, *i64]
      index: [INT32, INT64]
      layout: *layouts
    recipe:
      operand:
        - {name: x, type: $tensor.type, quant: $tensor.quant, shape: $layout.shape}
        - {name: edges, type: $index, data: $layout.edges}
      operation: {type: Pad, input: [x, edges], output: y}
      input: x
      output: y

  - name: padv2
    matrix:
      tensor: [*f32, *u8, *i8, *i16, *i32, *i64]
      index: [INT32, INT64]
      layout: *layouts
    recipe:
      operand:
        - {name: x, type: $tensor.type, quant: $tensor.quant, shape: $layout.shape}
        - {name: edges, type: $index, data: $layout.edges}
        - {name: fill, type: $tensor.type, quant: $tensor.quant, data: 42}
      operation: {type: PadV2, input: [x, edges, fill], output: y}
      input: x
      output: y

  - name: mirror
    matrix:
      mode: [REFLECT, SYMMETRIC]
      tensor: [*f32, *u8, *i8, *i16, *i32, *i64]
      index: [INT32, INT64]
      layout: *layouts
    include:
      # SYMMETRIC alone may repeat a whole axis.
      - mode: SYMMETRIC
        tensor: *i8
        index: INT32
        layout: {name: whole, shape: [2, 3], edges: [[2, 2], [3, 3]]}
    recipe:
      operand:
        - {name: x, type: $tensor.type, quant: $tensor.quant, shape: $layout.shape}
        - {name: edges, type: $index, data: $layout.edges}
      operation: {type: MirrorPad, input: [x, edges], output: y, options: {mode: $mode}}
      input: x
      output: y
