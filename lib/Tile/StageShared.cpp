#include "ssm/Tile/Form.h"
#include "ssm/Tile/Launches.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_STAGESHAREDPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

/// `value`, read just before `user` if it was read outside of its block.
static Value readAgain(Value value, Operation *user) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<ReadOp, RenameOp>(op))
    return value;
  Value source = readAgain(op->getOperand(0), user);
  if (source == op->getOperand(0) &&
      (isa<RenameOp>(op) || op->getBlock() == user->getBlock()))
    return value;
  Operation *copy = OpBuilder(user).clone(*op);
  copy->setOperand(0, source);
  return copy->getResult(0);
}

static LogicalResult stageShared(const Launch &launch) {
  const Space &space = launch.space;
  Block &body = launch.getBody();
  auto allocate = [&](Value like, Coord bits) -> Value {
    auto builder = OpBuilder::atBlockBegin(&body);
    return AllocOp::create(builder, like.getLoc(),
                           SharedType::get(like.getContext(),
                                           getElementType(like.getType()),
                                           space.getAttr(bits)),
                           1, IntegerAttr());
  };
  // A tile or a view is put in shared memory once, for all of its readers.
  DenseMap<Value, Value> buffers;
  auto replaceByRead = [&](Operation *op, Value index = {},
                           StringAttr axis = {}) {
    Value source = op->getOperand(0);
    Value &buffer = buffers[source];
    OpBuilder builder(op);
    if (!buffer) {
      buffer = allocate(source, space.getBits(source));
      if (ViewOp view = getView(op)) {
        CopyOp::create(builder, op->getLoc(), view, buffer, Value(), Value(),
                       space.getAttr(space.getBits(source),
                                     launch.getCoalescedLayout(view)));
      } else {
        OpBuilder::InsertionGuard guard(builder);
        builder.setInsertionPointAfterValue(source);
        WriteOp::create(builder, op->getLoc(), source, buffer, Value());
      }
    }
    Value result = op->getResult(0);
    result.replaceAllUsesWith(
        ReadOp::create(builder, op->getLoc(), result.getType(), buffer, Value(),
                       index, axis, findGemmOperand(result)));
    op->erase();
  };

  body.walk([](ReadOp read) {
    if (isChannel(read.getBuffer()))
      read.setOperandAttr(findGemmOperand(read));
  });
  // Loads first: whether one is staged depends on the ops that others become.
  SmallVector<LoadOp> staged;
  body.walk([&](LoadOp load) {
    if (launch.isStaged(load))
      staged.push_back(load);
  });
  for (LoadOp load : staged)
    replaceByRead(load);
  body.walk([&](ConvertOp convert) { replaceByRead(convert); });
  body.walk([&](GatherOp gather) {
    replaceByRead(gather, gather.getIndex(), gather.getAxisAttr());
  });
  // A GEMM's operand is too large to hold throughout a loop.
  for (LoopOp loop : body.getOps<LoopOp>())
    for (MmaOp mma : loop.getOps<MmaOp>())
      for (OpOperand &use : mma->getOpOperands().take_front(2))
        use.set(readAgain(use.get(), mma));
  body.walk([&](ScanOp scan) {
    Coord warps = launch.getWarpsAlong(scan);
    if (warps && scan.getScratch().empty())
      scan.getScratchMutable().assign(
          llvm::map_to_vector(scan.getFinals(), [&](Value total) {
            return allocate(total, space.getBits(total) | warps);
          }));
  });
  return success();
}

namespace {
struct StageShared : ssm::impl::StageSharedPassBase<StageShared> {
  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::LaidOut,
                           /*tooLate=*/Form::Pipelined)))
      return signalPassFailure();
    if (failed(forEachRole(getOperation(), stageShared)))
      signalPassFailure();
  }
};
} // namespace
