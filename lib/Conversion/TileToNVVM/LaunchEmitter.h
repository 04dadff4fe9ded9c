#ifndef SSM_LIB_CONVERSION_TILETONVVM_LAUNCHEMITTER_H
#define SSM_LIB_CONVERSION_TILETONVVM_LAUNCHEMITTER_H

#include "ThreadBuilder.h"
#include "ssm/Support/Target.h"
#include "ssm/Tile/Launches.h"

namespace mlir::ssm::tile {

/// Writes the function that each thread of a launch runs.
///
/// An op with an effect is emitted where it stands. The elements of most other
/// ops are emitted one at a time, when first asked for, and remembered.
class LaunchEmitter {
public:
  LaunchEmitter(const Launch &launch, const Target &target,
                LLVM::LLVMFuncOp function);

  /// `parameters` are the host values that the function's arguments hold.
  void run(ArrayRef<Value> parameters);

  /// The shared accesses that have bank conflicts, and those that feed GEMMs.
  DenseSet<Operation *> conflicts, gemmConflicts;

private:
  using Tuple = SmallVector<Value>;

  /// An emitter for one role of `block`, which goes on where that is.
  LaunchEmitter(const Launch &role, LaunchEmitter &block, Value barrier,
                Value group);

  // LaunchEmitter.cpp: elements and control.
  /// The thread's element of `tile` whose register bits are those of `coord`.
  Value get(Value tile, Coord coord = 0);
  Tuple get(ValueRange tiles, Coord coord);
  void set(Value tile, Coord coord, Value element);
  bool has(Value tile, Coord coord) const;
  void compute(Operation *op, Coord coord);
  /// The positions that `bits` spell, in the order in which the loop walks.
  SmallVector<Coord> enumerate(Coord bits) const;
  void force(Value tile);
  void emitEvaluate(EvaluateOp op);
  void emitInterleave(InterleaveOp op);
  void emitBlock(Block &block);
  void emitLoop(LoopOp loop);
  Tuple emitIteration(LoopOp loop, ValueRange position, ValueRange states,
                      PeelOp known);
  void emitBlockId(BlockIdOp op);
  void emitExit(ExitOp op);
  void emitBarrier(Operation *point);
  Tuple flatten(ValueRange tiles);
  void unflatten(ValueRange tiles, ValueRange elements);
  Value getThreadPosition(const LinearLayout &threads, Coord axis);
  /// Whether the thread is the first of those that hold the same elements.
  Value isOwner(const LinearLayout &threads);

  // GlobalMemory.cpp
  class ViewCursor;
  void emitLoad(LoadOp load);
  void emitWindow(WindowOp window);
  void emitStore(StoreOp store);
  void emitCopy(CopyOp copy);

  // SharedMemory.cpp
  SharedAccess planAccess(Operation *op, Value buffer);
  /// The bytes from the offset of `buffer` to the group's own slot of it.
  Value getSlotOffset(Value buffer, Value slot);
  Value getSharedPointer(Value buffer, Value slot, const LinearLayout &threads,
                         Coord coord, Value swizzledOffset = {});
  void computeRead(ReadOp read, Coord coord);
  void emitWrite(WriteOp write);

  // Reductions.cpp
  Value addTerms(ReduceOp reduce, Value sum, Coord base, Coord terms);
  void accumulateStep(ReduceOp reduce, Coord step);
  Value reduceRegisters(ReduceOp reduce, Coord coord);
  Value reduceLanes(ReduceOp reduce, Coord coord, unsigned lanes);

  // Scans.cpp
  Tuple combine(Region &combiner, ValueRange earlier, ValueRange later);
  Tuple select(Value condition, ValueRange a, ValueRange other);
  Tuple getIdentity(ArrayAttr identity);
  void computeScan(ScanOp scan, Value result, Coord coord);
  void emitScan(ScanOp scan);
  void emitLookBack(LookBackOp op);

  // Gemm.cpp
  void emitMma(MmaOp mma);

  // Warpgroups.cpp
  struct InFlight {
    Value result;
    SmallVector<Coord> positions;
    Tuple sums;
  };
  class WgmmaIssuer;
  void emitWgmmas(WgmmaOp first);
  void emitWgmmaWait(WgmmaWaitOp op);
  /// Lets `wgmma` see what this thread has put in `buffers`, after a barrier.
  void publishToHardware(ValueRange buffers);

  // TensorCopies.cpp
  void emitInitSignals(InitSignalsOp op);
  /// Calls `move` with the shared address and the coordinates of each box.
  void forEachBox(ViewOp view, Value buffer, Value slot, Value base,
                  function_ref<void(Value, ValueRange)> move);
  void emitTensorCopy(TensorCopyOp copy);
  void emitTensorStore(TensorStoreOp store);
  /// An iteration's mbarrier, and the parity of its round of the ring.
  std::pair<Value, Value> getSignal(Value signals, Value iteration);
  void emitAwait(Value signals, Value iteration, bool isForEarlierRound);

  // Roles.cpp
  void emitRoles();
  void emitTurns(RoleOp role);
  void emitRelease(ReleaseOp op);
  void emitHandOver(HandOverOp op);
  void emitTakeOver(TakeOverOp op);

  const Launch &launch;
  const Space &space;
  const Target &target;
  LLVM::LLVMFuncOp function;
  ThreadBuilder b;

  using Elements = DenseMap<std::pair<Value, Coord>, Value>;
  /// What has been emitted, of tiles and of reductions in progress.
  Elements elements, partialSums;
  /// The runs that windows have loaded: by view, the threads' positions in it,
  /// the register bits of its other axes, and the distance along the window.
  std::map<std::tuple<void *, SmallVector<int64_t>, Coord, int64_t>, Tuple>
      windowRuns;
  DenseMap<Operation *, SharedAccess> plans;
  DenseMap<Value, LinearLayout> sharedOffsets;
  SmallVector<InFlight> inFlight;
  /// How many tensor copies have been given to a warp.
  int64_t issuers = 0;
  /// In a role, the number of the thread's group.
  Value group;
  /// In a persistent block, where a turn ends.
  Block *nextTurn = nullptr;
  /// The chunk axis of the loop being emitted, and its direction.
  Coord walked = 0;
  bool walksBackwards = false;
};

} // namespace mlir::ssm::tile

#endif // SSM_LIB_CONVERSION_TILETONVVM_LAUNCHEMITTER_H
