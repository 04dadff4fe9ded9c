/* Prefills with selective_scan, hands the state to state_update, and decodes
 * token by token in a captured CUDA graph. One long scan checks the result.
 *
 * Sequences are stored as [t][b][...], so that one token is one block of
 * memory.
 */

#include "cuda_driver.h"

#include <math.h>
#include <ssm/kernels.h>
#include <time.h>

enum {
  BATCH = 2,
  PROMPT = 40,
  LENGTH = 56,
  HEADS = 2,
  HEAD_SIZE = 64,
  CHANNELS = HEADS * HEAD_SIZE,
  STATES = 16,
  TOKEN = BATCH * CHANNELS,
  KEY = BATCH * STATES
};

#define LIST(...) ((int64_t[]){__VA_ARGS__})
#define RANK(list) ((int)(sizeof(list) / sizeof(int64_t)))
/* An f32 view that lives until the end of the enclosing block. */
#define VIEW(data, shape, strides)                                             \
  (&(DLTensor){                                                                \
      data, {kDLCUDA, 0}, RANK(shape), {kDLFloat, 32, 1}, shape, strides, 0})

/* What varies from token to token. */
typedef struct {
  float *x, *dt, *B, *C, *y;
} tokens;

typedef struct {
  float *A, *D, *state;
  void *stream;
} layer;

static void check(ssm_status status) {
  if (status != SSM_OK) {
    fprintf(stderr, "%s\n", ssm_last_error());
    exit(1);
  }
}

static float *create_random(size_t count, float low, float high, void *stream) {
  static uint32_t seed = 1;
  float *host = malloc(count * sizeof(float));
  float *device = cuda_allocate(count * sizeof(float));
  for (size_t i = 0; i < count; ++i) {
    seed = seed * 1664525 + 1013904223;
    host[i] = low + (high - low) * (float)(seed >> 8) / (1 << 24);
  }
  cuda_copy(device, host, count * sizeof(float), stream);
  cuda_wait(stream);
  free(host);
  return device;
}

static tokens create_tokens(size_t length, void *stream) {
  return (tokens){create_random(length * TOKEN, -1, 1, stream),
                  create_random(length * TOKEN, 0.001F, 0.1F, stream),
                  create_random(length * KEY, -1, 1, stream),
                  create_random(length * KEY, -1, 1, stream),
                  cuda_allocate(length * TOKEN * sizeof(float))};
}

/* Scans the first `length` tokens from a zero state, and keeps the last state.
 */
static void scan(layer model, tokens in, int64_t length) {
  int64_t wide[] = {BATCH, length, CHANNELS},
          wide_strides[] = {CHANNELS, TOKEN, 1};
  int64_t keys[] = {BATCH, length, 1, STATES},
          key_strides[] = {STATES, KEY, 0, 1};
  const DLTensor *x = VIEW(in.x, wide, wide_strides),
                 *dt = VIEW(in.dt, wide, wide_strides),
                 *y = VIEW(in.y, wide, wide_strides),
                 *B = VIEW(in.B, keys, key_strides),
                 *C = VIEW(in.C, keys, key_strides),
                 *A = VIEW(model.A, LIST(CHANNELS, STATES), NULL),
                 *D = VIEW(model.D, LIST(CHANNELS), NULL),
                 *last = VIEW(model.state, LIST(BATCH, CHANNELS, STATES), NULL);

  ssm_launch launch = {.stream = model.stream};
  check(ssm_workspace_selective_scan(x, dt, A, B, C, D, NULL, NULL, NULL, y,
                                     last, false, NULL,
                                     &launch.workspace_size));
  launch.workspace = cuda_allocate(launch.workspace_size);
  check(ssm_run_selective_scan(x, dt, A, B, C, D, NULL, NULL, NULL, y, last,
                               false, &launch));
}

