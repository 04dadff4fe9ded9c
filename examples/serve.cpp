// Continuous batching for the convolution and the scan of a Mamba-2 layer.
// Waiting requests take free slots of the pools and are prefilled as one packed
// batch. Then one CUDA graph decodes a token for every running request.
//
// Each request's outputs are held against one prefill of all its tokens.

#include "cuda_driver.h"

#include <ssm/kernels.h>
#include <ssm/runtime.hpp>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

static_assert(SSM_VERSION >= 200);

namespace {

using View = ssm::TensorView;
using BF16 = uint16_t;

constexpr int64_t heads = 2, headSize = 64, keys = 128, width = 4;
/// A token's input is x, B and C, which are convolved, and then dt.
constexpr int64_t inner = heads * headSize, channels = inner + 2 * keys,
                  projected = channels + 8;
constexpr int64_t slots = 3, mostTokens = 128;
constexpr int32_t noSlot = -1;

float widen(BF16 bits) {
  uint32_t word = uint32_t{bits} << 16;
  float value = 0;
  std::memcpy(&value, &word, sizeof value);
  return value;
}

std::vector<BF16> draw(size_t count, float low, float high) {
  static std::mt19937 engine;
  std::vector<BF16> values(count);
  for (BF16 &each : values) {
    float value = std::uniform_real_distribution<float>(low, high)(engine);
    uint32_t word = 0;
    std::memcpy(&word, &value, sizeof word);
    each = word >> 16;
  }
  return values;
}

template <typename T>
T *allocate(size_t count) {
  return static_cast<T *>(cuda_allocate(count * sizeof(T)));
}

struct Request {
  Request(int64_t prompt, int64_t length)
      : prompt(prompt), length(length), inputs(draw(length * projected, -1, 1)),
        outputs(length * inner) {}

  int64_t prompt, length, done = 0;
  /// A model would make each input from the last output.
  std::vector<BF16> inputs, outputs;
};

class Engine {
public:
  Engine() {
    upload(weight, draw(channels * width, -1, 1));
    upload(bias, draw(channels, -1, 1));
    upload(A, std::vector<float>(heads, -0.5F));
    upload(D, std::vector<float>(heads, 1));
    upload(dtBias, std::vector<float>(heads, -2));
    upload(isResumed, std::vector<uint8_t>(slots, 0));

    // Nothing is loaded or allocated once requests arrive.
    for (ssm_embedded *bundle :
         {&ssm_embedded_causal_conv_prefill, &ssm_embedded_causal_conv_step,
          &ssm_embedded_ssd_prefill, &ssm_embedded_ssd_decode}) {
      const ssm_kernel *kernel = nullptr;
      ssm::check(ssm_kernel_embedded(bundle, &kernel));
      ssm::check(ssm_kernel_preload(kernel, 0));
    }
    std::array<size_t, 4> bounds{};
    convolvePrompts(ssm_bound_causal_conv_prefill, slots, mostTokens,
                    &bounds[0]);
    scanPrompts(ssm_bound_ssd_prefill, slots, mostTokens, &bounds[1]);
    convolveTokens(ssm_bound_causal_conv_step, &bounds[2]);
    scanTokens(ssm_bound_ssd_decode, &bounds[3]);
    launch.workspace_size = *std::max_element(bounds.begin(), bounds.end());
    launch.workspace = cuda_allocate(launch.workspace_size);

    void *graph = nullptr;
    CUDA(cuStreamBeginCapture_v2, (void *, int), launch.stream, 0);
    convolveTokens(ssm_run_causal_conv_step, &launch);
    scanTokens(ssm_run_ssd_decode, &launch);
    CUDA(cuStreamEndCapture, (void *, void **), launch.stream, &graph);
    CUDA(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long),
         &step, graph, 0);
  }

