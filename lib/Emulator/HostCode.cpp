// Turns a GPU kernel into a host function. Vectors and aggregates are split
// into scalars, and all that touches memory or another thread calls `execute`.

#include "HostCode.h"

#include "HostScalars.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/NVPTXAddrSpace.h"

namespace mlir::ssm::emulator {

using llvm::BasicBlock;
using llvm::Type;
using llvm::Value;

namespace {

class HostCodeBuilder {
public:
  HostCodeBuilder(llvm::Function &kernel,
                  llvm::ArrayRef<std::string> descriptions, Program &program)
      : kernel(kernel), descriptions(descriptions), program(program),
        builder(kernel.getContext()) {}

  llvm::Error build(llvm::Module &host, llvm::StringRef name);

private:
  Parts getParts(Value *value);
  Parts getConstantParts(llvm::Constant *constant);
  Value *getScalar(Value *value) { return getParts(value).front(); }

  void emulateBlock(BasicBlock &block);
  void completePhis(BasicBlock &block);
  Parts emulate(llvm::Instruction &instruction);
  std::optional<Parts> emulateRearrangement(llvm::Instruction &instruction);
  Parts emulateElementwise(llvm::Instruction &instruction);
  Parts emulateAddress(llvm::GetElementPtrInst &address);
  Parts emulateAccess(llvm::Instruction &instruction, const llvm::Twine &name,
                      llvm::ArrayRef<Value *> operands, Type *type,
                      llvm::Align alignment, Value *predicate = nullptr);
  Parts emulateMaskedAccess(llvm::IntrinsicInst &call);
  Parts emulateIntrinsic(llvm::IntrinsicInst &call);
  void emulateTerminator(llvm::Instruction &terminator);

  /// Adds a site, and the code that runs it.
  Parts callMachine(const Instruction &instruction, llvm::StringRef description,
                    llvm::ArrayRef<Value *> operands, Type *resultType,
                    Value *predicate = nullptr);
  /// Returns the offset past the value.
  size_t storeToExchange(Value *value, size_t offset);
  Value *getExchangeAddress(size_t offset);

  llvm::StringRef describe(const llvm::Instruction &instruction) const {
    const llvm::DebugLoc &location = instruction.getDebugLoc();
    return descriptions[location ? location.getLine() : 0];
  }
  /// Notes the first failure, and gives placeholders to go on with.
  Parts refuse(Value &value);

