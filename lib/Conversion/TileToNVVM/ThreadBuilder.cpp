#include "ThreadBuilder.h"

#include "Tile/TileOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;

ThreadBuilder::ThreadBuilder(LLVM::LLVMFuncOp function, unsigned threads)
    : FoldingBuilder(function.getLoc(), function.getContext()) {
  setInsertionPointToStart(function.addEntryBlock(*this));
  thread = NVVM::ThreadIdXOp::create(
      *this, getI32Type(),
      LLVM::ConstantRangeAttr::get(getContext(), 32, 0, threads));
  sharedBase = LLVM::AddressOfOp::create(
      *this, LLVM::LLVMPointerType::get(getContext(), sharedSpace),
      sharedSymbol);
  startPrologue();
}

ThreadBuilder::ThreadBuilder(const ThreadBuilder &block, int64_t firstWarp,
                             int64_t warps, Value barrier)
    : FoldingBuilder(block), thread(block.thread), warp(block.warp),
      sharedBase(block.sharedBase), firstWarp(firstWarp), warps(warps),
      barrier(barrier) {
  // Layouts read only the low bits of a thread's number.
  if (firstWarp % warps) {
    thread = sub(thread, i32(firstWarp * warpSize));
    warp = sub(warp, i32(std::exchange(this->firstWarp, 0)));
  }
  startPrologue();
}

void ThreadBuilder::startPrologue() {
  Block *body = addBlock();
  prologueEnd = LLVM::BrOp::create(*this, body);
  setInsertionPointToStart(body);
}

Block *ThreadBuilder::addBlock(TypeRange arguments) {
  Block &block = getBlock()->getParent()->emplaceBlock();
  block.addArguments(arguments,
                     SmallVector<Location>(arguments.size(), getLoc()));
  return &block;
}

void ThreadBuilder::buildIf(Value condition, function_ref<void()> buildBody) {
  if (matchPattern(condition, m_One()))
    return buildBody();
  Block *body = addBlock();
  Block *done = addBlock();
  LLVM::CondBrOp::create(*this, condition, body, done);
  setInsertionPointToStart(body);
  buildBody();
  LLVM::BrOp::create(*this, done);
  setInsertionPointToStart(done);
}

Value ThreadBuilder::applyLinear(FoldingBuilder &builder,
                                 const LinearLayout &layout, Value input) {
  // Bits that move by the same distance share a mask and a shift.
  std::map<int, int64_t> masks;
  for (auto [from, basis] : llvm::enumerate(layout.getBases()))
    for (Coord to : splitBits(basis))
      masks[llvm::countr_zero(to) - static_cast<int>(from)] |= int64_t{1}
                                                               << from;
  Value result = builder.i32(0);
  for (auto [shift, mask] : masks) {
    Value part = builder.bitAnd(input, builder.i32(mask));
    Value distance = builder.i32(std::abs(shift));
    result = builder.bitXor(
        result, shift > 0
                    ? builder.createOrFold<arith::ShLIOp>(part, distance)
                    : builder.createOrFold<arith::ShRUIOp>(part, distance));
  }
  return result;
}

Value ThreadBuilder::applyToThread(const LinearLayout &layout) {
  Value &result = threadMaps[SmallVector<Coord>(layout.getBases())];
  if (!result) {
    FoldingBuilder prologue = getPrologueBuilder();
    result = applyLinear(prologue, layout, thread);
  }
  return result;
}

Value ThreadBuilder::getWarp() {
  if (!warp) {
    FoldingBuilder prologue = getPrologueBuilder();
    warp = NVVM::ShflOp::create(
        prologue, getI32Type(), prologue.i32(-1),
        arith::ShRUIOp::create(prologue, thread, prologue.i32(laneBits)),
        prologue.i32(0), prologue.i32(warpSize - 1), NVVM::ShflKind::idx,
        nullptr);
  }
  return warp;
}

Value ThreadBuilder::applyToWarp(const LinearLayout &layout) {
  if (!layout.getSupport())
    return i32(0);
  return applyLinear(
      *this, LinearLayout(layout.getBases().drop_front(laneBits)), getWarp());
}

Value ThreadBuilder::isFirstInWarp(int64_t number) {
  return bitAnd(warps == 1 ? i1(true) : equals(getWarp(), firstWarp + number),
                NVVM::ElectSyncOp::create(*this, getI1Type(), Value()));
}

void ThreadBuilder::synchronize() {
  if (!barrier)
    NVVM::Barrier0Op::create(*this);
  else if (warps == 1)
    NVVM::SyncWarpOp::create(*this, i32(-1));
  else
    NVVM::BarrierOp::create(*this, Type(), barrier, i32(warps * warpSize),
                            nullptr, Value());
}

void ThreadBuilder::fenceAsyncProxy() {
  NVVM::FenceProxyOp::create(
      *this, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(getContext(), NVVM::SharedSpace::shared_cta));
}

Value ThreadBuilder::isClearInThread(uint64_t bits) {
  return equals(bitAnd(thread, i32(static_cast<int64_t>(bits))), 0);
}

Value ThreadBuilder::toGlobalPointer(Value address) {
  return LLVM::IntToPtrOp::create(
      *this, LLVM::LLVMPointerType::get(getContext(), globalSpace), address);
}

Value ThreadBuilder::advance(Value pointer, Value bytes) {
  if (matchPattern(bytes, m_Zero()))
    return pointer;
  return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                             bytes);
}

Value ThreadBuilder::bitcast(Value value, Type type) {
  return createOrFold<LLVM::BitcastOp>(type, value);
}

Value ThreadBuilder::makeVector(ArrayRef<Value> elements) {
  Value vector = LLVM::PoisonOp::create(
      *this, VectorType::get(static_cast<int64_t>(elements.size()),
                             elements.front().getType()));
  for (auto [index, element] : llvm::enumerate(elements))
    vector = LLVM::InsertElementOp::create(*this, vector, element,
                                           i32(static_cast<int64_t>(index)));
  return vector;
}

Value ThreadBuilder::splat(Value predicate, int64_t size) {
  return makeVector(SmallVector<Value>(size, predicate));
}

/// The integers in which `count` elements move.
static VectorType getWordsType(Type element, unsigned count) {
  unsigned bytes = tile::getElementBytes(element);
  unsigned wordBytes = std::max(bytes, std::min(bytes * count, 4U));
  return VectorType::get(bytes * count / wordBytes,
                         IntegerType::get(element.getContext(), 8 * wordBytes));
}

SmallVector<Value> ThreadBuilder::load(Type element, unsigned count,
                                       Value pointer, Value predicate) {
  VectorType type = getWordsType(element, count);
  unsigned bytes = tile::getElementBytes(element) * count;
  Value words =
      matchPattern(predicate, m_One())
          ? Value(LLVM::LoadOp::create(*this, type, pointer, bytes))
          : LLVM::MaskedLoadOp::create(
                *this, type, pointer, splat(predicate, type.getNumElements()),
                LLVM::ZeroOp::create(*this, type), bytes);
  SmallVector<Value> elements;
  for (int64_t index = 0; index < type.getNumElements(); ++index) {
    Value word = LLVM::ExtractElementOp::create(*this, words, i32(index));
    if (element.isInteger(1))
      elements.push_back(resize(word, 1));
    else if (element.isInteger(8))
      for (int64_t byte = 0; byte < count / type.getNumElements(); ++byte)
        elements.push_back(resize(createOrFold<arith::ShRUIOp>(
                                      word, integer(8 * byte, word.getType())),
                                  8));
    else if (count > type.getNumElements())
      elements.append(unpack(word, element));
    else
      elements.push_back(bitcast(word, element));
  }
  return elements;
}

