// Warps with work of their own, and how they and blocks wait for each other.

#include "LaunchEmitter.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "ssm/Tile/Arrivals.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;
using Predicate = arith::CmpIPredicate;

LaunchEmitter::LaunchEmitter(const Launch &role, LaunchEmitter &block,
                             Value barrier, Value group)
    : launch(role), space(role.space), target(block.target),
      function(block.function),
      b(block.b, cast<RoleOp>(role.root).getFirstWarp(), role.schedule.warps,
        barrier),
      elements(block.elements), group(group) {}

void LaunchEmitter::emitTurns(RoleOp role) {
  if (!role.getTurns()) {
    unflatten(role.getBody()->getArguments(), {b.i32(0), b.i32(0), group});
    return emitBlock(*role.getBody());
  }
  Value turns = get(role.getTurns());
  Block *header = b.addBlock({b.getI32Type(), b.getI32Type()});
  Block *body = b.addBlock();
  Block *exit = b.addBlock();
  nextTurn = b.addBlock(b.getI32Type());
  LLVM::BrOp::create(b, ValueRange{b.i32(0), b.i32(0)}, header);
  b.setInsertionPointToStart(header);
  Value turn = header->getArgument(0), passed = header->getArgument(1);
  LLVM::CondBrOp::create(b, b.compare(Predicate::slt, turn, turns), body, exit);

  b.setInsertionPointToStart(body);
  unflatten(role.getBody()->getArguments(), {turn, passed, group});
  emitBlock(*role.getBody());
  // A role that was left nothing to do in its loop has lost it.
  if (!role.getOps<LoopOp>().empty())
    passed = b.add(passed, getLoop(role).buildChunkCount(
                               b, [&](Value value) { return get(value); }));
  LLVM::BrOp::create(b, passed, nextTurn);
  b.setInsertionPointToStart(nextTurn);
  LLVM::BrOp::create(
      b, ValueRange{b.add(turn, b.i32(1)), nextTurn->getArgument(0)}, header);
  b.setInsertionPointToStart(exit);
}

/// The assembler honours `setmaxnreg` only if each warpgroup is in one branch.
void LaunchEmitter::emitRoles() {
  constexpr int64_t groupWarps = 4;
  int64_t entry = launch.schedule.getEntryRegisters(launch.countWarps());
  Block *rest = nullptr;
  int64_t barriers = 1;
  for (RoleOp role : launch.getBody().getOps<RoleOp>()) {
    int64_t first = role.getFirstWarp();
    int64_t end = role.getEndWarp();
    if (first % groupWarps == 0) {
      if (rest) {
        LLVM::ReturnOp::create(b, ValueRange());
        b.setInsertionPointToStart(std::exchange(rest, nullptr));
      }
      if (int64_t next = llvm::alignToPowerOf2(end, groupWarps);
          next < launch.countWarps()) {
        Block *own = b.addBlock();
        LLVM::CondBrOp::create(
            b, b.compare(Predicate::ult, b.getWarp(), b.i32(next)), own,
            rest = b.addBlock());
        b.setInsertionPointToStart(own);
      }
      if (auto registers = static_cast<int64_t>(role.getRegisters());
          registers != entry)
        NVVM::SetMaxRegisterOp::create(
            b, registers,
            registers > entry ? NVVM::SetMaxRegisterAction::increase
                              : NVVM::SetMaxRegisterAction::decrease);
    }
    Value isOwn =
        end - first >= groupWarps
            ? b.i1(true)
            : b.compare(Predicate::ult, b.sub(b.getWarp(), b.i32(first)),
                        b.i32(end - first));
    b.buildIf(isOwn, [&] {
      Launch own = launch.getRole(role);
      Value number =
          role.getGroups() == 1
              ? b.i32(0)
              : b.createOrFold<arith::DivUIOp>(b.sub(b.getWarp(), b.i32(first)),
                                               b.i32(own.schedule.warps));
      LaunchEmitter emitter(own, *this, b.add(number, b.i32(barriers)), number);
      barriers += static_cast<int64_t>(role.getGroups());
      emitter.emitTurns(role);
      b.setInsertionPointToEnd(emitter.b.getBlock());
      conflicts.insert_range(emitter.conflicts);
      gemmConflicts.insert_range(emitter.gemmConflicts);
    });
  }
}

void LaunchEmitter::emitRelease(ReleaseOp op) {
  for (ReadOp read : op->getBlock()->getOps<ReadOp>())
    if (llvm::is_contained(op.getTiles(), read.getBuffer()))
      force(read);
  if (llvm::any_of(op->getBlock()->getOps<WriteOp>(), [&](WriteOp write) {
        return llvm::is_contained(op.getTiles(), write.getBuffer());
      }))
    publishToHardware(op.getTiles());
  Value signal = getSignal(op.getSignals(), op.getIteration()).first;
  auto arrive = [&] {
    NVVM::MBarrierArriveOp::create(b, Type(), signal, Value());
  };
  if (arrivesPerThread(op->getParentOfType<RoleOp>(), op.getTiles()))
    return arrive();
  NVVM::SyncWarpOp::create(b, b.i32(-1));
  b.buildIf(b.isClearInThread(warpSize - 1), arrive);
}

void LaunchEmitter::emitHandOver(HandOverOp op) {
  Value flag = b.toGlobalPointer(get(op.getFlag()));
  Value isSetter =
      b.bitAnd(get(op.getCondition()), isOwner(space.getLinear(LayoutAttr())));
  emitBarrier(op);
  b.buildIf(isSetter, [&] {
    LLVM::StoreOp::create(b, b.i32(1), flag, 4, false, false, false,
                          LLVM::AtomicOrdering::release, "device");
  });
}

void LaunchEmitter::emitTakeOver(TakeOverOp op) {
  Value flag = b.toGlobalPointer(get(op.getFlag()));
  b.buildIf(
      b.bitAnd(get(op.getCondition()), isOwner(space.getLinear(LayoutAttr()))),
      [&] {
        Block *poll = b.addBlock();
        Block *done = b.addBlock();
        LLVM::BrOp::create(b, poll);
        b.setInsertionPointToStart(poll);
        Value word = LLVM::LoadOp::create(
            b, b.getI32Type(), flag, 4, false, false, false, false,
            LLVM::AtomicOrdering::acquire, "device");
        LLVM::CondBrOp::create(b, b.equals(word, 0), poll, done);
        b.setInsertionPointToStart(done);
      });
  emitBarrier(op);
}
