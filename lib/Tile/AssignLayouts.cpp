#include "Anchors.h"
#include "mlir/IR/IRMapping.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

/// What a trip through shared memory costs beyond its instructions. One that
/// must follow another trip also needs a barrier of its own.
constexpr int64_t firstTripCost = 24;
constexpr int64_t laterTripCost = 96;

namespace {
/// Rebuilds a launch from its stores backwards. Each op is copied, beside the
/// original, once for each layout in which its result is wanted.
class LayoutAssigner {
public:
  LayoutAssigner(const Launch &launch, bool remarks)
      : launch(launch), space(launch.space), anchors(launch), remarks(remarks) {
  }

  void run();

private:
  Type getType(Value value, const LinearLayout &layout) const {
    return isTileOrScalar(value.getType())
               ? space.getType(getElementType(value.getType()),
                               space.getBits(value), layout)
               : value.getType();
  }
  Value get(Value value, const LinearLayout &wanted);
  Value build(Value value, const LinearLayout &layout);
  Value buildReduce(ReduceOp reduce, const LinearLayout &layout);
  Value convert(Value converted, Value original, Type type);
  void considerSharing(Value value, const LinearLayout &wanted);
  int64_t getTripCost(Coord bits, const LinearLayout &from,
                      const LinearLayout &to) const;
  bool lacksRoom(Value value) const;
  void rewriteStore(StoreOp store);
  void rewriteWrite(WriteOp write);
  void rewriteLoop(LoopOp loop);

  const Launch &launch;
  const Space &space;
  Anchors anchors;
  bool remarks;
  DenseMap<std::pair<Value, Type>, Value> built;
};
} // namespace

int64_t LayoutAssigner::getTripCost(Coord bits, const LinearLayout &from,
                                    const LinearLayout &to) const {
  return static_cast<int64_t>(countPositions(bits & ~from.getSupport()) +
                              countPositions(bits & ~to.getSupport()) / 2);
}

/// Whether a conversion of `value` would take much memory that the loop does
/// not need. The other roles go on using theirs meanwhile.
bool LayoutAssigner::lacksRoom(Value value) const {
  constexpr uint64_t mostElements = 1024;
  return isa<RoleOp>(value.getParentBlock()->getParentOp()) &&
         countPositions(space.getBits(value)) > mostElements;
}

/// Gives `value` a home if threads would otherwise repeat much work, or load it
/// from scattered addresses.
void LayoutAssigner::considerSharing(Value value, const LinearLayout &wanted) {
  Operation *op = value.getDefiningOp();
  auto load = dyn_cast<LoadOp>(op);
  Coord bits = space.getBits(value);
  if (load ? launch.isStaged(load) || lacksRoom(value)
           : !op->hasTrait<OpTrait::Elementwise>() || isa<arith::CmpIOp>(op) ||
                 !llvm::is_contained(wanted.getBases(), 0))
    return;
  LayoutSearch search(launch, anchors.homes, bits);
  search.addCone(value);
  int64_t direct = search.getCost(wanted);
  int64_t fixed = search.readsHomes() ? laterTripCost : firstTripCost;
  if (direct <= fixed)
    return;
  LinearLayout home = anchors.spread(value);
  if (search.getCost(home) + getTripCost(bits, home, wanted) + fixed < direct)
    anchors.homes[value] = home;
}

Value LayoutAssigner::convert(Value converted, Value original, Type type) {
  if (remarks)
    emitRemark(original.getLoc(), "converted through shared memory");
  OpBuilder builder(type.getContext());
  builder.setInsertionPointAfterValue(converted);
  return ConvertOp::create(builder, original.getLoc(), type, converted);
}

Value LayoutAssigner::get(Value value, const LinearLayout &wanted) {
  if (!launch.root->isAncestor(value.getParentBlock()->getParentOp()) ||
      isa_and_nonnull<AllocOp, BlockIdOp>(value.getDefiningOp()))
    return value;
  Type type = getType(value, wanted);
  if (Value known = built.lookup({value, type}))
    return known;
  Coord bits = isTileOrScalar(type) ? space.getBits(value) : 0;
  LinearLayout layout = wanted.restrictTo(bits);
  if (bits && !anchors.homes.contains(value))
    considerSharing(value, layout);

  // Convert what is renamed, sliced or widened, which others may want too.
  auto home = anchors.homes.find(value);
  Operation *op = value.getDefiningOp();
  Value result;
  if (!bits || home == anchors.homes.end() ||
      home->second.restrictTo(bits) == layout ||
      (isa_and_nonnull<ReindexOpInterface, arith::ExtFOp>(op) &&
       anchors.homes.contains(op->getOperand(0))))
    result = build(value, layout);
  else
    result = convert(get(value, LinearLayout(home->second)), value, type);
  return built[{value, type}] = result;
}

Value LayoutAssigner::buildReduce(ReduceOp reduce, const LinearLayout &layout) {
  const Anchors::Reduction &plan = anchors.getReduction(reduce);
  Value source = get(reduce.getSource(), plan.source);
  OpBuilder builder(reduce);
  Type element = getElementType(reduce.getType());
  Coord bits = space.getBits(reduce.getResult()) | plan.warps;
  Value partial = ReduceOp::create(builder, reduce.getLoc(),
                                   space.getType(element, bits, plan.partial),
                                   reduce.getKindAttr(), source);
  if (!plan.warps)
    return partial;
  return ReduceOp::create(
      builder, reduce.getLoc(), getType(reduce, layout), reduce.getKindAttr(),
      convert(partial, reduce, space.getType(element, bits, layout)));
}