void ThreadBuilder::store(ArrayRef<Value> elements, Value pointer,
                          Value predicate) {
  Type element = elements.front().getType();
  VectorType type = getWordsType(element, elements.size());
  size_t step = elements.size() / type.getNumElements();
  SmallVector<Value> words;
  for (size_t i = 0; i < elements.size(); i += step) {
    if (element.isInteger(1))
      words.push_back(resize(elements[i], 8));
    else if (element.isInteger(8) && step > 1)
      words.push_back(
          bitcast(makeVector(elements.slice(i, step)), type.getElementType()));
    else
      words.push_back(step == 2 ? pack(elements[i], elements[i + 1])
                                : bitcast(elements[i], type.getElementType()));
  }
  unsigned bytes = tile::getElementBytes(element) * elements.size();
  if (matchPattern(predicate, m_One()))
    LLVM::StoreOp::create(*this, makeVector(words), pointer, bytes);
  else
    LLVM::MaskedStoreOp::create(*this, makeVector(words), pointer,
                                splat(predicate, type.getNumElements()), bytes);
}

Value ThreadBuilder::pack(Value low, Value high) {
  if (auto [word, half] = origins.lookup(low);
      word && !half && origins.lookup(high) == std::pair(word, 1U))
    return word;

  Operation *first = low.getDefiningOp();
  Operation *second = high.getDefiningOp();
  if (isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                      math::AbsFOp>(first) &&
      second && first->getName() == second->getName()) {
    auto type = VectorType::get(2, low.getType());
    Operation *both = first->clone();
    for (unsigned i : llvm::seq(first->getNumOperands()))
      both->setOperand(
          i, bitcast(pack(first->getOperand(i), second->getOperand(i)), type));
    insert(both)->getResult(0).setType(type);
    return bitcast(both->getResult(0), getI32Type());
  }

  // Mask the pair, not each element.
  if (auto x = low.getDefiningOp<arith::SelectOp>(),
      y = high.getDefiningOp<arith::SelectOp>();
      x && y) {
    Value word = pack(x.getTrueValue(), y.getTrueValue());
    Value other = pack(x.getFalseValue(), y.getFalseValue());
    if (x.getCondition() == y.getCondition())
      return select(x.getCondition(), word, other);
    Value mask = bitOr(select(x.getCondition(), i32(0xffff), i32(0)),
                       select(y.getCondition(), i32(-0x10000), i32(0)));
    return bitOr(bitAnd(word, mask), bitAnd(other, bitXor(mask, i32(-1))));
  }

  auto x = low.getDefiningOp<arith::TruncFOp>();
  auto y = high.getDefiningOp<arith::TruncFOp>();
  Value pair =
      x && y ? LLVM::FPTruncOp::create(*this, VectorType::get(2, low.getType()),
                                       makeVector({x.getIn(), y.getIn()}))
             : makeVector({low, high});
  return bitcast(pair, getI32Type());
}

SmallVector<Value> ThreadBuilder::unpack(Value word, Type element) {
  Value pair = bitcast(word, VectorType::get(2, element));
  SmallVector<Value> halves;
  for (unsigned half : {0, 1}) {
    halves.push_back(LLVM::ExtractElementOp::create(*this, pair, i32(half)));
    origins[halves.back()] = {word, half};
  }
  return halves;
}

Value ThreadBuilder::roundToTf32(Value element, const Target &target) {
  // Ties to even take one instruction where they exist, and away from zero
  // four.
  return NVVM::ConvertFloatToTF32Op::create(*this, getI32Type(), element,
                                            target.capability >= 90
                                                ? NVVM::FPRoundingMode::RN
                                                : NVVM::FPRoundingMode::RNA);
}

Value ThreadBuilder::widenToF32(Value element) {
  auto [word, half] = origins.lookup(element);
  if (!word || !element.getType().isBF16())
    return arith::ExtFOp::create(*this, getF32Type(), element);
  return bitcast(half ? bitAnd(word, i32(-0x10000))
                      : arith::ShLIOp::create(*this, word, i32(16)),
                 getF32Type());
}