/* Takes one step, in place. The same state is now seen as heads. */
static void step(layer model, tokens in) {
  int64_t wide[] = {BATCH, 1, HEADS, HEAD_SIZE}, keys[] = {BATCH, 1, 1, STATES};
  ssm_launch launch = {.stream = model.stream};
  check(ssm_run_state_update(
      VIEW(model.state, LIST(BATCH, HEADS, HEAD_SIZE, STATES), NULL),
      VIEW(in.x, wide, NULL), VIEW(in.dt, wide, NULL),
      VIEW(model.A, LIST(HEADS, HEAD_SIZE, STATES), NULL),
      VIEW(in.B, keys, NULL), VIEW(in.C, keys, NULL),
      VIEW(model.D, LIST(HEADS, HEAD_SIZE), NULL),
      /*z=*/NULL, /*dt_bias=*/NULL, /*slots=*/NULL, /*cache=*/NULL,
      /*cache_slots=*/NULL, /*parents=*/NULL, VIEW(in.y, wide, NULL),
      /*dt_softplus=*/false, /*pad_slot=*/-1, /*write_state=*/true, &launch));
}

/* Replays one captured step for each token after the prompt. */
static void decode(layer model, tokens all, tokens one) {
  void *stream = model.stream, *graph, *replay;
  CUDA(cuStreamBeginCapture_v2, (void *, int), stream, 0);
  step(model, one);
  CUDA(cuStreamEndCapture, (void *, void **), stream, &graph);
  CUDA(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long),
       &replay, graph, 0);

  for (size_t t = PROMPT; t < LENGTH; ++t) {
    cuda_copy(one.x, all.x + t * TOKEN, TOKEN * sizeof(float), stream);
    cuda_copy(one.dt, all.dt + t * TOKEN, TOKEN * sizeof(float), stream);
    cuda_copy(one.B, all.B + t * KEY, KEY * sizeof(float), stream);
    cuda_copy(one.C, all.C + t * KEY, KEY * sizeof(float), stream);
    CUDA(cuGraphLaunch, (void *, void *), replay, stream);
    cuda_copy(all.y + t * TOKEN, one.y, TOKEN * sizeof(float), stream);
  }
}

/* The least mean over bursts that are too short to fill the launch queue. */
static double time_eager_step(layer model, tokens one) {
  enum { BURSTS = 10, CALLS = 100 };
  double best = INFINITY;
  for (int burst = 0; burst < BURSTS; ++burst) {
    struct timespec start, stop;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int call = 0; call < CALLS; ++call)
      step(model, one);
    clock_gettime(CLOCK_MONOTONIC, &stop);
    cuda_wait(model.stream);
    best = fmin(best, (double)(stop.tv_sec - start.tv_sec) * 1e6 +
                          (double)(stop.tv_nsec - start.tv_nsec) / 1e3);
  }
  return best / CALLS;
}

int main(void) {
  void *stream = cuda_start();
  layer model = {create_random(CHANNELS * STATES, -16, -1, stream),
                 create_random(CHANNELS, -1, 1, stream),
                 cuda_allocate(sizeof(float) * TOKEN * STATES), stream};
  tokens all = create_tokens(LENGTH, stream), one = create_tokens(1, stream);
  static float actual[LENGTH * TOKEN], expected[LENGTH * TOKEN];

  scan(model, all, PROMPT);
  decode(model, all, one);
  cuda_copy(actual, all.y, sizeof actual, stream);
  scan(model, all, LENGTH);
  cuda_copy(expected, all.y, sizeof expected, stream);
  cuda_wait(stream);

  double difference = 0, norm = 0;
  for (int i = PROMPT * TOKEN; i < LENGTH * TOKEN; ++i) {
    difference += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  double error = sqrt(difference / norm);
  bool agrees = error <= 2e-5;
  printf("decode against one long scan: error %.2e: %s\n", error,
         agrees ? "ok" : "FAILED");
  printf("host time of an eager state_update: %.2f us\n",
         time_eager_step(model, one));
  return !agrees;
}
