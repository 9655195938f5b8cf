/* Runs the cases of `tflchef fixtures builtin:int8 --arithmetic tflm --emit c` on CMSIS-NN. */
#include "arm_nnfunctions.h"
#include "cases.h"

#define ROOM (1 << 16)
#define UNTOUCHED 0x5a
#define INT(name) tflchef_int(c, name)
#define INTS(name) ((int32_t *)tflchef_get(c, name)->integers)
#define IS(name) (!strcmp(c->op, name))

static int8_t result[ROOM], first[ROOM], second[ROOM];
static int32_t scratch[ROOM];

/* A tensor's shape as four sizes, with ones in front. */
static cmsis_nn_dims dims(const tflchef_tensor *t) {
  int32_t sizes[4] = {1, 1, 1, 1};
  for (size_t i = 0; i < t->rank; i++) sizes[4 - t->rank + i] = t->shape[i];
  return (cmsis_nn_dims){sizes[0], sizes[1], sizes[2], sizes[3]};
}

/* The library adds and multiplies only vectors of one length, so the caller broadcasts. */
static const int8_t *broadcast(const tflchef_tensor *t, cmsis_nn_dims to, int8_t *buffer) {
  const cmsis_nn_dims from = dims(t);
  for (int32_t i = 0; i < to.n * to.h * to.w * to.c; i++) {
    int32_t c = i % to.c % from.c, w = i / to.c % to.w % from.w;
    int32_t h = i / to.c / to.w % to.h % from.h, n = i / to.c / to.w / to.h % from.n;
    buffer[i] = ((const int8_t *)t->data)[((n * from.h + h) * from.w + w) * from.c + c];
  }
  return buffer;
}

/* A bias of zeros goes as none, for which the library has paths of its own. */
static const int32_t *bias_of(const tflchef_step *step) {
  const tflchef_tensor *b = step->operands[2];
  for (size_t i = 0; b && i < b->count; i++)
    if (((const int32_t *)b->data)[i]) return b->data;
  return NULL;
}

static int convolve(const tflchef_case *c, const tflchef_step *step) {
  const tflchef_tensor *x = step->operands[0], *w = step->operands[1];
  const cmsis_nn_context context = {scratch, sizeof scratch};
  const cmsis_nn_dims in = dims(x), filter = dims(w), out = dims(step->outputs);
  const cmsis_nn_dims biases = {1, 1, 1, out.c};
  const cmsis_nn_per_channel_quant_params scaling = {INTS("multipliers"), INTS("shifts")};
  const cmsis_nn_conv_params p = {
      INT("input_offset"), INT("output_offset"),
      {INT("stride_w"), INT("stride_h")}, {INT("pad_left"), INT("pad_top")},
      {INT("dilation_w_factor"), INT("dilation_h_factor")},
      {INT("activation_min"), INT("activation_max")}};
  if (IS("CONV_2D")) {
    /* With groups, the library steps through a bias that is NULL, and crashes. */
    const int32_t *bias = in.c == filter.c ? bias_of(step) : step->operands[2]->data;
    return arm_convolve_wrapper_s8(&context, &p, &scaling, &in, x->data, &filter, w->data, &biases,
                                   bias, &out, result);
  }
  const cmsis_nn_dw_conv_params q = {p.input_offset, p.output_offset, INT("depth_multiplier"),
                                     p.stride, p.padding, p.dilation, p.activation};
  return arm_depthwise_conv_wrapper_s8(&context, &q, &scaling, &in, x->data, &filter, w->data,
                                       &biases, bias_of(step), &out, result);
}

static int connect(const tflchef_case *c, const tflchef_step *step) {
  const tflchef_tensor *x = step->operands[0], *w = step->operands[1];
  const int32_t units = w->shape[0], depth = w->shape[1], rows = (int32_t)x->count / depth;
  const cmsis_nn_context context = {scratch, sizeof scratch};
  const cmsis_nn_dims in = {rows, 1, 1, depth}, filter = {depth, 1, 1, units};
  const cmsis_nn_dims biases = {1, 1, 1, units}, out = {rows, 1, 1, units};
  const cmsis_nn_quant_params scaling = {INTS("multipliers"), INTS("shifts"), w->scale_count > 1};
  const cmsis_nn_fc_params p = {INT("input_offset"), INT("filter_offset"), INT("output_offset"),
                                {INT("activation_min"), INT("activation_max")}};
  const int32_t *bias = bias_of(step);
  /* Its vector kernels expect these sums in the context. */
  arm_vector_sum_s8(scratch, depth, units, w->data, p.input_offset, p.filter_offset, bias);
  return arm_fully_connected_wrapper_s8(&context, &p, &scaling, &in, x->data, &filter, w->data,
                                        &biases, bias, &out, result);
}

