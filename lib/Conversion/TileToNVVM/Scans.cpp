// Scans within a thread, across lanes, across warps and across blocks.

#include "LaunchEmitter.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

LaunchEmitter::Tuple
LaunchEmitter::combine(Region &combiner, ValueRange earlier, ValueRange later) {
  Block &body = combiner.front();
  IRMapping scalars;
  scalars.map(body.getArguments().take_front(earlier.size()), earlier);
  scalars.map(body.getArguments().take_back(later.size()), later);
  auto lookup = [&](Operation &op) {
    return llvm::map_to_vector(op.getOperands(),
                               [&](Value v) { return scalars.lookup(v); });
  };
  for (Operation &op : body.without_terminator())
    scalars.map(op.getResult(0), b.buildScalar(&op, lookup(op)));
  return lookup(body.back());
}

LaunchEmitter::Tuple LaunchEmitter::select(Value condition, ValueRange a,
                                           ValueRange other) {
  Tuple chosen;
  for (auto [x, y] : llvm::zip(a, other))
    chosen.push_back(b.select(condition, x, y));
  return chosen;
}

LaunchEmitter::Tuple LaunchEmitter::getIdentity(ArrayAttr identity) {
  return llvm::map_to_vector(identity,
                             [&](Attribute one) { return b.constant(one); });
}

/// Walks the thread's own run of the axis, from the latest prefix that is known
/// as far as `result` needs.
void LaunchEmitter::computeScan(ScanOp scan, Value result, Coord coord) {
  Value first = scan.getPrefixes().front();
  Coord run = space.getRegisters(first) & space.getBits(scan.getAxisAttr());
  Coord flip = scan.getReverse() ? run : 0;
  auto at = [&](uint64_t step) {
    return (coord & ~run) | (depositBits(step, run) ^ flip);
  };
  uint64_t length = countPositions(run);
  uint64_t goal = llvm::is_contained(scan.getFinals(), result)
                      ? length
                      : extractBits(coord ^ flip, run);
  uint64_t step = std::min(goal, length - 1);
  while (step && !has(first, at(step)))
    --step;
  Tuple state = has(first, at(step)) ? get(scan.getPrefixes(), at(step))
                                     : get(scan.getInits(), coord);
  for (;; ++step) {
    for (auto [tile, member] : llvm::zip(
             step < length ? scan.getPrefixes() : scan.getFinals(), state))
      set(tile, at(step), member);
    if (step == goal)
      return;
    state = combine(scan.getCombiner(), state, get(scan.getInputs(), at(step)));
  }
}

/// Finds the state at the start of each thread's run, and the final state.
void LaunchEmitter::emitScan(ScanOp scan) {
  Region &combiner = scan.getCombiner();
  Value first = scan.getPrefixes().front();
  LinearLayout threads = space.getLinear(first);
  Coord axis = space.getBits(scan.getAxisAttr());
  Coord run = space.getRegisters(first) & axis;
  Coord flip = scan.getReverse() ? run : 0;
  uint64_t along = threads.getInputsReaching(axis);
  SmallVector<Coord> chains =
      enumeratePositions(space.getRegisters(first) & ~axis);

  // A butterfly leaves each lane with the warp's total and its own prefix.
  SmallVector<Tuple> prefixes, totals;
  for (Coord chain : chains) {
    Tuple total, prefix;
    for (Coord step : enumeratePositions(run)) {
      Tuple input = get(scan.getInputs(), chain | (step ^ flip));
      total = total.empty() ? input : combine(combiner, total, input);
    }
    for (uint64_t lane : splitBits(along % warpSize)) {
      Tuple other = llvm::map_to_vector(
          total, [&](Value member) { return b.exchangeLanes(member, lane); });
      Value isFirst =
          b.bitXor(b.isClearInThread(lane), b.i1(scan.getReverse()));
      prefix = prefix.empty()
                   ? select(isFirst, getIdentity(scan.getIdentity()), other)
                   : select(isFirst, prefix, combine(combiner, other, prefix));
      total = select(isFirst, combine(combiner, total, other),
                     combine(combiner, other, total));
    }
    prefixes.push_back(prefix);
    totals.push_back(total);
  }

  SmallVector<Coord> bases(threads.restrictTo(~axis).getBases());
  LinearLayout readers(bases);
  Coord warps = 0;
  for (uint64_t bit : splitBits(along & -uint64_t{warpSize}))
    warps |= bases[llvm::countr_zero(bit)] =
        space.getWarpAxisBit(llvm::countr_zero(bit));
  LinearLayout writers(bases);
  if (warps) {
    Value owns = isOwner(writers);
    for (auto [chain, total] : llvm::zip(chains, totals))
      for (auto [buffer, member] : llvm::zip(scan.getScratch(), total))
        b.store(member, getSharedPointer(buffer, {}, writers, chain), owns);
    emitBarrier(scan);
  }

  Value ownWarp = getThreadPosition(writers, warps);
  for (auto [chain, prefix, total] : llvm::zip(chains, prefixes, totals)) {
    Tuple state = get(scan.getInits(), chain);
    Tuple start = state;
    for (Coord step : enumeratePositions(warps)) {
      Coord warp = scan.getReverse() ? step ^ warps : step;
      start = select(
          b.equals(ownWarp, static_cast<int64_t>(extractBits(warp, warps))),
          state, start);
      for (auto [buffer, member] : llvm::zip(scan.getScratch(), total))
        member = b.load(member.getType(), 1,
                        getSharedPointer(buffer, {}, readers, chain | warp),
                        b.i1(true))[0];
      state = combine(combiner, state, total);
    }
    if (!prefix.empty())
      start = combine(combiner, start, prefix);
    for (auto [tile, member] : llvm::zip(scan.getPrefixes(), start))
      set(tile, chain | flip, member);
    for (auto [tile, member] : llvm::zip(scan.getFinals(), state))
      set(tile, chain, member);
  }
}