Value LayoutAssigner::build(Value value, const LinearLayout &layout) {
  Operation *op = value.getDefiningOp();
  if (!op || isa<LoopOp>(op))
    return value;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return buildReduce(reduce, layout);

  LinearLayout own =
      isa<ScanOp>(op) ? anchors.homes.at(op->getResult(0)) : layout;
  SmallVector<LinearLayout> wanted(op->getNumOperands(), own);
  if (auto mma = dyn_cast<MmaOp>(op)) {
    GemmLayouts gemm = anchors.getGemm(mma);
    wanted = {gemm.a, gemm.b, gemm.accumulator};
  } else if (auto rename = dyn_cast<RenameOp>(op)) {
    wanted[0] = space.exchange(rename, layout);
  } else if (auto gather = dyn_cast<GatherOp>(op)) {
    Value source = gather.getSource();
    wanted[0] = anchors.homes.contains(source) ? anchors.homes.at(source)
                                               : anchors.spread(source);
  }
  SmallVector<Value> operands;
  for (auto [operand, operandLayout] : llvm::zip(op->getOperands(), wanted))
    operands.push_back(get(operand, operandLayout));

  Operation *copy = OpBuilder(op).clone(*op);
  copy->setOperands(operands);
  for (auto [old, result] : llvm::zip(op->getResults(), copy->getResults())) {
    result.setType(getType(old, own));
    built[{old, result.getType()}] = result;
  }
  return copy->getResult(cast<OpResult>(value).getResultNumber());
}

void LayoutAssigner::rewriteStore(StoreOp store) {
  Value value = store.getValue();
  Coord bits = space.getBits(value);
  auto home = anchors.homes.find(value);
  LayoutSearch search(launch, anchors.homes, bits);
  search.addGlobalAccess(getView(store));
  if (home == anchors.homes.end())
    search.addCone(value);
  LinearLayout layout = search.findBest();
  if (home != anchors.homes.end() &&
      (lacksRoom(value) || search.getCost(home->second) <=
                               search.getCost(layout) +
                                   getTripCost(bits, home->second, layout) +
                                   firstTripCost))
    layout = home->second;
  for (OpOperand &use : store->getOpOperands())
    use.set(get(use.get(), layout));
}

void LayoutAssigner::rewriteWrite(WriteOp write) {
  Value value = write.getValue();
  auto home = anchors.homes.find(value);
  write.getValueMutable().set(get(value, home == anchors.homes.end()
                                             ? anchors.spread(value)
                                             : LinearLayout(home->second)));
}

void LayoutAssigner::rewriteLoop(LoopOp loop) {
  auto none = space.getLinear(LayoutAttr());
  for (OpOperand &use : loop->getOpOperands().drop_back(loop.getNumResults()))
    use.set(get(use.get(), none));
  for (auto [init, next, state] :
       llvm::zip(loop.getInitsMutable(), loop.getBody()->back().getOpOperands(),
                 loop.getStates())) {
    LinearLayout layout = anchors.homes.at(state);
    init.set(get(init.get(), layout));
    next.set(get(next.get(), layout));
  }
}

void LayoutAssigner::run() {
  SmallVector<Operation *> originals;
  launch.getBody().walk<WalkOrder::PreOrder>([&](Operation *inner) {
    originals.push_back(inner);
    return isa<LoopOp>(inner) ? WalkResult::advance() : WalkResult::skip();
  });
  launch.root->walk([&](LoopOp loop) {
    for (Value value : llvm::concat<Value>(ValueRange(loop.getStates()),
                                           ValueRange(loop.getResults())))
      value.setType(getType(value, anchors.homes.at(value)));
  });
  auto isKept =
      llvm::IsaPred<LoopOp, YieldOp, StoreOp, WriteOp, CopyOp, TensorStoreOp,
                    AllocOp, BlockIdOp, ExitOp, HandOverOp, TakeOverOp>;
  for (Operation *original : originals)
    if (auto store = dyn_cast<StoreOp>(original))
      rewriteStore(store);
    else if (auto loop = dyn_cast<LoopOp>(original))
      rewriteLoop(loop);
    else if (auto write = dyn_cast<WriteOp>(original))
      rewriteWrite(write);
    else if (isKept(original) && !isa<YieldOp>(original))
      for (OpOperand &use : original->getOpOperands())
        use.set(get(use.get(), space.getLinear(LayoutAttr())));
  for (Operation *original : llvm::reverse(originals))
    if (!isKept(original))
      original->erase();
}

namespace {
struct AssignLayouts : ssm::impl::AssignLayoutsPassBase<AssignLayouts> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Tiled,
                           /*tooLate=*/Form::LaidOut)))
      return signalPassFailure();
    // Later passes must see the same views.
    getOperation().walk([](LaunchOp launch) { eraseDeadOps(launch); });
    if (failed(forEachRole(getOperation(), [&](const Launch &launch) {
          LayoutAssigner(launch, remarks).run();
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace
