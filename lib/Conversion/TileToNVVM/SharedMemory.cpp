// Reads and writes of swizzled tiles.

#include "LaunchEmitter.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

SharedAccess LaunchEmitter::planAccess(Operation *op, Value buffer) {
  if (auto known = plans.find(op); known != plans.end())
    return known->second;
  SharedUse use = launch.getSharedUse(op);
  use.allowMatrix &= !isa<WriteOp>(op) || target.hasStoreMatrix();
  SharedAccess access = planSharedAccess(use, space.getBits(buffer),
                                         getElementBytes(buffer.getType()),
                                         space.getLinear(buffer).invert());
  if (access.conflictFactor > 1) {
    conflicts.insert(op);
    if (llvm::any_of(buffer.getUsers(), [](Operation *user) {
          return isa<ReadOp>(user) && cast<ReadOp>(user).getOperand();
        }))
      gemmConflicts.insert(op);
  }
  return plans[op] = access;
}

Value LaunchEmitter::getSlotOffset(Value buffer, Value slot) {
  auto alloc = buffer.getDefiningOp<AllocOp>();
  Value offset = slot ? b.mul(slot, b.i32(alloc.getSlotBytes())) : b.i32(0);
  if (auto role = dyn_cast<RoleOp>(alloc->getParentOp()))
    return b.add(offset,
                 b.mul(group, b.i32(static_cast<int64_t>(role.getShared()))));
  return offset;
}

/// The address of the position that `threads` gives this thread, plus `coord`.
Value LaunchEmitter::getSharedPointer(Value buffer, Value slot,
                                      const LinearLayout &threads, Coord coord,
                                      Value swizzledOffset) {
  auto alloc = buffer.getDefiningOp<AllocOp>();
  auto [entry, isNew] = sharedOffsets.try_emplace(buffer);
  if (isNew)
    entry->second = LinearLayout(llvm::map_to_vector(
        space.getLinear(buffer).invert().getBases(), [&](Coord offset) {
          return offset * getElementBytes(buffer.getType());
        }));
  LinearLayout threadOffsets = threads.then(entry->second);
  uint64_t own = entry->second.apply(coord);

  // Where no bit of the thread's offset can be set, XOR is addition, which an
  // instruction's immediate does for free.
  uint64_t mixed = swizzledOffset ? own : own & threadOffsets.getSupport();
  Value offset = b.bitXor(b.applyToThread(threadOffsets),
                          b.i32(static_cast<int64_t>(mixed)));
  if (swizzledOffset)
    offset = b.bitXor(offset, swizzledOffset);
  offset = b.add(offset, getSlotOffset(buffer, slot));
  return b.advance(
      b.advance(b.getSharedBase(), offset),
      b.i32(static_cast<int64_t>(*alloc.getOffset() + (own ^ mixed))));
}

static NVVM::MMALayout getMatrixLayout(const SharedAccess &access) {
  return access.kind == SharedAccess::Kind::Matrix ? NVVM::MMALayout::row
                                                   : NVVM::MMALayout::col;
}

void LaunchEmitter::computeRead(ReadOp read, Coord coord) {
  Value buffer = read.getBuffer();
  SharedAccess access = planAccess(read, buffer);
  Type element = getElementType(read.getType());
  coord &= ~access.elements.getSupport();

  Coord position = coord;
  Value gathered;
  if (read.getIndex()) {
    Coord axis = space.getBits(read.getAxisAttr());
    position &= ~axis;
    LinearLayout offsets =
        LinearLayout(splitBits(axis)).then(space.getLinear(buffer).invert());
    gathered = b.mul(
        ThreadBuilder::applyLinear(b, offsets, get(read.getIndex(), coord)),
        b.i32(getElementBytes(element)));
  }
  Value pointer =
      getSharedPointer(buffer, read.getSlot() ? get(read.getSlot()) : Value(),
                       access.addresses, position, gathered);

  unsigned count = 1U << access.elements.size();
  Tuple loaded;
  if (access.kind == SharedAccess::Kind::Vector) {
    loaded = b.load(element, count, pointer, b.i1(true));
  } else {
    unsigned matrices = count / 2;
    Type type = b.getI32Type();
    if (matrices > 1)
      type = LLVM::LLVMStructType::getLiteral(
          b.getContext(), SmallVector<Type>(matrices, type));
    Value words = NVVM::LdMatrixOp::create(
        b, type, pointer, matrices, getMatrixLayout(access),
        NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
        NVVM::LdStMatrixEltType::B16);
    for (unsigned index = 0; index < matrices; ++index)
      loaded.append(b.unpack(
          matrices > 1 ? LLVM::ExtractValueOp::create(b, words, index) : words,
          element));
  }
  for (auto [index, value] : llvm::enumerate(loaded))
    set(read, coord | access.elements.apply(index), value);
}

void LaunchEmitter::emitWrite(WriteOp write) {
  Value tile = write.getValue();
  SharedAccess access = planAccess(write, write.getBuffer());
  Value slot = write.getSlot() ? get(write.getSlot()) : Value();
  Value owns = isOwner(space.getLinear(tile));
  bool isTf32 =
      getElementType(tile.getType()).isF32() &&
      llvm::any_of(write.getBuffer().getUsers(), llvm::IsaPred<WgmmaOp>);
  for (Coord coord :
       enumerate(space.getRegisters(tile) & ~access.elements.getSupport())) {
    Tuple run;
    for (unsigned index = 0; index < 1U << access.elements.size(); ++index)
      run.push_back(get(tile, coord | access.elements.apply(index)));
    if (isTf32)
      for (Value &element : run)
        element = b.roundToTf32(element, target);
    Value pointer =
        getSharedPointer(write.getBuffer(), slot, access.addresses, coord);
    if (access.kind == SharedAccess::Kind::Vector) {
      b.store(run, pointer, owns);
      continue;
    }
    Tuple words;
    for (size_t index = 0; index < run.size(); index += 2)
      words.push_back(b.pack(run[index], run[index + 1]));
    NVVM::StMatrixOp::create(
        b, pointer, words, getMatrixLayout(access),
        NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
        NVVM::LdStMatrixEltType::B16);
  }
}