Value ThreadBuilder::exchangeLanes(Value value, uint64_t laneMask) {
  Type type = value.getType();
  if (type.isInteger(1))
    return resize(exchangeLanes(resize(value, 32), laneMask), 1);
  if (type.isInteger(64)) {
    Value high = arith::ShRUIOp::create(*this, value, i64(32));
    high = resize(exchangeLanes(resize(high, 32), laneMask), 64);
    return bitOr(arith::ShLIOp::create(*this, high, i64(32)),
                 resize(exchangeLanes(resize(value, 32), laneMask), 64));
  }
  return NVVM::ShflOp::create(*this, type, i32(-1), value,
                              i32(static_cast<int64_t>(laneMask)),
                              i32(warpSize - 1), NVVM::ShflKind::bfly, nullptr);
}

/// The one-instruction form of `model`, if it asks for one.
Value ThreadBuilder::buildApproximation(Operation *model, ValueRange operands) {
  auto flags = dyn_cast<arith::ArithFastMathInterface>(model);
  if (!flags || !flags.getFastMathFlagsAttr() ||
      !arith::bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(),
                                 arith::FastMathFlags::afn))
    return {};
  if (isa<arith::DivFOp>(model))
    return mulF(operands[0], NVVM::RcpApproxFtzF32Op::create(
                                 *this, getF32Type(), operands[1]));
  StringRef name = TypeSwitch<Operation *, StringRef>(model)
                       .Case([](math::Exp2Op) { return "ex2.approx.ftz"; })
                       .Case([](math::Log2Op) { return "lg2.approx.ftz.f"; })
                       .Case([](math::SinOp) { return "sin.approx.ftz.f"; })
                       .Case([](math::CosOp) { return "cos.approx.ftz.f"; })
                       .Case([](math::SqrtOp) { return "sqrt.approx.ftz.f"; })
                       .Case([](math::RsqrtOp) { return "rsqrt.approx.ftz.f"; })
                       .Default(StringRef());
  if (name.empty())
    return {};
  return LLVM::CallIntrinsicOp::create(
             *this, getF32Type(), getStringAttr("llvm.nvvm." + name), operands)
      .getResult(0);
}

Value ThreadBuilder::fuseProduct(Value left, Value right, bool prefersLeft,
                                 bool subtracts) {
  // One from another block may have left a loop, where it takes one register.
  auto isProduct = [&](Value term) {
    return term.getDefiningOp<arith::MulFOp>() && term.getType().isF32() &&
           term.getParentBlock() == getBlock();
  };
  if (!isProduct(left) && !isProduct(right))
    return {};
  bool fusesLeft = isProduct(left) && (prefersLeft || !isProduct(right));
  auto product = (fusesLeft ? left : right).getDefiningOp<arith::MulFOp>();
  Value factor = product.getLhs(), rounded = fusesLeft ? right : left;
  if (subtracts) {
    Value &subtracted = fusesLeft ? rounded : factor;
    subtracted = arith::NegFOp::create(*this, subtracted);
  }
  return math::FmaOp::create(*this, factor, product.getRhs(), rounded);
}

/// Fusing saves most where the product was made for this sum alone.
static int rankForFusing(Value term) {
  if (!term.getDefiningOp<arith::MulFOp>())
    return 0;
  return term.hasOneUse() ? 2 : 1;
}

Value ThreadBuilder::buildScalar(Operation *model, ValueRange operands) {
  if (isa<arith::ExtFOp>(model))
    return widenToF32(operands.front());
  if (Value approximate = buildApproximation(model, operands))
    return approximate;
  if (isa<arith::AddFOp, arith::SubFOp>(model))
    if (Value fused = fuseProduct(operands[0], operands[1],
                                  rankForFusing(model->getOperand(0)) >=
                                      rankForFusing(model->getOperand(1)),
                                  isa<arith::SubFOp>(model)))
      return fused;
  Operation *op = clone(*model);
  op->setOperands(operands);
  op->getResult(0).setType(tile::getElementType(op->getResult(0).getType()));
  TypeSwitch<Operation *>(op).Case<arith::AddFOp, arith::SubFOp, arith::MulFOp>(
      [](auto fusable) {
        fusable.setFastmath(fusable.getFastmath() |
                            arith::FastMathFlags::contract);
      });
  SmallVector<Value> folded;
  if (failed(tryFold(op, folded)) || folded.empty())
    return op->getResult(0);
  op->erase();
  return folded.front();
}
