#ifndef SSM_LIB_CONVERSION_TILETONVVM_THREADBUILDER_H
#define SSM_LIB_CONVERSION_TILETONVVM_THREADBUILDER_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "ssm/Layout/LinearLayout.h"
#include "ssm/Support/FoldingBuilder.h"
#include "ssm/Support/Target.h"

#include <map>

namespace mlir::ssm {

constexpr unsigned globalSpace = 1;
constexpr unsigned sharedSpace = 3;
constexpr StringLiteral sharedSymbol = "shared";

/// Builds the instructions of one thread. It knows nothing of tiles.
class ThreadBuilder : public FoldingBuilder {
public:
  /// Starts the body of `function`, which `threads` threads run.
  ThreadBuilder(LLVM::LLVMFuncOp function, unsigned threads);
  /// Goes on where `block` is, for `warps` of its warps that meet at `barrier`.
  ThreadBuilder(const ThreadBuilder &block, int64_t firstWarp, int64_t warps,
                Value barrier);

  /// A builder for values that are the same throughout the kernel.
  FoldingBuilder getPrologueBuilder() const {
    return FoldingBuilder(prologueEnd);
  }
  Block *addBlock(TypeRange arguments = {});
  /// Builds code that runs only where `condition` holds.
  void buildIf(Value condition, function_ref<void()> buildBody);

  /// `layout` applied to an i32, or to the thread's number.
  static Value applyLinear(FoldingBuilder &builder, const LinearLayout &layout,
                           Value input);
  Value applyToThread(const LinearLayout &layout);
  /// As `applyToThread`, for a layout that ignores the lanes. The assembler can
  /// see that the result is the same in all of them.
  Value applyToWarp(const LinearLayout &layout);
  /// The warp's number in its block.
  Value getWarp();
  /// True in one lane of that warp, among those that run this code.
  Value isFirstInWarp(int64_t number);
  /// Whether none of `bits` is set in the thread's number.
  Value isClearInThread(uint64_t bits);

  Value getSharedBase() const { return sharedBase; }
  Value toGlobalPointer(Value address);
  /// Adds a number of bytes to a pointer.
  Value advance(Value pointer, Value bytes);

  /// Moves adjacent elements, where `predicate` holds. A load gives zeros where
  /// it does not.
  SmallVector<Value> load(Type element, unsigned count, Value pointer,
                          Value predicate);
  void store(ArrayRef<Value> elements, Value pointer, Value predicate);

  /// Waits for the other threads that run this code.
  void synchronize();
  /// Orders the thread's shared accesses with those of Hopper's engines.
  void fenceAsyncProxy();

  /// Two 16-bit elements as an i32, and back.
  Value pack(Value low, Value high);
  SmallVector<Value> unpack(Value word, Type element);
  /// The bits of the nearest tf32, as an i32.
  Value roundToTf32(Value element, const Target &target);
  Value widenToF32(Value element);
  Value bitcast(Value value, Type type);

  /// The value that the lane which differs in `laneMask` holds.
  Value exchangeLanes(Value value, uint64_t laneMask);

  /// A sum or a difference as an FMA, or null if neither term is a product. Of
  /// two, LLVM would choose by their other uses, so a forward that saves
  /// residuals would round unlike one that does not.
  Value fuseProduct(Value left, Value right, bool prefersLeft = false,
                    bool subtracts = false);
  /// Builds an elementwise op like `model` on scalars.
  Value buildScalar(Operation *model, ValueRange operands);

private:
  Value buildApproximation(Operation *model, ValueRange operands);
  void startPrologue();
  Value splat(Value predicate, int64_t size);
  Value makeVector(ArrayRef<Value> elements);

  Operation *prologueEnd;
  Value thread, warp, sharedBase;
  /// The warps that run this code; with no barrier, all of the block's.
  int64_t firstWarp = 0, warps = 0;
  Value barrier;
  std::map<SmallVector<Coord>, Value> threadMaps;
  /// The word that each unpacked element came from, and which half it is.
  DenseMap<Value, std::pair<Value, unsigned>> origins;
};

} // namespace mlir::ssm

#endif // SSM_LIB_CONVERSION_TILETONVVM_THREADBUILDER_H
