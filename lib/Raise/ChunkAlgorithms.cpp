// The usual recurrences call the functions that the built-in kernels call. Any
// other is put together from the parts of those.

#include "MatrixRecurrence.h"
#include "ssm/Frontend/Frontend.h"
#include "ssm/Frontend/Rewrites.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::raising;

using Write = MatrixRecurrence::Write;

/// The sum of `terms` less their factors over the keys, or null if it is empty.
static Value addUp(FoldingBuilder &b, const Terms &terms) {
  Value total;
  for (const Term &term : terms) {
    Factors factors = join(join(term.scalars, term.readScalars),
                           join(term.values, term.readKeys));
    Value product = buildProduct(b, factors, term.isNegative);
    total = total ? b.addF(total, product) : product;
  }
  return total;
}

/// Removes the scalars that all of the terms have, and returns them.
static Factors takeWeight(Write &write) {
  auto terms = llvm::concat<Term>(write.values, write.recalls);
  Factors shared = (*terms.begin()).scalars;
  for (Term term : terms)
    shared = takeShared(shared, term.scalars);
  for (Term &term : terms)
    divide(term.scalars, shared);
  return shared;
}

namespace {
/// `S = decay * S; S += outer(beta * (v - S k), k)`
struct DeltaRule {
  Value k, v, beta;
};
} // namespace

static std::optional<DeltaRule> matchDeltaRule(FoldingBuilder &b, Write write,
                                               const Term &decay) {
  if (write.recalls.size() != 1)
    return std::nullopt;
  Term &recall = write.recalls.front();
  Factors missing = decay.scalars;
  takeShared(missing, recall.readScalars);
  if (!std::ranges::is_permutation(recall.readKeys,
                                   join(write.keys, decay.keys)) ||
      !divide(recall.scalars, missing))
    return std::nullopt;
  // What scales the key in both places, such as its norm, stays with it.
  Factors norm = takeShared(recall.scalars, recall.readScalars);
  Factors beta = join(recall.scalars, recall.readScalars);
  for (Term &term : write.values) {
    if (!divide(term.scalars, join(norm, beta)))
      return std::nullopt;
    term.isNegative ^= !recall.isNegative;
  }
  return DeltaRule{buildProduct(b, join(write.keys, norm)),
                   write.values.empty() ? b.f32(0) : addUp(b, write.values),
                   buildProduct(b, beta, !recall.isNegative)};
}

/// Makes a chunk algorithm take its steps from the last to the first.
static void mirror(CarryOp carry) {
  carry.setReverse(true);
  auto isSteps = [&](Operation *op, StringAttr axis) {
    return findCarryOfChunk(op, axis) == carry;
  };
  for (Operation &op : *carry.getBody()) {
    if (auto scan = dyn_cast<ScanOp>(op))
      scan.setReverse(!scan.getReverse());
    if (auto solve = dyn_cast<SolveOp>(op))
      solve.setReverse(!solve.getReverse());
    auto index = dyn_cast<IndexOp>(op);
    if (!index || !isSteps(index, index.getAxisAttr()))
      continue;
    // Positions are compared to order the steps, and taken at to rename them.
    FoldingBuilder b(index->getNextNode());
    auto negated = arith::SubIOp::create(b, b.i64(0), index);
    index.getResult().replaceUsesWithIf(negated, [&](OpOperand &use) {
      return use.getOwner() != negated && !isa<TakeOp>(use.getOwner());
    });
  }
}

namespace {
class ChunkBuilder {
public:
  ChunkBuilder(FoldingBuilder &builder, const MatrixRecurrence &recurrence,
               Type precision)
      : b(builder), found(recurrence), step(recurrence.step),
        precision(precision), n(step.keyAxes.front()), kernel(step.kernel) {}

  StringRef run();

private:
  /// A write within a chunk. Either of the last two may be null.
  struct Update {
    Value key, value, recall;
  };
  /// The four results of the prelude's `decays`.
  struct Decays {
    Value before, after, rest, whole;
  };

  void buildShorthand();
  StringRef buildNamed();
  void buildGeneral();
  void solveCorrections(MutableArrayRef<Update> updates);
  Value readState(Value query, bool isEarly);
  Value readUpdates(Value query, bool isEarly, ArrayRef<Update> updates,
                    Value into);
  Value readDecayedValues(Value query, bool isEarly, ArrayRef<Update> updates,
                          ValueRange centred, Value into);
  Value buildScores(Value query, Value key, bool isEarly);

