#include "ssm/Schedule/Residuals.h"

#include "Checkpoints.h"
#include "DescribeWork.h"
#include "Scaling.h"
#include "Solves.h"
#include "ssm/Analysis/Axes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::ssm;

SmallVector<WalkOpInterface> ssm::findWalks(KernelOp kernel, StringRef name,
                                            const AxisTable &table) {
  SmallVector<WalkOpInterface> walks;
  kernel.walk([&](WalkOpInterface walk) {
    if (walk->getName().getStringRef() == name && isRecurrence(walk, table) &&
        !walk->getParentOfType<CarryOp>())
      walks.push_back(walk);
  });
  return walks;
}

static std::string spell(ArrayRef<StringAttr> axes) {
  return llvm::join(
      llvm::map_range(axes, [](StringAttr axis) { return axis.getValue(); }),
      "+");
}

SmallVector<Value> ssm::getLastStates(Operation *walk) {
  if (auto mimo = dyn_cast<MimoChunkOp>(walk))
    return {mimo.getLast()};
  if (auto carry = dyn_cast<CarryOp>(walk))
    return carry.getFinals();
  auto scan = cast<ScanOp>(walk);
  SmallVector<Value> states(scan.getFinals().size());
  llvm::SmallBitVector live = getLiveMembers(scan);
  for (unsigned member : live.set_bits())
    states[member] = scan.getFinals()[member];
  return states;
}

/// The axes that GEMMs sum a state over.
static AxisSet findKeys(Operation *walk) {
  if (auto mimo = dyn_cast<MimoChunkOp>(walk))
    return {llvm::from_range, getAxisNames(mimo.getKeys())};
  AxisSet keys;
  walk->walk(
      [&](ContractOp gemm) { keys.insert_range(getCombinedAxes(gemm)); });
  return keys;
}

/// Why the states of `walk` are better found again, or nothing.
static std::optional<StringRef> findObstacle(Operation *walk,
                                             const Workload &work) {
  if (auto mimo = dyn_cast<MimoChunkOp>(walk)) {
    FoldingBuilder builder(mimo);
    if (Scaling(builder, mimo).isNeeded())
      return "its states are scaled for f16";
    return std::nullopt;
  }
  if (llvm::any_of(getLastStates(walk), [](Value state) {
        return state && !state.getType().isF32();
      }))
    return "it has a state of integers";
  if (auto carry = dyn_cast<CarryOp>(walk)) {
    if (carry.getChunk() == 1 || carry.getInits().empty())
      return "it has no chunks with states between them";
    return std::nullopt;
  }
  if (cast<ScanOp>(walk).getReverse())
    return "it is a reverse scan";
  if (llvm::any_of(work.accesses, [&](const Workload::Access &access) {
        return !(work.largest & ~access.axes);
      }))
    return "its states are no larger than what it loads or stores";
  return std::nullopt;
}

static InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc(), "this has no residuals worth saving: ");
}

FailureOr<ResidualLayout> ssm::describeResiduals(KernelOp forward) {
  AxisTable table(forward);
  SmallVector<WalkOpInterface> walks;
  for (StringRef name :
       {MimoChunkOp::getOperationName(), CarryOp::getOperationName(),
        ScanOp::getOperationName()})
    if (walks.empty())
      walks = findWalks(forward, name, table);
  if (walks.size() != 1)
    return refuse(forward) << "it needs one recurrence, and has "
                           << walks.size();
  WalkOpInterface walk = walks.front();
  AxisAnalysis analysis(forward);
  if (std::optional<StringRef> obstacle =
          findObstacle(walk, describeWork(walk->getBlock(), table, analysis)))
    return refuse(walk) << *obstacle;
  for (Value state : getLastStates(walk))
    for (StringAttr axis : state ? analysis.getAxes(state) : AxisSet())
      if (table.getPacking(axis))
        return refuse(walk) << "each position of a sequence has its own state";

  ResidualLayout layout{.walk = walk->getName().getStringRef().str(),
                        .reverse = walk.getReverse()};
  AxisSet keys = findKeys(walk);
  // What one block touches is contiguous, along the longest key.
  auto rank = [&](StringAttr axis) {
    int64_t bound = table.getBound(axis).value_or(0);
    return std::tuple(bound > 0, keys.contains(axis) ? bound : 0,
                      static_cast<bool>(table.getDefinition(axis)));
  };
  for (Value state : getLastStates(walk)) {
    if (!state) {
      layout.states.emplace_back("none");
      continue;
    }
    SmallVector<StringAttr> axes = llvm::to_vector(analysis.getAxes(state));
    llvm::stable_sort(
        axes, [&](StringAttr a, StringAttr b) { return rank(a) < rank(b); });
    layout.states.push_back(spell(axes));
  }
  if (auto carry = dyn_cast<CarryOp>(*walk))
    if (SolveOp solve = findOnlyMatrix(carry))
      layout.inverse = spell(getMatrixAxes(solve));
  return layout;
}

