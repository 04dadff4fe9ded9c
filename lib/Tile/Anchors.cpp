#include "Anchors.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

/// A view that `value` is stored to, after elementwise ops alone.
static ViewOp findDestination(Value value) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (Operation *user : reached[i].getUsers()) {
      if (isa<StoreOp>(user))
        return getView(user);
      if (user->hasTrait<OpTrait::Elementwise>())
        reached.insert(user->getResult(0));
    }
  }
  return nullptr;
}

Anchors::Anchors(const Launch &launch) : launch(launch), space(launch.space) {
  decodeSchedule();
  visit(launch.getBody());
}

void Anchors::decodeSchedule() {
  LaunchOp op = launch.op;
  Coord scanned = launch.slid;
  DenseMap<Coord, ViewOp> largestViews;
  launch.root->walk(
      [&](LoopOp loop) { walked = space.getBits(loop.getAxisAttr()); });
  launch.root->walk([&](ScanOp scan) {
    scanned |= space.getBits(scan.getAxisAttr());
    hasScan = true;
  });
  op.walk([&](ViewOp view) {
    Coord axis = space.getBits(view.getContiguousAttr());
    ViewOp &largest = largestViews[axis];
    if (!largest || llvm::popcount(space.getBits(view.getType())) >
                        llvm::popcount(space.getBits(largest.getType())))
      largest = view;
  });
  if (launch.schedule.threads.empty())
    return;

  // A word names an axis of the source; its tile axis has a suffix.
  auto findAxis = [&](StringRef name) -> Coord {
    for (StringAttr axis : op.getSpace().getAxes())
      if (StringRef rest = axis;
          rest.consume_front(name) && (rest.empty() || rest[0] == '.'))
        return space.getBits(axis);
    return 0;
  };
  DenseMap<Coord, unsigned> counts;
  for (const auto &[name, threads] : launch.schedule.threads)
    counts[findAxis(name)] += llvm::Log2_64(threads);
  DenseMap<Coord, Coord> free;
  for (auto [axis, count] : counts) {
    // Below the thread bits, a thread holds a run that it scans or moves whole.
    int below = std::max(llvm::popcount(axis) - static_cast<int>(count), 0);
    if (ViewOp view = largestViews.lookup(axis); !(axis & scanned))
      below =
          std::min(below, view ? llvm::popcount(space.getVectorBits(view)) : 2);
    free[axis] = axis & (axis << below);
  }
  SmallVector<Coord> bases;
  for (const auto &[name, threads] : launch.schedule.threads) {
    Coord &bits = free[findAxis(name)];
    for (int64_t step = 1; step < threads; step *= 2, bits &= bits - 1)
      bases.push_back(lowestBit(bits));
  }
  bases.resize(space.getThreadBits());
  scheduled.emplace(bases);
}

std::optional<LinearLayout> Anchors::findHome(ValueRange values) const {
  for (Value value : values)
    if (auto home = homes.find(value); home != homes.end())
      return home->second;
  return std::nullopt;
}

bool Anchors::followsSchedule(Value value) const {
  return scheduled && !(scheduled->getSupport() & ~space.getBits(value));
}

/// What `root` is made of element by element, or what is made of it so.
static llvm::SetVector<Value> followElementwise(Value root, bool toUsers) {
  llvm::SetVector<Value> reached;
  reached.insert(root);
  auto isElementwise = [](Operation *op) {
    return op && op->hasTrait<OpTrait::Elementwise>();
  };
  for (size_t i = 0; i < reached.size(); ++i) {
    Value value = reached[i];
    if (!toUsers && isElementwise(value.getDefiningOp()))
      reached.insert_range(value.getDefiningOp()->getOperands());
    for (Operation *user : value.getUsers())
      if (toUsers && isElementwise(user))
        reached.insert(user->getResult(0));
  }
  return reached;
}