  void beginCarry(MutableArrayRef<Value *> inputs);
  void endCarry(ValueRange reads, Value next);
  StringAttr nameAxis(StringRef stem);
  StringAttr declareTwin(StringRef stem);
  ValueRange call(StringRef name, ArrayRef<StringAttr> axes, ValueRange values,
                  size_t results);
  Decays buildDecays(Value logarithm) {
    ValueRange all = call("decays", i, logarithm, 4);
    return {all[0], all[1], all[2], all[3]};
  }
  Value contract(Value lhs, Value rhs, StringAttr axis, Value into = {}) {
    return ContractOp::create(b, lhs, rhs, into, Value(),
                              getAxesAttr(b.getContext(), axis), TypeAttr());
  }
  Value solve(Value matrix, Value rhs) {
    return SolveOp::create(b, b.getF32Type(), matrix, rhs, Value(), i, u,
                           UnitAttr(), TypeAttr(), UnitAttr());
  }
  Value negate(Value value) { return arith::NegFOp::create(b, value); }

  FoldingBuilder &b;
  const MatrixRecurrence &found;
  const Step &step;
  Type precision;
  /// The keys, the steps of a chunk, and their twin.
  StringAttr n, i, u;
  KernelOp kernel;
  CarryOp carry;
  Value state, logDecay;
  Decays decays;
};
} // namespace

void ChunkBuilder::buildShorthand() {
  Write write = found.writes.front();
  ArrayAttr ranks = getAxesAttr(b.getContext(), write.values.front().ranks);
  // A weight cannot vary over the ranks.
  Value weight = buildProduct(b, ranks.empty() ? takeWeight(write) : Factors());
  const MatrixRecurrence::Read &read = found.reads.front();
  Value k = buildProduct(b, write.keys), v = addUp(b, write.values);
  // The op scales all of its operands into the range of f16 but for these.
  auto isF16 = [](Value value) {
    auto load = value.getDefiningOp<LoadOp>();
    return load && getArgumentInfo(load.getBuffer()).getStorage().isF16();
  };
  bool isWide = precision.isF16() && !(isF16(read.query) && isF16(k));

  MimoChunkOp::Properties properties;
  properties.axis = step.axis;
  properties.keys = getAxesAttr(b.getContext(), step.keyAxes);
  properties.values = step.valueAxis
                          ? getAxesAttr(b.getContext(), step.valueAxis)
                          : b.getArrayAttr({});
  properties.ranks = ranks;
  properties.precision = TypeAttr::get(isWide ? b.getF32Type() : precision);
  properties.operandSegmentSizes = {1, 1, 1, 1, 1, 1, 0, 1, 0};
  auto mimo =
      MimoChunkOp::create(b, TypeRange{b.getF32Type(), b.getF32Type()},
                          ValueRange{read.query, k, v, found.logDecay, weight,
                                     weight, step.init ? step.init : b.f32(0)},
                          properties);
  Value(read.placeholder).replaceAllUsesWith(mimo.getOutput());
  Value(step.last).replaceAllUsesWith(mimo.getLast());
}

StringAttr ChunkBuilder::nameAxis(StringRef stem) {
  DenseSet<StringAttr> taken = collectNames(kernel);
  StringAttr name = b.getStringAttr(stem);
  for (int number = 2; taken.contains(name); ++number)
    name = b.getStringAttr(stem + "_" + Twine(number));
  return name;
}

StringAttr ChunkBuilder::declareTwin(StringRef stem) {
  return AxisOp::create(b, nameAxis(stem), Value(), IntegerAttr(), i)
      .getNameAttr();
}

ValueRange ChunkBuilder::call(StringRef name, ArrayRef<StringAttr> axes,
                              ValueRange values, size_t results) {
  return FunctionCallOp::create(b, SmallVector<Type>(results, b.getF32Type()),
                                name, getAxesAttr(b.getContext(), axes), values,
                                Value())
      .getResults();
}

/// Moves the builder into a new carry, and makes each input what it is there.
void ChunkBuilder::beginCarry(MutableArrayRef<Value *> inputs) {
  llvm::SetVector<Value> operands;
  for (Value *input : inputs)
    if (*input)
      operands.insert(*input);
  Type f32 = b.getF32Type();
  i = nameAxis("i");
  // The operands of a longer chunk could not hold its decays.
  int64_t longest = found.isKeyed() || found.valueLogDecay ? 16 : 64;
  carry = CarryOp::create(
      b, SmallVector<Type>(found.reads.size() + 1, f32), operands.getArrayRef(),
      step.init ? step.init : b.f32(0), step.axis.getValue(), i.getValue(),
      longest, /*reverse=*/false,
      /*flexible=*/true);
  Block *body =
      b.createBlock(&carry.getRegion(), {}, b.getI64Type(), b.getLoc());
  for (Value operand : operands) {
    Value inside = body->addArgument(f32, b.getLoc());
    for (Value *input : inputs)
      if (*input == operand)
        *input = inside;
  }
  state = body->addArgument(f32, b.getLoc());
}

