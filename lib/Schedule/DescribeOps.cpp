// What each kind of op adds to a workload.

#include "Checkpoints.h"
#include "Linearity.h"
#include "WorkDescriber.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

/// The axes along which `index` goes up or down in steps of one. There are
/// several where it slides a window.
static void collectUnitAxes(Value index, SmallVectorImpl<StringAttr> &axes) {
  if (auto position = index.getDefiningOp<IndexOp>())
    axes.push_back(position.getAxisAttr());
  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp>(index.getDefiningOp()))
    for (Value term : index.getDefiningOp()->getOperands())
      collectUnitAxes(term, axes);
}

static bool needsSfu(Operation *op) {
  return isa<arith::DivFOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) &&
          !isa<math::FmaOp, math::AbsFOp, math::CopySignOp>(op));
}

/// The instructions that an element of `op` takes. Signs and products mostly
/// fold into their users, and integers into addresses.
static double countInstructions(Operation *op) {
  if (isa<arith::ConstantOp, arith::NegFOp, math::AbsFOp, YieldOp>(op) ||
      !(op->getResult(0).getType().isF32() || isa<arith::CmpFOp>(op)))
    return 0;
  bool isFused =
      isa<arith::MulFOp>(op) && op->hasOneUse() &&
      isa<arith::AddFOp, arith::SubFOp, ReduceOp>(*op->getUsers().begin());
  return isFused ? 0 : 1;
}

template <typename AccessOp>
void WorkDescriber::describeAccess(AccessOp op) {
  Workload::Access access{.isStore = std::is_same_v<AccessOp, StoreOp>};
  if (isa<CarryOp>(op->getParentOp()))
    access.axes = Workload::inLoop;
  ArgumentAttr info = getArgumentInfo(op.getBuffer());
  Type storage = info ? info.getStorage()
                      : op.getBuffer()
                            .template getDefiningOp<ScratchOp>()
                            .getStorage()
                            .value_or(Type());
  access.elementBytes = storage ? (storage.getIntOrFloatBitWidth() + 7) / 8 : 4;
  access.isAligned = !info;
  access.canPrefetch = !access.isStore && isMemoryEffectFree(op);

  // The indices, from the innermost in memory.
  SmallVector<Value> indices(llvm::reverse(op.getIndices()));
  if (info && info.getContiguous()) {
    auto *first = llvm::find(indices, op.getIndex(info.getContiguous()));
    std::rotate(indices.begin(), first, first + 1);
  }
  for (Value index : indices) {
    access.axes |= getMask(analysis.getAxes(index).getArrayRef());
    SmallVector<StringAttr> units;
    collectUnitAxes(index, units);
    llvm::stable_sort(units, [&](StringAttr a, StringAttr b) {
      return table.getBound(a).value_or(INT64_MAX) >
             table.getBound(b).value_or(INT64_MAX);
    });
    if (!units.empty() && table.getBound(units.front()) != 1)
      access.order.push_back(getNumber(units.front()));
    // A tile is not worth turning a view into a gather.
    if (index.getDefiningOp<LoadOp>())
      for (int axis : Workload::list(getMask(index)))
        work.axes[axis].isTileable &= work.isStatic(axis);
  }
  llvm::erase(access.order, Workload::noAxis);
  // A sweep stores its state once for each chunk, not at each step.
  if constexpr (std::is_same_v<AccessOp, StoreOp>)
    if (auto mimo = op.getValue().template getDefiningOp<MimoChunkOp>();
        mimo && op.getValue() == mimo.getLast())
      access.axes &= ~getMask(mimo.getAxisAttr()) | Workload::inLoop;
  if (!access.order.empty() && (!info || info.getContiguous()))
    access.contiguous = access.order.front();
  if (auto found = windows.find(op); found != windows.end()) {
    const Window &window = found->second;
    for (auto [tap, step] : window.taps)
      access.window |= getMask(tap) & ~Workload::inLoop;
    access.reach = static_cast<int>(window.reach);
    work.slid = getNumber(window.along);
    work.taps |= access.window;
    // Only the first few positions find anything in so short a buffer.
    if (table.getBound(window.dimension).value_or(INT64_MAX) <= window.reach)
      return;
    auto [row, isNew] = rows.try_emplace(window.leader, work.accesses.size());
    if (!isNew) {
      ++work.accesses[row->second].shifts;
      work.accesses[row->second].window |= access.window;
      return;
    }
  }
  access.spansRow = access.order.size() > 1 &&
                    indices.front().getDefiningOp<IndexOp>() &&
                    work.isStatic(access.order.front());
  // The factors of one axis of the buffer lie side by side.
  if (access.contiguous != Workload::noAxis && !access.window &&
      work.axes[access.contiguous].bound == 2)
    for (int axis : Workload::list(getMask(indices.front())))
      if (axis != access.contiguous) {
        access.order.insert(access.order.begin() + 1, axis);
        access.spansRow = true;
      }
  work.accesses.push_back(access);
  // Widening or narrowing.
  if (access.elementBytes == 2)
    getArithmetic(access.axes & ~access.window).instructions +=
        access.isStore ? 0.5 : 1;
}