/// A GEMM whose result meets a special function that `value` needs too, as a
/// gate does. In that result's layout, the function is computed only once.
static MmaOp findGemmWithSharedWork(Value value) {
  for (Value part : followElementwise(value, /*toUsers=*/false))
    if (isa_and_nonnull<math::Exp2Op, math::TanhOp>(part.getDefiningOp()))
      for (Value later : followElementwise(part, /*toUsers=*/true))
        for (Value source : followElementwise(later, /*toUsers=*/false))
          if (auto mma = source.getDefiningOp<MmaOp>())
            return mma;
  return {};
}

LinearLayout Anchors::spread(Value value) {
  if (MmaOp mma = findGemmWithSharedWork(value))
    return getGemm(mma).accumulator;
  Coord bits = space.getBits(value);
  LayoutSearch search(launch, homes, bits);
  search.addCone(value);
  search.addWork(bits, 1);
  LinearLayout best = search.findBest();
  // Values in one layout share the work that their cones have in common.
  for (const auto &[known, layout] : spreads)
    if (known == bits && 3 * search.getCost(layout) <= 4 * search.getCost(best))
      return layout;
  spreads.emplace_back(bits, best);
  return best;
}

GemmLayouts Anchors::getGemm(MmaOp mma) const {
  return getGemmLayouts(launch.getGemmBits(mma),
                        space.getThreadBits() - laneBits);
}

void Anchors::visitMma(MmaOp mma) {
  homes[mma] = getGemm(mma).accumulator;
  // Every warp along m needs all of b, so it is computed once and shared.
  Value b = mma.getB();
  while (auto rename = b.getDefiningOp<RenameOp>())
    b = rename.getSource();
  if (auto load = b.getDefiningOp<LoadOp>(); !homes.contains(b) &&
                                             !b.getDefiningOp<ReadOp>() &&
                                             !(load && launch.isStaged(load)))
    homes[b] = spread(b);
}

/// Whether threads take the top bits of `axis`, in order.
static bool canScan(const LinearLayout &layout, Coord axis) {
  SmallVector<Coord> bases(layout.restrictTo(axis).getBases());
  llvm::erase(bases, 0);
  return bases.empty() || bases == splitBits(axis & -bases.front());
}

void Anchors::visitScan(ScanOp scan) {
  Coord bits = space.getBits(scan.getInputs().front());
  Coord axis = space.getBits(scan.getAxisAttr());
  std::optional<LinearLayout> layout = findHome(scan.getInputs());
  if (scheduled)
    layout = scheduled->restrictTo(bits);
  if (!layout || !canScan(*layout, axis)) {
    LayoutSearch search(launch, homes, bits);
    for (Value input : scan.getInputs())
      search.addCone(input);
    search.addWork(bits, 2);
    search.addCrossing(axis, true);
    if (ViewOp view = findDestination(scan.getPrefixes().front()))
      search.addGlobalAccess(view);
    layout = search.findBest();
  }
  for (Value result : scan.getResults())
    homes[result] = layout->restrictTo(space.getBits(result));
}

/// Whether lanes leave their terms of a sum in shared memory, as warps do. For
/// each result, a part of a wide store and load then replaces a shuffle and two
/// selects. That pays only with many results and several rounds of shuffles.
bool Anchors::sumsLanesInShared(const LinearLayout &source, Coord reduced,
                                Coord results) const {
  constexpr int fewestResultBits = 4, mostTileBits = 12;
  int held = llvm::popcount(results);
  return space.hasLaneAxes() && results & walked && held >= fewestResultBits &&
         held + static_cast<int>(source.size()) <= mostTileBits &&
         llvm::count_if(source.getBases().take_front(laneBits),
                        [&](Coord basis) { return basis & reduced; }) >= 2;
}

