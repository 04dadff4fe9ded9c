#include "Checkpoints.h"
#include "Solves.h"
#include "ssm/Analysis/Axes.h"
#include "ssm/Schedule/LaunchForm.h"
#include "ssm/Schedule/Passes.h"
#include "ssm/Schedule/Residuals.h"

namespace mlir::ssm {
#define GEN_PASS_DEF_SAVEINVERSESPASS
#include "ssm/Schedule/Passes.h.inc"
} // namespace mlir::ssm

using namespace mlir;
using namespace mlir::ssm;

/// The chunk's axis and then its twin, as `solve` names them.
static std::array<StringAttr, 2> getSides(SolveOp solve) {
  StringAttr rows = solve.getRowsAttr(), columns = solve.getColumnsAttr();
  if (rows == cast<CarryOp>(solve->getParentOp()).getInnerAttr())
    return {rows, columns};
  return {columns, rows};
}

SolveOp ssm::findOnlyMatrix(CarryOp carry) {
  auto solves = llvm::to_vector(carry.getOps<SolveOp>());
  auto getFacts = [&](SolveOp solve) {
    bool isTransposed = solve.getRowsAttr() != carry.getInnerAttr();
    return std::tuple(Value(solve.getMatrix()), getSides(solve),
                      solve.getPrecision(), solve.getReverse() != isTransposed);
  };
  if (solves.empty() || carry.getChunk() == 1 ||
      getSides(solves.front())[0] != carry.getInnerAttr() ||
      !llvm::all_equal(llvm::map_to_vector(solves, getFacts)))
    return {};
  return solves.front();
}

SmallVector<StringAttr> ssm::getMatrixAxes(SolveOp solve) {
  AxisSet axes = AxisAnalysis(solve->getParentOfType<KernelOp>())
                     .getAxes(solve.getMatrix());
  axes.set_subtract(getSides(solve));
  return llvm::to_vector(axes);
}

ScratchOp ssm::declareInverses(SolveOp solve, StringAttr chunks,
                               ArrayRef<StringAttr> axes, AxisTable &table) {
  FoldingBuilder host = table.getHostBuilder();
  auto size =
      static_cast<int64_t>(cast<CarryOp>(solve->getParentOp()).getChunk());
  SmallVector<StringAttr> all = {chunks};
  llvm::append_range(all, axes);
  for (StringRef side : {"inverse.row", "inverse.column"})
    all.push_back(table.declare(side, host.i64(size), size));
  // The GEMM would round it so.
  TypeAttr storage = solve.getPrecisionAttr();
  return ScratchOp::create(
      host, BufferType::get(host.getContext(), host.getF32Type(), all),
      storage && storage.getValue().isF32() ? TypeAttr() : storage);
}

static Value buildChunkNumber(FoldingBuilder &b, CarryOp carry) {
  return arith::DivUIOp::create(b, carry.getStart(),
                                b.i64(static_cast<int64_t>(carry.getChunk())));
}

template <typename AccessOp>
static void setSides(AccessOp access, SolveOp solve) {
  FoldingBuilder b(access);
  size_t first = access.getIndices().size() - 2;
  for (auto [number, side] : llvm::enumerate(getSides(solve)))
    access.getIndicesMutable()[first + number].set(IndexOp::create(b, side));
}

void ssm::storeInverses(CarryOp carry, Value buffer, const AxisTable &table) {
  // The solve stays, for copies of the carry that store nothing.
  SolveOp solve = findOnlyMatrix(carry);
  Value inverse = buildInverse(solve);
  FoldingBuilder b(solve);
  setSides(storeResidual(b, inverse, buffer, buildChunkNumber(b, carry), table),
           solve);
}

void ssm::loadInverses(CarryOp carry, Value buffer) {
  SolveOp first = findOnlyMatrix(carry);
  AxisSet varying(llvm::from_range, getMatrixAxes(first));
  varying.insert_range(
      cast<BufferType>(buffer.getType()).getAxes().take_back(2));
  FoldingBuilder b(first);
  LoadOp inverse = loadResidual(b, buffer, buildChunkNumber(b, carry), varying);
  setSides(inverse, first);
  for (SolveOp solve : llvm::to_vector(carry.getOps<SolveOp>()))
    applyInverse(solve, inverse);
}

static void saveInverses(CarryOp reader, AxisTable &table) {
  SolveOp needed = findOnlyMatrix(reader);
  for (OpOperand &input : reader.getInputsMutable()) {
    if (!needed || !matchCheckpoint(input))
      continue;
    // The walk back runs a copy of this one's body, whose ops keep their
    // places.
    auto sweep = input.get().getDefiningOp<CarryOp>();
    SolveOp known = findOnlyMatrix(sweep);
    if (!known || known.getLoc() != needed.getLoc())
      continue;
    StringAttr chunks =
        declareChunks(table, sweep.getInnerAttr(), sweep.getAxisAttr(),
                      static_cast<int64_t>(sweep.getChunk()));
    Value buffer = declareInverses(known, chunks, getMatrixAxes(known), table);
    storeInverses(sweep, buffer, table);
    return loadInverses(reader, buffer);
  }
}

namespace {
struct SaveInverses : ssm::impl::SaveInversesPassBase<SaveInverses> {
  void runOnOperation() override {
    if (failed(requireLaunches(getOperation(), {LaunchForm::ChunksSet},
                               getArgument())))
      return signalPassFailure();
    (void)forEachScheduled(getOperation(), [&](LaunchOp launch, Schedule &) {
      AxisTable table(getOperation());
      for (CarryOp carry : launch.getOps<CarryOp>())
        saveInverses(carry, table);
      return success();
    });
  }
};
} // namespace
