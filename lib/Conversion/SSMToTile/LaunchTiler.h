#ifndef SSM_LIB_CONVERSION_SSMTOTILE_LAUNCHTILER_H
#define SSM_LIB_CONVERSION_SSMTOTILE_LAUNCHTILER_H

#include "HostBuilder.h"
#include "SSM/Schedule.h"
#include "ssm/Analysis/AxisAnalysis.h"
#include "ssm/Schedule/Windows.h"
#include "ssm/Tile/Space.h"

namespace mlir::ssm {

/// Turns one `ssm.launch` into a `tile.launch`.
class LaunchTiler {
public:
  LaunchTiler(LaunchOp launch, Schedule schedule, HostBuilder &host,
              const AxisTable &table, const AxisAnalysis &analysis)
      : launch(launch), schedule(std::move(schedule)), host(host), table(table),
        analysis(analysis), b(launch) {}

  /// Returns the new launch, which is not yet in a block.
  FailureOr<tile::LaunchOp> run();

private:
  /// A view, with what it cannot express.
  struct Access {
    tile::ViewOp view;
    Value mask, offsets;
  };
  /// An index as `uniform + sum of steps[axis] * position + rest`.
  struct IndexTerms {
    Value uniform, rest;
    llvm::SmallMapVector<StringAttr, Value, 4> steps;
  };

  // LaunchTiler.cpp: axes, values and control.
  FailureOr<tile::LayoutAttr> assignRoles();
  void orderGrid(SmallVector<StringAttr> axes);
  Value divide(Value number, Value hostDivisor);
  SmallVector<StringAttr> getNumberedAxes();
  Value buildBlockCount();
  void decodeBlockId();
  LogicalResult convertBlock(Block &block);
  LogicalResult convertOp(Operation *op);
  LogicalResult convertCarry(CarryOp carry);
  void convertPosition(PositionOp op);
  Value convertElementwise(Operation *op);
  Value get(Value value);
  Value getExtent(StringAttr axis);
  Value getIndex(StringAttr axis);
  Value getIota(StringAttr axis);
  int64_t getSize(StringAttr axis) const { return sizes.lookup_or(axis, 1); }
  Coord getBits(Value tile) const { return space->getBits(tile); }
  Coord getBits(ArrayRef<StringAttr> axes) const;
  Value broadcast(Value tile, Coord bits);
  /// Builds an elementwise op on operands broadcast to the same axes.
  Value map(StringRef name, Type element, ValueRange operands,
            ArrayRef<NamedAttribute> attributes = {});
  Value mapSelect(Value condition, Value a, Value other);
  Value mapCompare(arith::CmpIPredicate predicate, Value a, Value other);
  template <typename Op>
  Value map(Value a, Value other) {
    return map(Op::getOperationName(), tile::getElementType(a.getType()),
               {a, other});
  }

  // Accesses.cpp: loads and stores.
  Value convertLoad(LoadOp load);
  void convertStore(StoreOp store);
  template <typename AccessOp>
  Access buildAccess(AccessOp op, Value valid, Coord bits, bool asPairs = false,
                     const Window *window = nullptr);
  const Window *findWindow(LoadOp load);
  Value convertWindow(LoadOp load, const Window &window);
  std::optional<int64_t> matchInterleaved(LoadOp load);
  IndexTerms splitIndex(Value index);
  IndexTerms splitStart(const Window &window);
  int64_t chooseVector(StringAttr axis, Coord bits, const BufferPlace &place,
                       ArrayRef<Value> multiples);
  bool isMultiple(Value value, int64_t factor, SmallVectorImpl<Value> &assumed);
  Value buildInBounds(const Access &access);

  // Storage.cpp: between a buffer's elements and the values of the language.
  Value decode(Value tile, LoadOp load);
  Value encode(Value tile, StoreOp store, Type storage);
  Value decodeE4M3(Value bytes);
  Value encodeE4M3(Value tile);
  template <typename Op>
  Value mapCast(Type element, Value tile) {
    return map(Op::getOperationName(), element, tile);
  }

  // CrossAxisOps.cpp: ops that work across tile axes.
  void findSummedAxes();
  bool isRename(TakeOp take);
  bool isResize(TakeOp take);
  Value rename(Value tile, TakeOp take);
  Value slice(Value tile, StringAttr axis, int64_t position);
  Value sliceOnlyTerm(ReduceOp reduce);
  Value maskPadding(Value tile, Value source, ArrayRef<StringAttr> axes,
                    Attribute identity);
  Value narrow(Value value, Type precision);
  Value roundToTf32(Value tile);
  Value getGemmOperand(Value value, Type precision);
  Value convertTake(TakeOp take, Value tile, Value fallback);
  Value narrowMagnitudes(ReduceOp reduce);
  Value convertReduce(ReduceOp reduce);
  Value convertContract(ContractOp contract);
  void convertScan(ScanOp scan);
  void convertLookBack(ScanOp scan);

  LaunchOp launch;
  Schedule schedule;
  HostBuilder &host;
  const AxisTable &table;
  const AxisAnalysis &analysis;
  FoldingBuilder b;

  std::optional<tile::Space> space;
  tile::LaunchOp result;
  /// The sizes of the tile axes.
  DenseMap<StringAttr, int64_t> sizes;
  /// The grid's axes, fastest first, and this block's position along each.
  llvm::MapVector<StringAttr, Value> grid;
  /// What computes some of those positions from a work item, and that item.
  PositionOp placement;
  Value item;
  /// The scan across blocks, this block's place in its chain, and its number.
  ScanOp lookBack;
  Value chainPosition, chain;
  /// The extents of the axes that the launch itself declares.
  DenseMap<StringAttr, Value> extents;
  IRMapping converted;
  /// The axes that some GEMM sums each value over.
  DenseMap<Value, AxisSet> summedAxes;
  DenseMap<std::pair<Value, Type>, Value> gemmOperands;
  DenseMap<Value, Value> narrowed;
  std::optional<Windows> windows;
};

} // namespace mlir::ssm

#endif // SSM_LIB_CONVERSION_SSMTOTILE_LAUNCHTILER_H
