// Calls prebuilt kernels through their generated header, on a stream of its
// own, with inputs whose results are known in closed form.

#include "cuda_driver.h"

#include <ssm/kernels.h>
#include <ssm/runtime.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <numeric>
#include <vector>

namespace {

constexpr int64_t batch = 2, length = 100, channels = 64, states = 16;

/// A dense f32 tensor on the GPU, filled with one value.
class Buffer : public ssm::TensorView {
public:
  Buffer(void *stream, std::initializer_list<int64_t> shape, float value = NAN)
      : TensorView(cuda_allocate(count(shape) * sizeof(float)), ssm::f32,
                   shape),
        stream(stream), host(count(shape), value) {
    cuda_copy(get()->data, host.data(), host.size() * sizeof(float), stream);
  }

  /// Waits for the stream, and compares each element with `expected(index)`.
  void expect(const char *name,
              const std::function<double(int64_t)> &expected) {
    cuda_copy(host.data(), get()->data, host.size() * sizeof(float), stream);
    cuda_wait(stream);
    for (size_t i = 0; i < host.size(); ++i)
      if (!(std::abs(host[i] - expected(static_cast<int64_t>(i))) < 1e-4))
        throw std::runtime_error(std::string(name) + " is wrong at element " +
                                 std::to_string(i));
    std::printf("%s: ok\n", name);
  }

private:
  static size_t count(std::initializer_list<int64_t> shape) {
    return std::accumulate(shape.begin(), shape.end(), size_t{1},
                           std::multiplies<>());
  }

  void *stream;
  std::vector<float> host;
};

/// h = h / 2 + 1 gives 1, 1.5, 1.75 and so on along t, in a [b, t, c] tensor.
double halving(int64_t index) {
  return 2 - std::pow(0.5, index / channels % length);
}

ssm_launch createLaunch(void *stream, size_t workspaceSize) {
  return {stream, cuda_allocate(workspaceSize), workspaceSize, nullptr};
}

void runLinearScan(void *stream) {
  Buffer a(stream, {batch, length, channels}, 0.5F);
  Buffer x(stream, {batch, length, channels}, 1);
  Buffer h(stream, {batch, length, channels});

  size_t size = 0;
  ssm::check(ssm_workspace_linear_scan(a, x, /*h0=*/nullptr, h,
                                       /*reverse=*/false, nullptr, &size));
  ssm_launch launch = createLaunch(stream, size);
  ssm::check(ssm_run_linear_scan(a, x, nullptr, h, false, &launch));
  h.expect("linear_scan", halving);
}

void runSelectiveScan(void *stream) {
  Buffer ones(stream, {batch, length, channels}, 1);
  Buffer A(stream, {channels, states}, -std::log(2.0F));
  Buffer B(stream, {batch, length, 1, states}, 0.25F);
  Buffer D(stream, {channels}, 3);
  Buffer y(stream, {batch, length, channels});
  Buffer last(stream, {batch, channels, states});

  size_t size = 0;
  ssm::check(ssm_workspace_selective_scan(
      ones, ones, A, B, B, D, nullptr, nullptr, nullptr, y, last,
      /*dt_softplus=*/false, nullptr, &size));
  ssm_launch launch = createLaunch(stream, size);
  ssm::check(ssm_run_selective_scan(ones, ones, A, B, B, D, nullptr, nullptr,
                                    nullptr, y, last, false, &launch));
  y.expect("selective_scan", [](int64_t i) { return halving(i) + 3; });

  // The library has no variant with softplus in f32. The error says how to make
  // one.
  if (ssm_run_selective_scan(ones, ones, A, B, B, D, nullptr, nullptr, nullptr,
                             y, last, true, &launch) == SSM_MISSING_VARIANT)
    std::printf("as expected, %s\n", ssm_last_error());
}

void runChunkDecay(void *stream) {
  constexpr int64_t heads = 3, chunk = 16,
                    chunks = (length + chunk - 1) / chunk;
  Buffer adt(stream, {batch, heads, length}, -1);
  Buffer cs(stream, {batch, heads, length}),
      csRev(stream, {batch, heads, length});
  Buffer segsum(stream, {batch, heads, chunks, chunk, chunk});

  size_t size = 0;
  ssm::check(
      ssm_workspace_chunk_decay(adt, cs, csRev, segsum, chunk, nullptr, &size));
  ssm_launch launch = createLaunch(stream, size);
  ssm::check(ssm_run_chunk_decay(adt, cs, csRev, segsum, chunk, &launch));
  cs.expect("chunk_decay", [](int64_t i) { return -1 - i % length % chunk; });
}

/// The least mean over bursts that are too short to fill the launch queue.
void timeCall(void *stream) {
  constexpr int bursts = 10, calls = 100;
  Buffer x(stream, {1, 4, channels}, 1), h(stream, {1, 4, channels});
  ssm_launch launch{stream};
  std::chrono::duration<double, std::micro> best(INFINITY);
  for (int burst = 0; burst < bursts; ++burst) {
    auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call)
      ssm::check(ssm_run_linear_scan(x, x, nullptr, h, false, &launch));
    best = std::min<decltype(best)>(best,
                                    std::chrono::steady_clock::now() - start);
    cuda_wait(stream);
  }
  std::printf("host time of an eager linear_scan: %.2f us\n",
              best.count() / calls);
}

} // namespace

int main() try {
  void *stream = cuda_start();
  runLinearScan(stream);
  runSelectiveScan(stream);
  runChunkDecay(stream);
  timeCall(stream);
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
