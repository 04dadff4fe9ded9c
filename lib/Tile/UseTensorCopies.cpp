#include "TensorMaps.h"
#include "ssm/Tile/Form.h"
#include "ssm/Tile/Passes.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_USETENSORCOPIESPASS
#include "ssm/Tile/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

static LogicalResult useTensorCopies(const Launch &launch) {
  launch.getBody().walk([&](CopyOp copy) {
    // In a role, only a channel has signals that last from turn to turn.
    if (!launch.schedule.tma || copy.getMap() ||
        (copy->getParentOfType<RoleOp>() && !isChannel(copy.getBuffer())) ||
        !suitsCopyEngine(launch, getView(copy)))
      return;
    if (Value map = buildTensorMap(launch, getView(copy), copy.getBuffer()))
      copy.getMapMutable().assign(map);
  });
  WalkResult result = launch.getBody().walk([&](TensorStoreOp store) {
    if (store.getMap())
      return WalkResult::advance();
    Value map = suitsCopyEngine(launch, getView(store))
                    ? buildTensorMap(launch, getView(store), store.getBuffer())
                    : Value();
    if (!map)
      return WalkResult(emitError(store.getLoc(),
                                  "the schedule tiles this value in a shape "
                                  "that TMA cannot store; pin a shorter chunk, "
                                  "or roles=0"));
    store.getMapMutable().assign(map);
    store.getBaseMutable().assign(map.getDefiningOp()->getOperand(0));
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

namespace {
struct UseTensorCopies : ssm::impl::UseTensorCopiesPassBase<UseTensorCopies> {
  void runOnOperation() override {
    if (failed(requireForm(getOperation(), getArgument(), Form::Staged,
                           /*tooLate=*/Form::Pipelined)) ||
        failed(forEachLaunch(getOperation(), useTensorCopies)))
      signalPassFailure();
  }
};
} // namespace