void ChunkBuilder::endCarry(ValueRange reads, Value next) {
  SmallVector<Value> yielded(reads);
  yielded.push_back(next);
  YieldOp::create(b, yielded);
  b.setInsertionPointAfter(carry);
  for (auto [read, result] : llvm::zip(found.reads, carry.getOutputs()))
    Value(read.placeholder).replaceAllUsesWith(result);
  Value(step.last).replaceAllUsesWith(carry.getFinals().front());

  if (failed(inlinePrelude(kernel)))
    return;
  // Decayed operands need the range of f32.
  Type rounded = precision.isF16() ? b.getF32Type() : precision;
  carry.walk([&](GemmOpInterface gemm) {
    gemm.setPrecision(rounded);
    gemm.setWide(false);
  });
  if (step.reverse)
    mirror(carry);
}

/// Gives nothing if the prelude has no function for the whole chunk.
StringRef ChunkBuilder::buildNamed() {
  if (found.reads.size() != 1 || found.reads.front().isEarly ||
      found.valueLogDecay)
    return {};
  auto callChunk = [&](StringRef function, SmallVector<Value> operands,
                       bool takesTwin = false) {
    SmallVector<Value *> inputs(llvm::make_pointer_range(operands));
    beginCarry(inputs);
    SmallVector<StringAttr> axes = {i, n};
    if (takesTwin)
      axes = {i, declareTwin("u"), n};
    operands.push_back(state);
    ValueRange results = call(function, axes, operands, 2);
    endCarry(results[0], results[1]);
  };
  Value q = found.reads.front().query, g = found.logDecay;
  const Write *write = &found.writes.front(), *other = &found.writes.back();
  if (found.writes.size() == 1 && write->recalls.empty() && found.isKeyed()) {
    callChunk("attention_chunk",
              {q, buildProduct(b, write->keys), addUp(b, write->values), g},
              /*takesTwin=*/true);
    return "linear attention with a decay for each key";
  }
  if (found.writes.size() == 1) {
    std::optional<DeltaRule> rule = matchDeltaRule(b, *write, found.decay);
    if (!rule)
      return {};
    callChunk(found.isKeyed() ? "keyed_delta_chunk" : "delta_chunk",
              {q, rule->k, rule->v, rule->beta, g});
    return "the delta rule";
  }
  if (write->values.empty())
    std::swap(write, other);
  if (found.writes.size() != 2 || !found.isKeyed() || !write->recalls.empty() ||
      !other->values.empty())
    return {};
  callChunk("low_rank_chunk",
            {q, buildProduct(b, write->keys), addUp(b, write->values), g,
             addUp(b, other->recalls), buildProduct(b, other->keys)});
  return "a diagonal transition with a rank-one correction";
}

/// What each step's query makes of the keys of the steps that it sees.
Value ChunkBuilder::buildScores(Value query, Value key, bool isEarly) {
  SmallVector<Value> operands = {query, key, logDecay, b.i1(isEarly)};
  if (!found.isKeyed())
    return call("decayed_scores", {i, u, n}, operands, 1).front();
  ValueRange parts = call("decayed_products", {i, u, n}, operands, 2);
  return b.addF(parts[0], parts[1]);
}

/// What `query` reads of the state that the chunk starts from.
Value ChunkBuilder::readState(Value query, bool isEarly) {
  Value decay = isEarly ? decays.before : decays.after;
  return found.isKeyed() ? contract(state, b.mulF(query, decay), n)
                         : b.mulF(contract(state, query, n), decay);
}

Value ChunkBuilder::readUpdates(Value query, bool isEarly,
                                ArrayRef<Update> updates, Value into) {
  for (const Update &update : updates)
    into = contract(createRename(b, update.value, i, u),
                    buildScores(query, update.key, isEarly), u, into);
  return into;
}

/// The same where the values decay, by the prelude's `centred_decays`. The
/// newest has not decayed, and stays apart: its terms in the decay's gradient
/// would cancel.
Value ChunkBuilder::readDecayedValues(Value query, bool isEarly,
                                      ArrayRef<Update> updates,
                                      ValueRange centred, Value into) {
  Value newest = b.add(IndexOp::create(b, u), b.i64(isEarly ? 1 : 0));
  Value isNewest =
      b.compare(FoldingBuilder::Predicate::eq, IndexOp::create(b, i), newest);
  Value older;
  for (const Update &update : updates) {
    Value scores = buildScores(query, update.key, isEarly);
    into = contract(createRename(b, update.value, i, u),
                    b.select(isNewest, scores, b.f32(0)), u, into);
    older = contract(createRename(b, b.mulF(update.value, centred[2]), i, u),
                     b.select(isNewest, b.f32(0), scores), u, older);
  }
  return b.addF(into, b.mulF(older, centred[isEarly ? 0 : 1]));
}

