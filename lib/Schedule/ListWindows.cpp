// The schedules of a launch in which windows slide.

#include "ScheduleLister.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::listing;

bool ScheduleLister::canSlide() const {
  return work.slid != Workload::noAxis && work.gemms.empty() && !work.chunk &&
         !work.scansAlongWalk() && work.axes[work.slid].isTileable &&
         (work.walked == Workload::noAxis || work.walked == work.slid) &&
         llvm::all_of(Workload::list(work.largest & ~work.taps), [&](int axis) {
           return work.axes[axis].bound <= 2 || work.axes[axis].isTileable;
         });
}

/// Each of `across` threads holds some channels, and each of `along` a run.
void ScheduleLister::addWindow(int channel, int64_t held, int64_t across,
                               int64_t run, int64_t along) {
  const std::string &name = work.axes[work.slid].name;
  current.tiles.clear();
  current.threads.clear();
  for (int axis : Workload::list(work.largest & ~work.taps))
    if (work.axes[axis].bound > 2)
      current.tiles[work.axes[axis].name] = 1;
  if (channel != Workload::noAxis) {
    const Workload::Axis &axis = work.axes[channel];
    current.tiles[axis.name] = held * across;
    if (held * across == std::max<int64_t>(axis.bound, 1))
      current.tiles.erase(axis.name);
    if (across > 1)
      current.threads.emplace_back(axis.name, across);
  }
  if (along > 1)
    current.threads.insert(heaviest->contiguous == work.slid
                               ? current.threads.begin()
                               : current.threads.end(),
                           {name, along});
  current.warps = across * along / lanesInWarp;
  current.stages = 0;
  if (work.walked == Workload::noAxis) {
    current.tiles[name] = run * along;
    return add();
  }
  // Sums stay in registers throughout a segment.
  current.chunk = run * along;
  // Across channels, a second copy of the body would cost more registers than
  // its masks do instructions.
  current.peel = exactStrides && heaviest->contiguous == work.slid;
  // The assembler would take all there are, to start a short window's loads.
  constexpr int64_t shortReach = 6, longRun = 16;
  int64_t warpsOnProcessor = run == longRun && held > 1 ? 12 : 16;
  if (exactStrides && llvm::all_of(work.accesses, [](const auto &access) {
        return access.reach <= shortReach;
      }))
    current.occupancy = warpsOnProcessor / current.warps;
  for (int64_t chunks : {4, 16}) {
    current.tiles[name] = chunks * current.chunk;
    listed.push_back(current);
  }
}

/// A thread takes a run along the windows, and so reads most elements once.
void ScheduleLister::listWindows() {
  constexpr int64_t mostHeld = 8, mostInBlock = 128;
  const auto *inner = llvm::find_if(heaviest->order, [&](int axis) {
    return axis != work.slid && work.axes[axis].isTileable &&
           (!work.axes[axis].bound || work.axes[axis].bound > 2);
  });
  int channel = inner == heaviest->order.end() ? Workload::noAxis : *inner;
  int64_t channels = channel == Workload::noAxis ? 1
                     : work.axes[channel].bound  ? work.axes[channel].bound
                                                 : mostInBlock * mostHeld;
  // Along memory, lanes make whole lines, and one run is a vector unless the
  // shuffles of sums want it longer. Across it, a thread moves whole words.
  bool isAlong = heaviest->contiguous == work.slid;
  bool hasSums = work.walked != Workload::noAxis;
  int64_t most = mostElements / (!exactStrides ? 8
                                 : !hasSums    ? 1
                                 : isAlong     ? 4
                                               : 2);
  // Across memory, a short run would read too much twice, and its block would
  // not outlast the search for its sequence.
  int64_t shortest = !isAlong && !hasSums && exactStrides ? 16 : 8;
  int64_t longest = isAlong && !(hasSums && current.aligned) ? 8 : 16;
  int64_t fewest =
      isAlong || !current.aligned
          ? 1
          : std::clamp<int64_t>(
                (shortest == 16 ? 8 : 4) / heaviest->elementBytes, 1, channels);
  // Cutting a sum over a few channels would cost two more launches.
  int64_t narrowest = channel != Workload::noAxis && isSummed(channel) &&
                              channels <= mostInBlock
                          ? channels
                          : 1;
  for (int64_t held : powers(fewest, std::min(mostHeld, channels)))
    for (int64_t run : powers(shortest, std::min(most / held, longest)))
      for (int64_t across : powers(std::max<int64_t>(narrowest / held, 1),
                                   std::min(channels / held, mostInBlock)))
        for (int64_t along :
             powers(std::max<int64_t>(lanesInWarp / across, isAlong ? 8 : 1),
                    mostInBlock / across))
          addWindow(channel, held, across, run, along);
}