void WorkDescriber::describeScan(ScanOp scan) {
  llvm::SmallBitVector live = getLiveMembers(scan);
  Workload::Scan described{.axes = getMask(scan) | getMask(scan.getAxisAttr()),
                           .along = getNumber(scan.getAxisAttr()),
                           .members = static_cast<int>(live.size()),
                           .carried = static_cast<int>(live.count()),
                           .reverse = scan.getReverse()};
  if (described.along == Workload::noAxis)
    return;
  SmallVector<Operation *> results;
  for (unsigned member : live.set_bits())
    if (Operation *op =
            scan.getBody()->getTerminator()->getOperand(member).getDefiningOp())
      results.push_back(op);
  for (Operation *op : getCone(scan.getBody(), results)) {
    described.live += countInstructions(op);
    described.special += needsSfu(op);
  }
  for (Operation &op : *scan.getBody())
    described.whole += countInstructions(&op);
  work.scans.push_back(described);
}

static int getOperandBytes(std::optional<Type> precision) {
  return precision ? static_cast<int>(precision->getIntOrFloatBitWidth()) / 8
                   : 4;
}

static bool isComputed(Value operand) {
  while (auto take = operand.getDefiningOp<TakeOp>())
    operand = take.getValue();
  if (auto input = dyn_cast<BlockArgument>(operand))
    if (auto carry = dyn_cast<CarryOp>(input.getOwner()->getParentOp());
        carry && llvm::is_contained(carry.getChunkInputs(), input))
      operand = carry.getInputs()[input.getArgNumber() - 1];
  return !operand.getDefiningOp<LoadOp>();
}

void WorkDescriber::describeContract(ContractOp contract) {
  AxisMask loop = getMask(contract.getOperation()) & Workload::inLoop;
  work.gemms.push_back({getMask(contract.getLhs()) | loop,
                        getMask(contract.getRhs()) | loop,
                        getMask(getCombinedAxes(contract)) & ~Workload::inLoop,
                        getOperandBytes(contract.getPrecision()),
                        isComputed(contract.getRhs())});
}

/// The inverse takes two GEMMs for each doubling, at the longest chunk.
void WorkDescriber::describeSolve(SolveOp solve) {
  work.solves = true;
  AxisMask rows = getMask(solve.getRowsAttr());
  AxisMask columns = getMask(solve.getColumnsAttr());
  AxisMask matrix = getMask(solve.getMatrix()) | rows | columns;
  int bytes = getOperandBytes(solve.getPrecision());
  work.gemms.push_back({(getMask(solve.getRhs()) & ~rows) | columns |
                            (matrix & Workload::inLoop),
                        matrix, columns & ~Workload::inLoop, bytes, true});
  if (!inverted.insert(solve.getMatrix()).second)
    return;
  StringAttr model = table.getModel(solve.getRowsAttr());
  AxisMask third = addTwins(getMask(model)) & ~Workload::inLoop;
  AxisMask loop = matrix & Workload::inLoop;
  for (int64_t width = 2; width < table.getBound(model).value_or(work.chunk);
       width *= 2) {
    for (bool computesRight : {false, true})
      work.gemms.push_back({(matrix & ~columns) | third | loop,
                            (matrix & ~rows) | third | loop, third, bytes,
                            computesRight});
    getArithmetic(matrix).instructions += 4;
  }
}

void WorkDescriber::describeCarry(CarryOp carry) {
  // Those of scans are counted with them.
  for (auto [state, next] : llvm::zip(carry.getStates(), carry.getNextStates()))
    if (!next.getDefiningOp<ScanOp>())
      work.states.push_back(getMask(state));
  work.mixesState |= !findMixedAxes(carry, analysis).empty();
  for (OpOperand &input : carry.getInputsMutable()) {
    BlockArgument state = matchCheckpoint(input);
    if (!state)
      continue;
    work.readsCheckpoints = true;
    // Steps that are written out one by one each keep a state for the way back.
    if (llvm::all_of(carry.getOps<SumOpInterface>(),
                     [&](Operation *sum) {
                       return !llvm::is_contained(getCombinedAxes(sum),
                                                  carry.getInnerAttr());
                     }) &&
        carry.getOps<ScanOp>().empty())
      work.states.append(carry.getChunk() - 1, getMask(state));
    Workload::Access &saved = work.accesses.emplace_back(Workload::Access{
        .axes = getMask(state), .canPrefetch = true, .isAligned = true});
    for (StringAttr axis : llvm::reverse(analysis.getAxes(state)))
      saved.order.push_back(getNumber(axis));
    llvm::erase(saved.order, Workload::noAxis);
    std::ranges::stable_partition(
        saved.order, [&](int axis) { return work.isStatic(axis); });
    saved.contiguous = saved.order.empty() ? Workload::noAxis : saved.order[0];
    saved.spansRow = saved.order.size() > 1 && work.isStatic(saved.order[0]);
    for (ContractOp gemm : carry.getOps<ContractOp>())
      saved.elementBytes = getOperandBytes(gemm.getPrecision());
  }
}