/// The records form a Fenwick tree. Counting from 1, record k covers as many
/// blocks as k's lowest set bit, ending at block k. So the k blocks before this
/// one are covered by the records k, k less its lowest bit, and so on.
void LaunchEmitter::emitLookBack(LookBackOp op) {
  Value first = op.getInputs().front();
  Coord bits = space.getBits(first);
  LinearLayout threads = space.getLinear(first);
  SmallVector<Coord> chains = enumeratePositions(space.getRegisters(first));
  size_t width = op.getInputs().size();
  SmallVector<Tuple> inputs, inits;
  Tuple identities;
  for (Coord chain : chains) {
    inputs.push_back(get(op.getInputs(), chain));
    inits.push_back(get(op.getInits(), chain));
    identities.append(getIdentity(op.getIdentity()));
  }
  Value position = get(op.getPosition());
  auto entryBytes = static_cast<int64_t>(8 * width);
  Value own =
      b.advance(b.toGlobalPointer(get(op.getRecord())),
                b.mul(getThreadPosition(threads, bits), b.i32(entryBytes)));
  auto getSlot = [&](Value record, size_t index) {
    return b.advance(record,
                     b.i64(static_cast<int64_t>(
                         extractBits(chains[index / width], bits) * entryBytes +
                         8 * (index % width))));
  };
  auto combineAll = [&](auto getEarlier, auto getLater) {
    Tuple all;
    for (size_t chain = 0; chain < chains.size(); ++chain)
      all.append(combine(op.getCombiner(), getEarlier(chain), getLater(chain)));
    return all;
  };
  auto slices = [&](ValueRange flat) {
    return [=](size_t chain) { return flat.slice(chain * width, width); };
  };

  Value publishAt = b.bitAnd(position, b.add(position, b.i32(1)));
  Value owns = isOwner(threads);
  identities.push_back(position);
  Block *header = b.addBlock(ValueRange(identities).getTypes());
  Block *publish = b.addBlock();
  Block *next = b.addBlock();
  Block *poll = b.addBlock();
  Block *fold = b.addBlock();
  Block *done = b.addBlock();
  LLVM::BrOp::create(b, identities, header);

  b.setInsertionPointToStart(header);
  Value left = header->getArguments().back();
  ValueRange seen = header->getArguments().drop_back();
  LLVM::CondBrOp::create(
      b,
      b.bitAnd(owns, b.compare(FoldingBuilder::Predicate::eq, left, publishAt)),
      publish, next);

  // A value travels in one word with its flag, so no fence is needed.
  b.setInsertionPointToStart(publish);
  constexpr auto relaxed = LLVM::AtomicOrdering::monotonic;
  for (auto [index, member] : llvm::enumerate(combineAll(
           slices(seen), [&](size_t chain) { return inputs[chain]; })))
    LLVM::StoreOp::create(
        b,
        b.bitOr(b.resize(b.bitcast(member, b.getI32Type()), 64),
                b.i64(int64_t{1} << 32)),
        getSlot(own, index), 8, false, false, false, relaxed, "device");
  LLVM::BrOp::create(b, next);

  b.setInsertionPointToStart(next);
  Value distance = b.resize(b.sub(b.add(position, b.i32(1)), left), 64);
  Value record = b.advance(
      own, b.mul(distance, b.i64(-entryBytes *
                                 static_cast<int64_t>(countPositions(bits)))));
  LLVM::CondBrOp::create(b, b.equals(left, 0), done, poll);

  b.setInsertionPointToStart(poll);
  Tuple earlier;
  Value flags = b.i64(int64_t{1} << 32);
  for (size_t index = 0; index < seen.size(); ++index) {
    Value word =
        LLVM::LoadOp::create(b, b.getI64Type(), getSlot(record, index), 8,
                             false, false, false, false, relaxed, "device");
    flags = b.bitAnd(flags, word);
    earlier.push_back(b.bitcast(b.resize(word, 32), b.getF32Type()));
  }
  LLVM::CondBrOp::create(b, b.equals(flags, 0), poll, fold);

  b.setInsertionPointToStart(fold);
  Tuple folded = combineAll(slices(earlier), slices(seen));
  folded.push_back(b.bitAnd(left, b.sub(left, b.i32(1))));
  LLVM::BrOp::create(b, folded, header);

  b.setInsertionPointToStart(done);
  for (auto [index, member] : llvm::enumerate(combineAll(
           [&](size_t chain) { return inits[chain]; }, slices(seen))))
    set(op.getResult(index % width), chains[index / width], member);
}
