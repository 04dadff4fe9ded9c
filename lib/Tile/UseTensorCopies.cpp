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
  launch.getBody().walk([&](TensorStoreOp store) {
    if (store.getMap() || !suitsCopyEngine(launch, getView(store)))
      return;
    if (Value map = buildTensorMap(launch, getView(store), store.getBuffer())) {
      store.getMapMutable().assign(map);
      store.getBaseMutable().assign(map.getDefiningOp()->getOperand(0));
    }
  });
  return success();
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