  llvm::Function &kernel;
  llvm::ArrayRef<std::string> descriptions;
  Program &program;
  HostScalarBuilder builder;
  llvm::Function *function = nullptr;
  llvm::DenseMap<Value *, Parts> values;
  llvm::DenseMap<BasicBlock *, BasicBlock *> blocks;
  llvm::DenseSet<BasicBlock *> emulatedBlocks;
  std::string failure;
};

Parts HostCodeBuilder::refuse(Value &value) {
  if (failure.empty()) {
    std::string text;
    llvm::raw_string_ostream(text) << value;
    auto *instruction = llvm::dyn_cast<llvm::Instruction>(&value);
    failure = ("kernel '" + kernel.getName() + "': cannot emulate " +
               (instruction ? describe(*instruction) : "a constant") + ": " +
               llvm::StringRef(text).split(", !dbg").first.trim())
                  .str();
  }
  return getParts(llvm::PoisonValue::get(
      value.getType()->isVoidTy() ? builder.getInt1Ty() : value.getType()));
}

Parts HostCodeBuilder::getParts(Value *value) {
  if (auto *constant = llvm::dyn_cast<llvm::Constant>(value))
    return getConstantParts(constant);
  return values.at(value);
}

Parts HostCodeBuilder::getConstantParts(llvm::Constant *constant) {
  Type *type = constant->getType();
  if (auto *expression = llvm::dyn_cast<llvm::ConstantExpr>(constant)) {
    // The builder folds it, since every address is an integer.
    llvm::unique_value instruction(expression->getAsInstruction());
    return emulate(llvm::cast<llvm::Instruction>(*instruction));
  }
  if (type->isVectorTy() || type->isAggregateType()) {
    Parts parts;
    for (unsigned index = 0, count = builder.getPartTypes(type).size();
         parts.size() < count; ++index)
      parts.append(getConstantParts(constant->getAggregateElement(index)));
    return parts;
  }
  Type *host = builder.getPartTypes(type).front();
  // All ones is NaN, so that a use of an undefined value shows.
  if (llvm::isa<llvm::UndefValue>(constant))
    return {llvm::Constant::getAllOnesValue(host)};
  if (llvm::isa<llvm::ConstantPointerNull>(constant))
    return {builder.getInt64(0)};
  if (auto *global = llvm::dyn_cast<llvm::GlobalValue>(constant)) {
    if (global->getAddressSpace() != llvm::NVPTXAS::ADDRESS_SPACE_SHARED ||
        !global->isDeclaration())
      return refuse(*global);
    return {builder.getInt64(sharedBase)};
  }
  return {builder.CreateBitCast(constant, host)};
}

Value *HostCodeBuilder::getExchangeAddress(size_t offset) {
  return builder.CreatePtrAdd(function->getArg(1), builder.getInt64(offset));
}

size_t getBytes(Type *type) {
  return llvm::divideCeil(type->getScalarSizeInBits(), 8);
}

size_t HostCodeBuilder::storeToExchange(Value *value, size_t offset) {
  // A bitcast changes no bytes, and its source may have fewer parts.
  if (auto *cast = llvm::dyn_cast<llvm::BitCastInst>(value);
      cast && cast->getSrcTy()->isIntegerTy())
    value = cast->getOperand(0);
  for (Value *part : getParts(value)) {
    builder.CreateStore(part->getType()->isIntegerTy(1)
                            ? builder.CreateZExt(part, builder.getInt8Ty())
                            : part,
                        getExchangeAddress(offset));
    offset += getBytes(part->getType());
  }
  return offset;
}

Parts HostCodeBuilder::callMachine(const Instruction &instruction,
                                   llvm::StringRef description,
                                   llvm::ArrayRef<Value *> operands,
                                   Type *resultType, Value *predicate) {
  size_t offset = offsetof(Exchange, operands);
  for (Value *operand : operands)
    offset =
        llvm::alignTo(storeToExchange(operand, offset), Exchange::slotBytes);
  assert(offset <= Exchange::capacity && "too many operands");

  Site &site = program.sites.emplace_back(Site{
      &instruction, description, static_cast<uint32_t>(program.sites.size())});
  builder.callHost(reinterpret_cast<uintptr_t>(&execute), builder.getVoidTy(),
                   {function->getArg(0),
                    builder.getInt64(reinterpret_cast<uintptr_t>(&site)),
                    predicate
                        ? builder.CreateZExt(predicate, builder.getInt32Ty())
                        : builder.getInt32(1)});

  Parts results;
  offset = offsetof(Exchange, results);
  for (Type *type : builder.getPartTypes(resultType)) {
    results.push_back(builder.CreateLoad(type, getExchangeAddress(offset)));
    offset += getBytes(type);
  }
  return results;
}

Parts HostCodeBuilder::emulateAccess(llvm::Instruction &instruction,
                                     const llvm::Twine &name,
                                     llvm::ArrayRef<Value *> operands,
                                     Type *type, llvm::Align alignment,
                                     Value *predicate) {
  bool isShared = operands[0]->getType()->getPointerAddressSpace() ==
                  llvm::NVPTXAS::ADDRESS_SPACE_SHARED;
  const Instruction *access =
      lookupInstruction((name + (isShared ? ".shared" : ".global")).str());
  unsigned bytes = 0;
  for (Type *part : builder.getPartTypes(type))
    bytes += getBytes(part);
  if (!access || type->isStructTy() ||
      bytes > Exchange::capacity - Exchange::slotBytes)
    return refuse(instruction);

  Parts results = callMachine(*access, describe(instruction), operands,
                              instruction.getType(), predicate);
  program.sites.back().bytes = bytes;
  program.sites.back().alignment = alignment.value();
  if (isShared)
    program.sharedGranule = std::min<unsigned>(
        program.sharedGranule, llvm::commonAlignment(alignment, bytes).value());
  else if (access->perWarp)
    program.blocksCommunicate = true;
  return results;
}

/// With one predicate for all elements it becomes one predicated instruction,
/// which must be aligned to its whole width.
Parts HostCodeBuilder::emulateMaskedAccess(llvm::IntrinsicInst &call) {
  bool loads = call.getIntrinsicID() == llvm::Intrinsic::masked_load;
  Parts mask = getParts(call.getArgOperand(loads ? 1 : 2));
  Value *data = call.getArgOperand(loads ? 2 : 0);
  uint64_t bytes = kernel.getDataLayout().getTypeStoreSize(data->getType());
  if (!llvm::all_equal(mask) || !llvm::isPowerOf2_64(bytes) ||
      bytes > Exchange::capacity)
    return refuse(call);
  if (!loads)
    return emulateAccess(call, "st", {call.getArgOperand(1), data},
                         data->getType(), llvm::Align(bytes), mask.front());
  storeToExchange(data, offsetof(Exchange, results));
  return emulateAccess(call, "ld", call.getArgOperand(0), data->getType(),
                       llvm::Align(bytes), mask.front());
}

Parts HostCodeBuilder::emulateIntrinsic(llvm::IntrinsicInst &call) {
  if (call.getIntrinsicID() == llvm::Intrinsic::masked_load ||
      call.getIntrinsicID() == llvm::Intrinsic::masked_store)
    return emulateMaskedAccess(call);
  if (call.getIntrinsicID() == llvm::Intrinsic::assume)
    return {};
  llvm::StringRef name = llvm::Intrinsic::getBaseName(call.getIntrinsicID());
  if (name.consume_front("llvm.nvvm."))
    if (const Instruction *instruction = lookupInstruction(name))
      return callMachine(*instruction, describe(call),
                         llvm::SmallVector<Value *>(call.args()),
                         call.getType());
  return emulateElementwise(call);
}

Parts HostCodeBuilder::emulateAddress(llvm::GetElementPtrInst &address) {
  const llvm::DataLayout &layout = kernel.getDataLayout();
  unsigned bits = layout.getIndexSizeInBits(address.getAddressSpace());
  llvm::SmallMapVector<Value *, llvm::APInt, 4> scales;
  llvm::APInt constant(bits, 0);
  if (address.getType()->isVectorTy() ||
      !address.collectOffset(layout, bits, scales, constant))
    return refuse(address);
  Value *sum = getScalar(address.getPointerOperand());
  if (!constant.isZero())
    sum = builder.CreateAdd(sum, builder.getInt(constant.sext(64)));
  for (auto &[index, scale] : scales) {
    Value *term = builder.CreateSExt(getScalar(index), builder.getInt64Ty());
    if (!scale.isOne())
      term = builder.CreateMul(term, builder.getInt(scale.sext(64)));
    sum = builder.CreateAdd(sum, term);
  }
  return {sum};
}

Parts HostCodeBuilder::emulateElementwise(llvm::Instruction &instruction) {
  auto *call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  Type *type = instruction.getType();
  if (type->isVoidTy() ||
      (type->isAggregateType() && !llvm::isa<llvm::SelectInst>(instruction)))
    return refuse(instruction);
  llvm::SmallVector<Parts> operands;
  for (Value *operand : call ? call->args() : instruction.operands())
    operands.push_back(getParts(operand));

  Parts results(builder.getPartTypes(type).size());
  for (auto [lane, result] : llvm::enumerate(results)) {
    Parts scalars;
    for (const Parts &operand : operands)
      scalars.push_back(operand[operand.size() == 1 ? 0 : lane]);
    result = builder.emulateLane(instruction, scalars);
    if (!result)
      return refuse(instruction);
  }
  return results;
}

/// Instructions that only move parts about need no code.
std::optional<Parts>
HostCodeBuilder::emulateRearrangement(llvm::Instruction &instruction) {
  auto getOperand = [&](unsigned index) {
    return getParts(instruction.getOperand(index));
  };
  auto isElement = [&](unsigned operand, size_t element) {
    Value *index = getOperand(operand).front();
    return builder.CreateICmpEQ(
        index, llvm::ConstantInt::get(index->getType(), element));
  };
  auto choose = [&](Value *condition, Value *ifTrue, Value *ifFalse) {
    if (auto *known = llvm::dyn_cast<llvm::ConstantInt>(condition))
      return known->isOne() ? ifTrue : ifFalse;
    return builder.choose(condition, ifTrue, ifFalse);
  };
  auto getFirstPart = [&](llvm::ArrayRef<unsigned> path) {
    size_t first = 0;
    Type *type = instruction.getOperand(0)->getType();
    for (unsigned index : path) {
      for (unsigned before = 0; before < index; ++before)
        first += builder
                     .getPartTypes(
                         llvm::ExtractValueInst::getIndexedType(type, before))
                     .size();
      type = llvm::ExtractValueInst::getIndexedType(type, index);
    }
    return first;
  };

  if (llvm::isa<llvm::FreezeInst>(instruction))
    return getOperand(0);
  if (llvm::isa<llvm::ExtractElementInst>(instruction)) {
    Parts vector = getOperand(0);
    Value *result = vector.front();
    for (size_t element = 1; element < vector.size(); ++element)
      result = choose(isElement(1, element), vector[element], result);
    return Parts{result};
  }
  if (llvm::isa<llvm::InsertElementInst>(instruction)) {
    Parts vector = getOperand(0);
    Value *inserted = getOperand(1).front();
    for (auto [element, part] : llvm::enumerate(vector))
      part = choose(isElement(2, element), inserted, part);
    return vector;
  }
  if (auto *shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(&instruction)) {
    Parts both = getOperand(0), results;
    both.append(getOperand(1));
    for (int element : shuffle->getShuffleMask())
      results.push_back(
          element < 0 ? llvm::Constant::getAllOnesValue(both[0]->getType())
                      : both[element]);
    return results;
  }
  if (auto *extract = llvm::dyn_cast<llvm::ExtractValueInst>(&instruction)) {
    Parts aggregate = getOperand(0);
    return Parts(llvm::ArrayRef(aggregate).slice(
        getFirstPart(extract->getIndices()),
        builder.getPartTypes(extract->getType()).size()));
  }
  if (auto *insert = llvm::dyn_cast<llvm::InsertValueInst>(&instruction)) {
    Parts aggregate = getOperand(0);
    llvm::copy(getOperand(1), &aggregate[getFirstPart(insert->getIndices())]);
    return aggregate;
  }
  return std::nullopt;
}

Parts HostCodeBuilder::emulate(llvm::Instruction &instruction) {
  if (std::optional<Parts> parts = emulateRearrangement(instruction))
    return *parts;
  if (auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction))
    return emulateIntrinsic(*call);
  if (auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction))
    if (auto *text = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand()))
      if (const Instruction *named = lookupInstruction(text->getAsmString()))
        return callMachine(*named, describe(*call),
                           llvm::SmallVector<Value *>(call->args()),
                           call->getType());
  if (auto *address = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction))
    return emulateAddress(*address);
  if (auto *load = llvm::dyn_cast<llvm::LoadInst>(&instruction))
    return emulateAccess(*load, load->isSimple() ? "ld" : "ld.volatile",
                         load->getPointerOperand(), load->getType(),
                         load->getAlign());
  if (auto *store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
    return emulateAccess(*store, store->isSimple() ? "st" : "st.volatile",
                         {store->getPointerOperand(), store->getValueOperand()},
                         store->getValueOperand()->getType(),
                         store->getAlign());
  if (auto *atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction))
    return emulateAccess(
        *atomic,
        "atom." + llvm::AtomicRMWInst::getOperationName(atomic->getOperation()),
        {atomic->getPointerOperand(), atomic->getValOperand()},
        atomic->getType(), atomic->getAlign());
  if (llvm::isa<llvm::FenceInst>(instruction))
    return {};
  if (llvm::isa<llvm::BitCastInst>(instruction))
    return builder.repack(getParts(instruction.getOperand(0)),
                          builder.getPartTypes(instruction.getType()));
  if (auto *cast = llvm::dyn_cast<llvm::AddrSpaceCastInst>(&instruction)) {
    // A generic pointer is taken to be a global one.
    if (std::max(cast->getSrcAddressSpace(), cast->getDestAddressSpace()) >
        llvm::NVPTXAS::ADDRESS_SPACE_GLOBAL)
      return refuse(*cast);
    return getParts(cast->getPointerOperand());
  }
  if (instruction.mayHaveSideEffects() ||
      llvm::isa<llvm::CallBase>(instruction))
    return refuse(instruction);
  return emulateElementwise(instruction);
}