  /// Runs the requests' prompts, and leaves their states in those slots.
  void prefill(const std::vector<Request *> &requests,
               const std::vector<int32_t> &places) {
    std::vector<int32_t> starts = {0};
    for (Request *request : requests) {
      send(*request, request->prompt, starts.back());
      starts.push_back(starts.back() + static_cast<int32_t>(request->prompt));
    }
    upload(rows, places);
    upload(bounds, starts);
    auto count = static_cast<int64_t>(requests.size());
    convolvePrompts(ssm_run_causal_conv_prefill, count, starts.back(), &launch);
    scanPrompts(ssm_run_ssd_prefill, count, starts.back(), &launch);
    for (size_t i = 0; i < requests.size(); ++i)
      receive(*requests[i], requests[i]->prompt, starts[i]);
  }

  /// Runs one token of each slot's request. The graph's other rows are padding.
  void decode(const std::array<Request *, slots> &running) {
    std::vector<int32_t> places;
    for (int32_t slot = 0; slot < slots; ++slot)
      if (running[slot]) {
        send(*running[slot], 1, static_cast<int64_t>(places.size()));
        places.push_back(slot);
      }
    places.resize(slots, noSlot);
    upload(rows, places);
    CUDA(cuGraphLaunch, (void *, void *), step, launch.stream);
    for (int64_t row = 0; row < slots && places[row] != noSlot; ++row)
      receive(*running[places[row]], 1, row);
  }

private:
  template <typename T>
  void upload(T *to, const std::vector<T> &from) {
    cuda_copy(to, from.data(), from.size() * sizeof(T), launch.stream);
  }

  void send(const Request &request, int64_t count, int64_t row) {
    cuda_copy(inputs + row * projected,
              &request.inputs[request.done * projected],
              count * projected * sizeof(BF16), launch.stream);
  }

  void receive(Request &request, int64_t count, int64_t row) {
    cuda_copy(&request.outputs[request.done * inner], outputs + row * inner,
              count * inner * sizeof(BF16), launch.stream);
    cuda_wait(launch.stream);
    request.done += count;
  }

  // Each of these takes a kernel's ssm_run_ or ssm_bound_ function, and the
  // last argument of that. `none` stands for the buffers that are not used.
  static constexpr const DLTensor *none = nullptr;

  template <typename Function, typename Last>
  void convolvePrompts(Function call, int64_t count, int64_t t, Last last) {
    ssm::check(call(
        windows, View(inputs, ssm::bf16, {1, t, channels}, {0, projected, 1}),
        weights, biases, View(rows, ssm::i32, {count}),
        View(bounds, ssm::i32, {count + 1}),
        View(isResumed, ssm::boolean, {count}), none, none,
        View(mixed, ssm::bf16, {1, t, channels}), /*silu=*/true, noSlot, last));
  }

  template <typename Function, typename Last>
  void scanPrompts(Function call, int64_t count, int64_t t, Last last) {
    auto key = [&](int64_t first) {
      return View(mixed + first, ssm::bf16, {1, t, 1, keys},
                  {0, channels, 0, 1});
    };
    ssm::check(call(
        states,
        View(mixed, ssm::bf16, {1, t, heads, headSize},
             {0, channels, headSize, 1}),
        View(inputs + channels, ssm::bf16, {1, t, heads}, {0, projected, 1}),
        View(A, ssm::f32, {heads}), key(inner), key(inner + keys),
        View(D, ssm::f32, {heads, headSize}, {1, 0}), none,
        View(dtBias, ssm::f32, {heads}), View(rows, ssm::i32, {count}),
        View(bounds, ssm::i32, {count + 1}),
        View(isResumed, ssm::boolean, {count}), none, none, none, none, none,
        View(outputs, ssm::bf16, {1, t, heads, headSize}), /*dt_softplus=*/true,
        -INFINITY, INFINITY, noSlot, /*snapshot_interval=*/0,
        /*snapshot_aligned=*/false, last));
  }

  template <typename Function, typename Last>
  void convolveTokens(Function call, Last last) {
    ssm::check(
        call(windows,
             View(inputs, ssm::bf16, {slots, 1, channels}, {projected, 0, 1}),
             weights, biases, View(rows, ssm::i32, {slots}), none, none, none,
             none, none, none, View(mixed, ssm::bf16, {slots, 1, channels}),
             /*silu=*/true, noSlot, last));
  }