static int combine(const tflchef_case *c, const tflchef_step *step) {
  const int8_t *a = broadcast(step->operands[0], dims(step->outputs), first);
  const int8_t *b = broadcast(step->operands[1], dims(step->outputs), second);
  const int32_t count = (int32_t)step->outputs->count;
  if (IS("MUL"))
    return arm_elementwise_mul_s8(a, b, INT("input1_offset"), INT("input2_offset"), result,
                                  INT("output_offset"), INT("output_multiplier"),
                                  INT("output_shift"), INT("activation_min"),
                                  INT("activation_max"), count);
  return arm_elementwise_add_s8(a, b, INT("input1_offset"), INT("input1_multiplier"),
                                INT("input1_shift"), INT("input2_offset"), INT("input2_multiplier"),
                                INT("input2_shift"), INT("left_shift"), result,
                                INT("output_offset"), INT("output_multiplier"), INT("output_shift"),
                                INT("activation_min"), INT("activation_max"), count);
}

static int pool(const tflchef_case *c, const tflchef_step *step) {
  const cmsis_nn_context context = {scratch, sizeof scratch};
  const cmsis_nn_dims in = dims(step->operands[0]), out = dims(step->outputs);
  const cmsis_nn_dims filter = {1, INT("filter_height"), INT("filter_width"), 1};
  const cmsis_nn_pool_params p = {{INT("stride_w"), INT("stride_h")},
                                  {INT("pad_left"), INT("pad_top")},
                                  {INT("activation_min"), INT("activation_max")}};
  return (IS("MAX_POOL_2D") ? arm_max_pool_s8 : arm_avgpool_s8)(
      &context, &p, &in, step->operands[0]->data, &filter, &out, result);
}

static int pad(const tflchef_case *c, const tflchef_step *step) {
  const int32_t *edges = step->operands[1]->data;
  const cmsis_nn_dims in = dims(step->operands[0]);
  const cmsis_nn_dims before = {edges[0], edges[2], edges[4], edges[6]};
  const cmsis_nn_dims after = {edges[1], edges[3], edges[5], edges[7]};
  return arm_pad_s8(step->operands[0]->data, result, INT("pad_value"), &in, &before, &after);
}

static int softmax(const tflchef_case *c, const tflchef_step *step) {
  const tflchef_tensor *x = step->operands[0];
  const int32_t depth = dims(x).c;
  arm_softmax_s8(x->data, (int32_t)x->count / depth, depth, INT("multiplier"), INT("shift"),
                 INT("diff_min"), result);
  return ARM_CMSIS_NN_SUCCESS;
}

static int run(const tflchef_case *c, const tflchef_step *step) {
  if (IS("CONV_2D") || IS("DEPTHWISE_CONV_2D")) return convolve(c, step);
  if (IS("FULLY_CONNECTED")) return connect(c, step);
  if (IS("ADD") || IS("MUL")) return combine(c, step);
  if (IS("AVERAGE_POOL_2D") || IS("MAX_POOL_2D")) return pool(c, step);
  if (IS("PAD") || IS("PADV2")) return pad(c, step);
  if (IS("SOFTMAX")) return softmax(c, step);
  return ARM_CMSIS_NN_NO_IMPL_ERROR;
}

static int passes(const tflchef_case *c) {
  for (size_t i = 0; i < c->sample_count; i++) {
    const tflchef_step *step = c->samples[i].steps;
    const size_t bytes = step->outputs->bytes;
    assert(bytes < ROOM);
    memset(result, UNTOUCHED, bytes + 1);
    if (run(c, step) != ARM_CMSIS_NN_SUCCESS) return 0;
    if (!tflchef_agrees(step, 0, result) || result[bytes] != UNTOUCHED) return 0;
  }
  return 1;
}

int main(void) {
  int failures = 0;
  for (size_t i = 0; i < TFLCHEF_CASE_COUNT; i++) {
    if (passes(tflchef_cases[i])) continue;
    printf("FAILED %s\n", tflchef_cases[i]->name);
    failures++;
  }
  printf("%d of %d cases failed\n", failures, TFLCHEF_CASE_COUNT);
  return failures > 0;
}