void HostCodeBuilder::emulateTerminator(llvm::Instruction &terminator) {
  if (llvm::isa<llvm::ReturnInst>(terminator)) {
    builder.CreateRetVoid();
  } else if (auto *branch = llvm::dyn_cast<llvm::BranchInst>(&terminator)) {
    if (branch->isConditional())
      builder.CreateCondBr(getScalar(branch->getCondition()),
                           blocks.at(branch->getSuccessor(0)),
                           blocks.at(branch->getSuccessor(1)));
    else
      builder.CreateBr(blocks.at(branch->getSuccessor(0)));
  } else if (auto *choice = llvm::dyn_cast<llvm::SwitchInst>(&terminator)) {
    llvm::SwitchInst *host = builder.CreateSwitch(
        getScalar(choice->getCondition()), blocks.at(choice->getDefaultDest()));
    for (auto option : choice->cases())
      host->addCase(option.getCaseValue(),
                    blocks.at(option.getCaseSuccessor()));
  } else {
    refuse(terminator);
  }
}

void HostCodeBuilder::emulateBlock(BasicBlock &block) {
  builder.SetInsertPoint(blocks.at(&block));
  for (llvm::PHINode &phi : block.phis())
    for (Type *type : builder.getPartTypes(phi.getType()))
      values[&phi].push_back(builder.CreatePHI(type, phi.getNumOperands()));

  if (llvm::any_of(llvm::predecessors(&block), [&](BasicBlock *from) {
        return blocks.contains(from) && !emulatedBlocks.contains(from);
      }))
    callMachine(*lookupInstruction("loop.header"), "a loop", {},
                builder.getVoidTy());
  emulatedBlocks.insert(&block);

  for (llvm::Instruction &instruction :
       llvm::make_range(block.getFirstNonPHIIt(), std::prev(block.end()))) {
    Parts parts = emulate(instruction);
    values[&instruction] = std::move(parts);
  }
  emulateTerminator(*block.getTerminator());
}