/// Gives each update the whole value that it writes. What one correction
/// recalls depends on what all of them wrote before, so their triangular
/// systems are the blocks of a larger one. That is solved by Gaussian
/// elimination.
void ChunkBuilder::solveCorrections(MutableArrayRef<Update> updates) {
  auto *firstCorrection = std::stable_partition(
      updates.begin(), updates.end(),
      [](const Update &update) { return !update.recall; });
  ArrayRef<Update> known(updates.begin(), firstCorrection);
  MutableArrayRef<Update> unknown(firstCorrection, updates.end());
  SmallVector<SmallVector<Value>> blocks;
  for (Update &row : unknown) {
    Value old = readState(row.recall, /*isEarly=*/true);
    row.value = readUpdates(row.recall, /*isEarly=*/true, known,
                            row.value ? b.addF(row.value, old) : old);
    blocks.push_back(llvm::map_to_vector(unknown, [&](const Update &column) {
      return buildScores(row.recall, column.key, /*isEarly=*/true);
    }));
  }

  // From here on, x[j] = value[j] + the sum over l of blocks[j][l] x[l].
  size_t count = unknown.size();
  StringAttr w = count > 1 ? declareTwin("w") : StringAttr();
  auto apply = [&](Value block, Value vector, Value into) {
    return contract(createRename(b, vector, i, u), block, u, into);
  };
  for (size_t j = 0; j < count; ++j) {
    Value matrix = negate(blocks[j][j]);
    unknown[j].value = solve(matrix, unknown[j].value);
    for (size_t l = j + 1; l < count; ++l) {
      Value solved = solve(matrix, createRename(b, blocks[j][l], u, w));
      blocks[j][l] = createRename(b, solved, w, u);
      for (size_t row = j + 1; row < count; ++row)
        blocks[row][l] =
            b.addF(blocks[row][l],
                   createRename(b, apply(blocks[row][j], solved, {}), w, u));
    }
    for (size_t row = j + 1; row < count; ++row)
      unknown[row].value =
          apply(blocks[row][j], unknown[j].value, unknown[row].value);
  }
  for (size_t j = count; j-- > 0;)
    for (size_t l = j + 1; l < count; ++l)
      unknown[j].value =
          apply(blocks[j][l], unknown[l].value, unknown[j].value);
}

void ChunkBuilder::buildGeneral() {
  SmallVector<Update> updates;
  for (Write write : found.writes) {
    // This keeps the triangular matrices small where the keys have a norm.
    Factors weight = write.recalls.empty() ? Factors() : takeWeight(write);
    updates.push_back({buildProduct(b, join(write.keys, weight)),
                       addUp(b, write.values), addUp(b, write.recalls)});
  }
  SmallVector<MatrixRecurrence::Read> reads = found.reads;
  Value valueLogDecay = found.valueLogDecay;
  logDecay = found.logDecay;
  SmallVector<Value *> inputs = {&logDecay, &valueLogDecay};
  for (Update &update : updates)
    inputs.append({&update.key, &update.value, &update.recall});
  for (MatrixRecurrence::Read &read : reads)
    inputs.push_back(&read.query);
  beginCarry(inputs);
  u = declareTwin("u");
  decays = buildDecays(logDecay);
  solveCorrections(updates);

  SmallVector<Value> outputs;
  Value next = b.mulF(state, decays.whole);
  if (valueLogDecay) {
    Decays ofValues = buildDecays(valueLogDecay);
    ValueRange centred = call("centred_decays", i, valueLogDecay, 3);
    for (auto [query, isEarly, placeholder] : reads) {
      Value old = b.mulF(readState(query, isEarly),
                         isEarly ? ofValues.before : ofValues.after);
      outputs.push_back(
          readDecayedValues(query, isEarly, updates, centred, old));
    }
    for (Update &update : updates)
      update.value = b.mulF(update.value, ofValues.rest);
    next = b.mulF(next, ofValues.whole);
  } else {
    for (auto [query, isEarly, placeholder] : reads)
      outputs.push_back(
          readUpdates(query, isEarly, updates, readState(query, isEarly)));
  }
  for (Update &update : updates) {
    Value &lasting = found.isKeyed() ? update.key : update.value;
    lasting = b.mulF(lasting, decays.rest);
    next = contract(update.value, update.key, i, next);
  }
  endCarry(outputs, next);
}

StringRef ChunkBuilder::run() {
  if (found.isShorthand()) {
    buildShorthand();
    return "linear attention";
  }
  if (StringRef name = buildNamed(); !name.empty())
    return name;
  buildGeneral();
  return found.hasCorrections() ? "a sum of rank-one corrections"
                                : "a sum of outer products";
}

StringRef raising::buildChunks(FoldingBuilder &b,
                               const MatrixRecurrence &recurrence,
                               Type precision) {
  return ChunkBuilder(b, recurrence, precision).run();
}