/// As the backward would store its own checkpoints.
static bool isNarrow(Operation *walk, KernelOp backward) {
  if (auto mimo = dyn_cast<MimoChunkOp>(walk))
    return mimo.getPrecision() && mimo.getPrecision()->isBF16();
  if (auto carry = dyn_cast<CarryOp>(walk);
      carry && !allowsNarrowCheckpoints(carry))
    return false;
  for (auto info : backward.getSignature().getAsRange<ArgumentAttr>())
    if (info.getKind() == ArgumentKind::Out && info.getStorage())
      return info.getStorage().isBF16();
  return false;
}

LogicalResult ssm::chooseInterval(ResidualLayout &layout, KernelOp forward,
                                  KernelOp backward, const Target &target,
                                  const ScheduleWords &pinned) {
  AxisTable table(forward);
  AxisAnalysis analysis(forward);
  Operation *walk = findWalks(forward, layout.walk, table).front();
  if (pinned.getStrategy() == Strategy::LookBack)
    return refuse(walk) << "a look-back has no loop";
  // Only the candidates that assume no strides would pack them.
  for (AxisOp axis : forward.getOps<AxisOp>())
    if (table.getPacking(axis.getNameAttr()) &&
        !AxisTable(backward).getPacking(axis.getNameAttr()))
      return refuse(walk) << "its sequences' bounds are all the same";
  // The candidates of a scan differ in their chunks, and can each read more
  // checkpoints than they need.
  bool isPinned = pinned.getStrategy() || pinned.names(&Schedule::chunk);
  std::vector<Recipe> recipes = {{.words = pinned}};
  if (isa<ScanOp>(walk) && !isPinned)
    recipes = listRecipes(backward, target);
  layout.interval = INT64_MAX;
  for (const Recipe &recipe : recipes) {
    if (!recipe.aligned)
      continue;
    OwningOpRef<KernelOp> copy = backward.clone();
    if (failed(Scheduler(target, recipe).schedule(*copy)))
      return failure();
    layout.interval =
        std::min(layout.interval, copy->getScheduleAttr().getValue().chunk);
  }
  if (auto carry = dyn_cast<CarryOp>(walk)) {
    auto most = static_cast<int64_t>(carry.getChunk());
    layout.interval =
        carry.getFlexible()
            ? std::clamp<int64_t>(llvm::bit_floor<uint64_t>(layout.interval), 2,
                                  most)
            : most;
  }
  layout.narrow = isNarrow(walk, backward);

  // A model holds them for all of its layers at once, beside the inputs.
  constexpr int64_t mostTimesLarger = 2;
  Workload work = describeWork(walk->getBlock(), table, analysis);
  int64_t moved = 0, saved = 0;
  for (const Workload::Access &access : work.accesses)
    if (access.axes & Workload::inLoop)
      moved += work.getStaticVolume(access.axes) * access.elementBytes;
  for (Value state : getLastStates(walk)) {
    int64_t bytes = layout.narrow ? 2 : 4;
    for (StringAttr axis : state ? analysis.getAxes(state) : AxisSet())
      bytes *= table.getBound(axis).value_or(1);
    saved += state ? bytes : 0;
  }
  if (saved > mostTimesLarger * moved * layout.interval)
    return refuse(walk) << "they would be far larger than its inputs";
  return success();
}

void ssm::addResiduals(Recipe &recipe, const ResidualLayout &layout) {
  recipe.residuals = layout;
  // Only a scan has its states at hand within a chunk.
  if (layout.walk == ScanOp::getOperationName())
    return;
  Schedule chunks{.strategy =
                      recipe.words.getStrategy().value_or(recipe.strategy),
                  .chunk = layout.interval};
  recipe.words.append({chunks, &Schedule::chunk});
}

StoreOp ssm::storeResidual(FoldingBuilder &builder, Value value, Value buffer,
                           Value chunk, const AxisTable &table) {
  ArrayRef<StringAttr> axes = cast<BufferType>(buffer.getType()).getAxes();
  SmallVector<Value> indices = {chunk};
  for (StringAttr axis : axes.drop_front())
    indices.push_back(table.getBound(axis) == 1
                          ? builder.i64(0)
                          : IndexOp::create(builder, axis));
  auto store = StoreOp::create(builder, value, buffer, axes, indices);
  store.setInBoundsAttr(store.getIndexed());
  return store;
}

LoadOp ssm::loadResidual(FoldingBuilder &builder, Value buffer, Value chunk,
                         const AxisSet &varying, Value condition) {
  ArrayRef<StringAttr> axes = cast<BufferType>(buffer.getType()).getAxes();
  AxisTable table(buffer.getDefiningOp()->getParentOfType<KernelOp>());
  SmallVector<Value> indices = {chunk};
  SmallVector<StringAttr> inBounds = {axes.front()};
  for (StringAttr axis : axes.drop_front()) {
    bool varies = varying.contains(axis);
    indices.push_back(varies ? IndexOp::create(builder, axis) : builder.i64(0));
    if (varies || table.getBound(axis).value_or(0) > 0)
      inBounds.push_back(axis);
  }
  auto load = LoadOp::create(builder, buffer, axes, indices, condition);
  load.setInBoundsAttr(getAxesAttr(builder.getContext(), inBounds));
  return load;
}