void HostCodeBuilder::completePhis(BasicBlock &block) {
  for (llvm::PHINode &phi : block.phis())
    for (auto [value, from] : llvm::zip(phi.incoming_values(), phi.blocks()))
      if (BasicBlock *hostFrom = blocks.lookup(from))
        for (auto [host, part] : llvm::zip(values.at(&phi), getParts(value)))
          llvm::cast<llvm::PHINode>(host)->addIncoming(part, hostFrom);
}

/// One that is not a grid constant would be copied to local memory, where TMA
/// cannot read it.
bool isTensorMap(llvm::Argument &parameter) {
  llvm::Function &kernel = *parameter.getParent();
  return parameter.hasByValAttr() &&
         parameter.getPassPointeeByValueCopySize(kernel.getDataLayout()) ==
             128 &&
         parameter.getParamAlign().valueOrOne() >= 64 &&
         kernel.getAttributes().hasParamAttr(parameter.getArgNo(),
                                             "nvvm.grid_constant");
}

llvm::Error HostCodeBuilder::build(llvm::Module &host, llvm::StringRef name) {
  Type *pointer = builder.getPtrTy();
  function = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(), {pointer, pointer, pointer},
                              false),
      llvm::Function::ExternalLinkage, name, host);
  function->setDoesNotThrow();
  program.occupancy = kernel.getFnAttributeAsParsedInteger("nvvm.minctasm", 1);

  llvm::ReversePostOrderTraversal<llvm::Function *> order(&kernel);
  for (BasicBlock *block : order)
    blocks[block] = BasicBlock::Create(host.getContext(), "", function);

  builder.SetInsertPoint(&function->getEntryBlock());
  for (llvm::Argument &parameter : kernel.args()) {
    llvm::SmallVector<Type *> types = builder.getPartTypes(parameter.getType());
    if (isTensorMap(parameter))
      program.tensorMaps.push_back(parameter.getArgNo());
    else if (types.size() != 1 || parameter.hasByValAttr())
      return llvm::createStringError(
          "kernel '" + kernel.getName() +
          "': a parameter is neither a scalar nor a tensor map");
    values[&parameter] = {builder.CreateLoad(
        types.front(),
        builder.CreateConstGEP1_32(builder.getInt64Ty(), function->getArg(2),
                                   parameter.getArgNo()))};
  }
  for (BasicBlock *block : order)
    emulateBlock(*block);
  for (BasicBlock *block : order)
    completePhis(*block);
  if (!failure.empty())
    return llvm::createStringError(failure);

  // Without optimisation each value may get a stack slot, as may its copies.
  program.frameBytes = size_t{32} * function->getInstructionCount();
  return llvm::Error::success();
}

} // namespace

llvm::Error buildHostCode(llvm::Function &kernel,
                          llvm::ArrayRef<std::string> descriptions,
                          llvm::Module &host, llvm::StringRef name,
                          Program &program) {
  return HostCodeBuilder(kernel, descriptions, program).build(host, name);
}

} // namespace mlir::ssm::emulator
