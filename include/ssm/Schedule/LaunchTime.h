// The time of a launch, from the times of its blocks and their number. The
// scheduler evaluates it on sample calls, and a plan on each real one.

#ifndef SSM_SCHEDULE_LAUNCHTIME_H
#define SSM_SCHEDULE_LAUNCHTIME_H

namespace mlir::ssm {

/// What a block takes once, and for each iteration of its loop.
template <typename Number>
struct Phases {
  Number once{}, each{};
};

template <typename Number>
struct BlockTimes {
  /// How long it keeps its processor's busiest unit to itself.
  Phases<Number> busy;
  /// How long it takes with the processor to itself.
  Phases<Number> latency;
  /// How long its bytes take, at one processor's share of the bandwidth.
  Phases<Number> memory;
  /// How many blocks a processor holds at once.
  Number resident{};
};

template <typename Number>
struct LaunchSize {
  Number blocks, processors;
  /// The positions that a block walks, and those of one iteration.
  Number length, chunk;
  /// The most positions that any block walks.
  Number longest;
  /// Whether persistent blocks can share out the iterations evenly.
  bool relays = false;
};

/// The three things that a launch may wait for.
template <typename Number>
struct Limits {
  Number busy, latency, memory;
};

/// `math` has the arithmetic on `Number`: `add`, `mul`, `div`, `ceilDiv`,
/// `min`, `max` and `constant`; `share`, which is the most that one of several
/// gets; and `bound`, which keeps a factor from overflowing a product.
template <typename Math, typename Number>
Limits<Number> getLimits(Math &math, const BlockTimes<Number> &block,
                         const LaunchSize<Number> &size) {
  auto total = [&](const Phases<Number> &phases, Number length) {
    return math.bound(math.add(
        phases.once, math.mul(phases.each, math.ceilDiv(length, size.chunk))));
  };
  Number blocks = math.share(size.blocks, size.processors);
  Number waves = math.share(blocks, block.resident);
  // Relays are used where they save more than an eighth.
  auto spread = [&](Number time, Number rounds, Number places) {
    Number whole = math.mul(rounds, time);
    if (!size.relays)
      return whole;
    Number even = math.div(math.mul(size.blocks, time), places);
    return math.min(
        whole,
        math.max(math.add(even, math.div(even, math.constant(8))), time));
  };
  // A partial chunk takes a whole one's instructions, but not its bytes.
  Number bytes = math.bound(
      math.add(block.memory.once,
               math.div(math.mul(block.memory.each, size.length), size.chunk)));
  return {spread(total(block.busy, size.length), blocks, size.processors),
          math.max(spread(total(block.latency, size.length), waves,
                          math.mul(size.processors, block.resident)),
                   total(block.latency, size.longest)),
          math.div(math.mul(size.blocks, bytes), size.processors)};
}

/// The longest limit, and a little of each other one: they overlap less as they
/// get closer.
template <typename Math, typename Number>
Number getLaunchTime(Math &math, const Limits<Number> &limits) {
  constexpr int launchNanoseconds = 1500;
  auto overlap = [&](Number a, Number b) {
    Number most = math.max(math.bound(math.max(a, b)), math.constant(1));
    Number least = math.bound(math.min(a, b));
    return math.add(most, math.div(math.mul(least, least),
                                   math.mul(most, math.constant(4))));
  };
  return math.add(math.constant(launchNanoseconds),
                  overlap(overlap(limits.busy, limits.latency), limits.memory));
}

} // namespace mlir::ssm

#endif // SSM_SCHEDULE_LAUNCHTIME_H