  template <typename Function, typename Last>
  void scanTokens(Function call, Last last) {
    auto key = [&](int64_t first) {
      return View(mixed + first, ssm::bf16, {slots, 1, 1, keys},
                  {channels, 0, 0, 1});
    };
    std::initializer_list<int64_t> token = {slots, 1, heads, headSize};
    ssm::check(call(
        states, View(mixed, ssm::bf16, token, {channels, 0, headSize, 1}),
        View(inputs + channels, ssm::bf16, token, {projected, 0, 1, 0}),
        View(A, ssm::f32, {heads, headSize, keys}, {1, 0, 0}), key(inner),
        key(inner + keys), View(D, ssm::f32, {heads, headSize}, {1, 0}), none,
        View(dtBias, ssm::f32, {heads, headSize}, {1, 0}),
        View(rows, ssm::i32, {slots, 1}), none, none, none, none, none,
        View(outputs, ssm::bf16, token), /*dt_softplus=*/true, noSlot, last));
  }

  ssm_launch launch{cuda_start()};
  void *step = nullptr;

  BF16 *weight = allocate<BF16>(channels * width),
       *bias = allocate<BF16>(channels);
  float *A = allocate<float>(heads), *D = allocate<float>(heads),
        *dtBias = allocate<float>(heads);
  View weights{weight, ssm::bf16, {channels, width}},
      biases{bias, ssm::bf16, {channels}};

  // The pools. A new request ignores what its slot holds.
  View windows{allocate<BF16>(slots * channels * (width - 1)),
               ssm::bf16,
               {slots, channels, width - 1},
               {channels * (width - 1), 1, channels}};
  View states{allocate<float>(slots * inner * keys),
              ssm::f32,
              {slots, heads, headSize, keys}};

  BF16 *inputs = allocate<BF16>(mostTokens * projected),
       *mixed = allocate<BF16>(mostTokens * channels),
       *outputs = allocate<BF16>(mostTokens * inner);
  int32_t *rows = allocate<int32_t>(slots),
          *bounds = allocate<int32_t>(slots + 1);
  uint8_t *isResumed = allocate<uint8_t>(slots);
};

void serve(Engine &engine, std::vector<Request> &requests) {
  std::array<Request *, slots> running{};
  auto next = requests.begin();
  for (size_t finished = 0; finished < requests.size();) {
    std::vector<Request *> admitted;
    std::vector<int32_t> places;
    int64_t tokens = 0;
    for (int32_t slot = 0; slot < slots; ++slot)
      if (!running[slot] && next != requests.end() &&
          tokens + next->prompt <= mostTokens) {
        tokens += next->prompt;
        admitted.push_back(running[slot] = &*next++);
        places.push_back(slot);
      }
    if (!admitted.empty())
      engine.prefill(admitted, places);
    engine.decode(running);
    for (Request *&request : running)
      if (request && request->done == request->length) {
        request = nullptr;
        ++finished;
      }
  }
}

/// The largest relative error of any request's decoded tokens.
double compare(Engine &engine, const std::vector<Request> &requests) {
  double worst = 0;
  for (const Request &request : requests) {
    Request whole = request;
    whole.prompt = whole.length;
    whole.done = 0;
    engine.prefill({&whole}, {0});
    double difference = 0, norm = 0;
    for (int64_t i = request.prompt * inner; i < request.length * inner; ++i) {
      difference +=
          std::pow(widen(request.outputs[i]) - widen(whole.outputs[i]), 2);
      norm += std::pow(widen(whole.outputs[i]), 2);
    }
    if (double error = std::sqrt(difference / norm); !(error <= worst))
      worst = std::isnan(error) ? INFINITY : error;
  }
  return worst;
}

} // namespace

int main() try {
  Engine engine;
  std::vector<Request> requests = {
      {70, 73}, {2, 8}, {17, 19}, {33, 37}, {1, 3}};
  serve(engine, requests);
  double error = compare(engine, requests);
  bool agrees = error <= 1e-2;
  std::printf("%zu requests in %d slots: error %.1e: %s\n", requests.size(),
              static_cast<int>(slots), error, agrees ? "ok" : "FAILED");
  return !agrees;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