/// The GEMMs that the op will expand to, and the arithmetic between them.
void WorkDescriber::describeMimo(MimoChunkOp mimo, bool isGradient) {
  AxisMask keys = getMask(getAxisNames(mimo.getKeys()));
  AxisMask values = getMask(getAxisNames(mimo.getValues()));
  AxisMask step = getMask(mimo.getAxisAttr());
  AxisMask rows = step | getMask(getAxisNames(mimo.getRanks()));
  AxisMask columns = addTwins(rows);
  AxisMask state = getMask(mimo.getLast()) | Workload::inLoop;
  AxisMask batch = state & ~(keys | values);
  auto addGemm = [&](AxisMask left, AxisMask right, AxisMask summed,
                     bool computesRight) {
    work.gemms.push_back({left | batch, right | batch,
                          summed & ~Workload::inLoop,
                          getOperandBytes(mimo.getPrecision()), computesRight});
  };
  auto addWork = [&](AxisMask axes, double instructions, double special = 0) {
    Workload::Arithmetic &group = getArithmetic(axes | batch);
    group.instructions += instructions;
    group.special += special;
  };

  bool computesKeys = mimo.getAngle() || isComputed(mimo.getK());
  work.crowdsRegisters |= mimo.getAngle() || (isGradient && computesKeys);
  if (mimo.getAngle())
    addWork(rows | keys, 6, 1);
  if (isGradient) {
    work.hasIndependentChunks = true;
    addGemm(rows | values, columns | values, values, false);
    addGemm(rows | keys, state, keys, false);
    for (int operand = 0; operand < 2; ++operand) {
      addGemm(rows | values, state, values, false);
      addGemm(rows | columns, columns | keys, columns, false);
    }
    addGemm(rows | values, rows | columns, rows, true);
    addWork(rows | columns, 12);
    addWork(rows | keys, 4);
    return;
  }
  work.states.push_back(state);
  work.scans.push_back({step | batch, work.walked, 1, 1, 1, 1});
  addGemm(rows | values, rows | keys, rows, computesKeys);
  addWork(state, 1.5);
  addWork(rows | values, 1.5);
  if (mimo.getOutput().use_empty())
    return;
  addGemm(rows | keys, columns | keys, keys, false);
  addGemm(state, rows | keys, keys, computesKeys);
  addGemm(columns | values, rows | columns, columns, true);
  addWork(rows | columns, 6, 1);
}

void WorkDescriber::countUses(Value value) {
  AxisMask own = getMask(value);
  if (!value.getType().isF32() || value.getDefiningOp<arith::ConstantOp>())
    return;
  AxisMask used = 0;
  for (Operation *user : value.getUsers())
    if (!isa<CarryOp, YieldOp, MimoChunkOp, ContractOp>(user) &&
        !(isa<ScanOp>(user) &&
          llvm::is_contained(cast<ScanOp>(user).getInits(), value)))
      used |= getMask(user);
  Workload::Arithmetic &group = getArithmetic(own);
  group.broadcast += (used & ~own & ~Workload::inLoop) != 0;
  group.invariant += (used & ~own & Workload::inLoop) != 0;
}

void WorkDescriber::describe(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<LoadOp, StoreOp>([&](auto access) { describeAccess(access); })
      .Case([&](ScanOp scan) { describeScan(scan); })
      .Case([&](ContractOp contract) { describeContract(contract); })
      .Case([&](MimoChunkOp mimo) { describeMimo(mimo, false); })
      .Case([&](MimoGradientOp gradient) {
        describeMimo(gradient.getForward(), true);
      })
      .Case([&](ReduceOp reduce) {
        AxisMask summed = getMask(getCombinedAxes(op));
        work.sums.push_back({getMask(op) | summed, summed & ~Workload::inLoop});
      })
      .Case([&](TakeOp take) {
        if (!getConstantIntValue(take.getIndex()))
          work.exchanges.push_back(
              {getMask(take.getValue()), getMask(take.getResult())});
      })
      .Case([&](SolveOp solve) { describeSolve(solve); })
      .Case([&](CarryOp carry) { describeCarry(carry); })
      .Default([&](Operation *) {
        if (op->getNumResults() != 1)
          return;
        Workload::Arithmetic &group = getArithmetic(getMask(op));
        group.instructions += countInstructions(op);
        group.special += needsSfu(op);
      });
  for (Value result : op->getResults())
    countUses(result);
}