void Anchors::visitReduce(ReduceOp reduce) {
  Value source = reduce.getSource();
  Coord kept = space.getBits(reduce.getResult());
  Coord reduced = space.getBits(source) & ~kept;
  Reduction plan;
  if (std::optional<LinearLayout> home = findHome(source)) {
    plan.source = *home;
  } else if (followsSchedule(source)) {
    plan.source = *scheduled;
  } else if (MmaOp mma = findGemmWithSharedWork(source)) {
    plan.source = getGemm(mma).accumulator;
  } else {
    LayoutSearch search(launch, homes, kept | reduced);
    search.addCone(source);
    search.addWork(kept | reduced, 1);
    search.addCrossing(reduced, false);
    plan.source = search.findBest();
  }

  // Lanes take neighbouring steps last, so that a scan's results can be summed
  // as they come.
  Coord registers = kept & ~plan.source.getSupport();
  SmallVector<Coord> spare = splitBits(registers & walked);
  std::reverse(spare.begin(), spare.end());
  spare.append(splitBits(registers & ~walked));
  SmallVector<Coord> bases(plan.source.getBases());
  bool isShared = sumsLanesInShared(plan.source, reduced, registers);
  for (auto [bit, basis] : llvm::enumerate(bases)) {
    if (!(basis & reduced))
      continue;
    if (bit >= laneBits || isShared)
      plan.warps |= basis = space.getWarpAxisBit(bit);
    else
      basis = spare.empty() ? 0 : spare.pop_back_val();
  }
  plan.partial = LinearLayout(bases);
  reductions[reduce] = plan;

  LayoutSearch search(launch, homes, kept);
  search.addWork(kept, 2 * static_cast<int64_t>(countPositions(plan.warps)));
  if (ViewOp view = findDestination(reduce))
    search.addGlobalAccess(view);
  homes[reduce] = plan.warps ? search.findBest() : plan.partial;
}

void Anchors::visitLoop(LoopOp loop) {
  // The first visit finds what the body does to the states.
  HomeLayouts outside = homes;
  visit(*loop.getBody());
  for (auto [state, next, last] :
       llvm::zip(loop.getStates(), loop.getBody()->back().getOperands(),
                 loop.getResults())) {
    std::optional<LinearLayout> layout = findHome(next);
    if (!layout)
      layout =
          scheduled ? scheduled->restrictTo(space.getBits(next)) : spread(next);
    outside[state] = *layout;
    outside[last] = *layout;
  }
  homes = std::move(outside);
  visit(*loop.getBody());
}

void Anchors::visit(Block &block) {
  for (Operation &op : block)
    TypeSwitch<Operation *>(&op)
        .Case([&](LoopOp loop) { visitLoop(loop); })
        .Case([&](MmaOp mma) { visitMma(mma); })
        .Case([&](ScanOp scan) { visitScan(scan); })
        .Case([&](ReduceOp reduce) { visitReduce(reduce); })
        .Case([&](WindowOp window) {
          // The taps meet in registers only if all are in one layout.
          if (followsSchedule(window) && !hasScan)
            homes[window] = *scheduled;
        })
        .Case([&](LookBackOp chain) {
          std::optional<LinearLayout> home = findHome(chain.getInputs());
          LinearLayout layout = home ? *home : spread(chain.getInputs()[0]);
          for (Value result : chain.getResults())
            homes[result] = layout;
        })
        .Case([&](RenameOp rename) {
          if (std::optional<LinearLayout> home = findHome(rename.getSource());
              home && !space.isResize(rename))
            homes[rename] = space.exchange(rename, *home);
        })
        .Case([&](SliceOp slice) {
          if (std::optional<LinearLayout> home = findHome(slice.getSource());
              home && !(home->getSupport() & ~space.getBits(slice)))
            homes[slice] = *home;
        })
        .Case([&](BroadcastOp broadcast) {
          // The halves of a pair are joined where they are.
          Value source = broadcast.getSource();
          if (std::optional<LinearLayout> home = findHome(source);
              home && !llvm::is_contained(home->getBases(), 0) &&
              llvm::popcount(space.getBits(broadcast) ^
                             space.getBits(source)) == 1)
            homes[broadcast] = *home;
        })
        .Default([&](Operation *) {
          if (std::optional<LinearLayout> home = findHome(op.getOperands());
              home && op.hasTrait<OpTrait::Elementwise>())
            homes[op.getResult(0)] = *home;
        });
}
