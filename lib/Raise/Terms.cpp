#include "Terms.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::raising;

/// Each correction in a row doubles the number of terms.
constexpr size_t mostTerms = 256;
constexpr size_t mostFactors = 64;
constexpr int64_t mostRanks = 8;

Factors raising::takeShared(Factors &first, Factors &second) {
  Factors shared;
  for (Value factor : Factors(first))
    if (auto *found = llvm::find(second, factor); found != second.end()) {
      second.erase(found);
      first.erase(llvm::find(first, factor));
      shared.push_back(factor);
    }
  return shared;
}

bool raising::divide(Factors &whole, const Factors &part) {
  Factors rest = whole, missing = part;
  takeShared(rest, missing);
  if (missing.empty())
    whole = rest;
  return missing.empty();
}

Factors raising::join(Factors first, const Factors &second) {
  first.append(second);
  return first;
}

Value raising::buildProduct(FoldingBuilder &b, const Factors &factors,
                            bool isNegative) {
  Value product = factors.empty() ? b.f32(1) : factors.front();
  for (Value factor : ArrayRef(factors).drop_front(!factors.empty()))
    product = b.mulF(product, factor);
  return isNegative ? b.createOrFold<arith::NegFOp>(product) : product;
}

static FailureOr<Terms> negate(FailureOr<Terms> terms) {
  if (succeeded(terms))
    for (Term &term : *terms)
      term.isNegative = !term.isNegative;
  return terms;
}

static FailureOr<Terms> add(FailureOr<Terms> lhs, const FailureOr<Terms> &rhs) {
  if (failed(lhs) || failed(rhs))
    return failure();
  lhs->append(*rhs);
  return lhs;
}

/// `other` has no state.
static Term multiply(Term term, const Term &other) {
  term.keys.append(other.keys);
  term.values.append(other.values);
  term.scalars.append(other.scalars);
  term.ranks.append(other.ranks);
  term.isNegative ^= other.isNegative;
  term.isWhole |= other.isWhole;
  return term;
}

Expander::Expander(FoldingBuilder &builder, const Step &step, ValueRange opaque,
                   std::string &obstacle)
    : b(builder), step(step), obstacle(obstacle), analysis(step.kernel) {
  KernelOp kernel = step.kernel;
  for (Operation &op : *kernel.getBody())
    analysed.insert_range(op.getResults());
  keyLeaves = getLeafAxes(kernel, step.keyAxes);
  if (step.valueAxis)
    valueLeaves = getLeafAxes(kernel, step.valueAxis);
  SmallVector<Value> worklist = {step.before, step.after};
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (llvm::is_contained(opaque, value) || !dependent.insert(value).second)
      continue;
    for (Operation *user : value.getUsers())
      llvm::append_range(
          worklist,
          kernel.getBody()->findAncestorOpInBlock(*user)->getResults());
  }
}

bool Expander::variesOverKeys(Value value) const {
  return llvm::any_of(keyLeaves, [&](StringAttr axis) {
    return analysis.variesOver(value, axis);
  });
}

bool Expander::variesOverValues(Value value) const {
  return llvm::any_of(valueLeaves, [&](StringAttr axis) {
    return analysis.variesOver(value, axis);
  });
}

Factors &Expander::getSide(Term &term, Value value) const {
  if (variesOverKeys(value))
    return term.keys;
  return variesOverValues(value) ? term.values : term.scalars;
}

void Expander::addFactors(Term &term, Value value) const {
  Factors worklist = {value};
  for (size_t visited = 0; !worklist.empty(); ++visited) {
    Value factor = worklist.pop_back_val();
    Operation *op = factor.getDefiningOp();
    if (visited < mostFactors &&
        isa_and_present<arith::MulFOp, arith::NegFOp>(op)) {
      term.isNegative ^= isa<arith::NegFOp>(op);
      llvm::append_range(worklist, llvm::reverse(op->getOperands()));
    } else if (!matchPattern(factor, m_OneFloat())) {
      getSide(term, factor).push_back(factor);
    }
  }
}

LogicalResult Expander::refuse(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (dependsOnState(op->getResult(0)))
    obstacle = ("the state goes through '" + name +
                "', which is not a decay, a rank-one correction or a read")
                   .str();
  else
    obstacle = ("the result of '" + name +
                "' varies over both axes of the state, and is no outer product")
                   .str();
  return failure();
}

FailureOr<Terms> Expander::expand(Value value) {
  if (value == step.before || value == step.after)
    return Terms{Term{.state = value}};
  if (matchPattern(value, m_AnyZeroFloat()))
    return Terms();
  if (!dependsOnState(value) &&
      !(variesOverKeys(value) && variesOverValues(value))) {
    Term term;
    addFactors(term, value);
    return Terms{term};
  }
  if (auto found = expanded.find(value); found != expanded.end())
    return found->second;
  FailureOr<Terms> terms = expandOp(value.getDefiningOp());
  if (failed(terms) && dependsOnState(value))
    return failure();
  if (failed(terms))
    terms = Terms{Term{.keys = {value}, .isWhole = true}};
  if (terms->size() > mostTerms || llvm::any_of(*terms, [](const Term &term) {
        return term.keys.size() + term.values.size() + term.scalars.size() >
               mostFactors;
      })) {
    obstacle = "its step has too many terms";
    return failure();
  }
  return expanded[value] = *terms;
}

FailureOr<Terms> Expander::expandOp(Operation *op) {
  auto operand = [&](unsigned number) {
    return expand(op->getOperand(number));
  };
  auto product = [&] {
    return expandProduct(op, op->getOperand(0), op->getOperand(1));
  };
  return llvm::TypeSwitch<Operation *, FailureOr<Terms>>(op)
      .Case([&](arith::AddFOp) { return add(operand(0), operand(1)); })
      .Case([&](arith::SubFOp) { return add(operand(0), negate(operand(1))); })
      .Case([&](arith::NegFOp) { return negate(operand(0)); })
      .Case([&](arith::MulFOp) { return product(); })
      .Case([&](math::FmaOp) { return add(product(), operand(2)); })
      .Case([&](arith::DivFOp quotient) { return expandQuotient(quotient); })
      .Case([&](arith::SelectOp select) { return expandSelect(select); })
      .Case([&](SumOpInterface sum) { return expandSum(sum); })
      .Case([&](TakeOp take) { return expandShift(take); })
      .Case([&](math::ExpOp exp) { return expandExp(exp); })
      .Default([&](Operation *) { return refuse(op); });
}

FailureOr<Terms> Expander::expandProduct(Operation *op, Value lhs, Value rhs) {
  if (dependsOnState(lhs) && dependsOnState(rhs)) {
    obstacle = "it multiplies two values that depend on the state";
    return failure();
  }
  if (dependsOnState(rhs))
    std::swap(lhs, rhs);
  FailureOr<Terms> left = expand(lhs), right = expand(rhs);
  if (failed(left) || failed(right))
    return failure();
  Terms products;
  for (const Term &first : *left)
    for (const Term &second : *right) {
      if (second.isWhole && first.state)
        return failure();
      // Such a sum cannot move out of the product.
      if (!second.ranks.empty() && first.state)
        return refuse(op);
      if (llvm::any_of(first.ranks,
                       [&](StringAttr rank) {
                         return analysis.variesOver(rhs, rank) ||
                                !second.ranks.empty();
                       }) ||
          llvm::any_of(second.ranks, [&](StringAttr rank) {
            return analysis.variesOver(lhs, rank);
          }))
        return refuse(op);
      products.push_back(multiply(first, second));
    }
  return products;
}

FailureOr<Terms> Expander::expandSummand(SumOpInterface sum) {
  if (auto contract = dyn_cast<ContractOp>(*sum))
    return expandProduct(sum, contract.getLhs(), contract.getRhs());
  auto reduce = cast<ReduceOp>(*sum);
  if (reduce.getKind() != ReduceKind::Add)
    return refuse(sum);
  return expand(reduce.getValue());
}

FailureOr<Terms> Expander::expandRead(SumOpInterface sum) {
  FailureOr<Terms> terms = expandSummand(sum);
  if (failed(terms))
    return failure();
  for (Term &term : *terms) {
    if (term.state && !term.isRead) {
      term.isRead = true;
      term.readKeys = std::exchange(term.keys, {});
      term.readScalars = std::exchange(term.scalars, {});
      continue;
    }
    term.scalars.push_back(ReduceOp::create(
        b, ReduceKind::Add, buildProduct(b, std::exchange(term.keys, {})),
        getAxesAttr(b.getContext(), step.keyAxes)));
  }
  return terms;
}

Terms Expander::unrollRanks(const Terms &terms, StringAttr axis) {
  Terms unrolled;
  for (int64_t rank = 0; rank < getStaticExtent(step.kernel, axis); ++rank)
    for (Term term : terms) {
      for (Value &factor :
           llvm::concat<Value>(term.keys, term.values, term.scalars,
                               term.readKeys, term.readScalars)) {
        if (!factor.getDefiningOp() ||
            (analysed.contains(factor) && !analysis.variesOver(factor, axis)))
          continue;
        Value &own = ofRank[{factor, axis, rank}];
        if (!own)
          own = TakeOp::create(b, factor, axis, b.i64(rank), Value());
        factor = own;
      }
      unrolled.push_back(term);
    }
  return unrolled;
}

FailureOr<Terms> Expander::expandSum(SumOpInterface sum) {
  SmallVector<StringAttr> axes = getAxisNames(sum.getAxes());
  auto kernel = sum->getParentOfType<KernelOp>();
  auto isRank = [&](StringAttr axis) {
    return getStaticExtent(kernel, axis).value_or(mostRanks + 1) <= mostRanks &&
           !findFactoring(kernel, axis) &&
           !analysis.variesOver(step.before, axis);
  };
  FailureOr<Terms> terms;
  if (std::ranges::is_permutation(axes, step.keyAxes)) {
    terms = expandRead(sum);
  } else if (llvm::all_of(axes, isRank)) {
    terms = expandSummand(sum);
    if (failed(terms))
      return failure();
    if (step.unrollsRanks) {
      for (StringAttr axis : axes)
        terms = unrollRanks(*terms, axis);
    } else {
      for (Term &term : *terms) {
        if (term.state)
          return refuse(sum);
        term.ranks.append(axes);
      }
    }
  } else {
    return refuse(sum);
  }
  auto contract = dyn_cast<ContractOp>(*sum);
  return contract && contract.getInto() ? add(terms, expand(contract.getInto()))
                                        : terms;
}

FailureOr<Terms> Expander::expandQuotient(arith::DivFOp quotient) {
  Value divisor = quotient.getRhs();
  if (dependsOnState(divisor) ||
      (variesOverKeys(divisor) && variesOverValues(divisor)))
    return refuse(quotient);
  FailureOr<Terms> terms = expand(quotient.getLhs());
  if (failed(terms))
    return failure();
  Value inverse = arith::DivFOp::create(b, b.f32(1), divisor);
  for (Term &term : *terms) {
    if (!term.ranks.empty())
      return refuse(quotient);
    getSide(term, divisor).push_back(inverse);
  }
  return terms;
}

/// Removes the term that only decays the state's keys, if there is just one.
static std::optional<Term> takeDecay(Terms &terms) {
  auto isDecay = [](const Term &term) { return term.state && !term.isRead; };
  if (llvm::count_if(terms, isDecay) != 1)
    return std::nullopt;
  Term *found = llvm::find_if(terms, isDecay);
  if (!found->values.empty() || found->isNegative)
    return std::nullopt;
  Term decay = *found;
  terms.erase(found);
  return decay;
}

FailureOr<Terms> Expander::expandSelect(arith::SelectOp select) {
  Value condition = select.getCondition();
  if (dependsOnState(condition) ||
      (variesOverKeys(condition) && variesOverValues(condition)))
    return refuse(select);
  FailureOr<Terms> first = expand(select.getTrueValue());
  FailureOr<Terms> second = expand(select.getFalseValue());
  if (failed(first) || failed(second))
    return failure();

  // A choice between two decays stays one decay, whose logarithm can be found.
  Terms terms, firstRest = *first, secondRest = *second;
  std::optional<Term> one = takeDecay(firstRest), other = takeDecay(secondRest);
  if (one && other && one->state == other->state &&
      !variesOverValues(condition)) {
    Term &decay = terms.emplace_back(Term{.state = one->state});
    bool isKeyed = !one->keys.empty() || !other->keys.empty();
    (isKeyed ? decay.keys : getSide(decay, condition))
        .push_back(
            b.select(condition, buildProduct(b, join(one->keys, one->scalars)),
                     buildProduct(b, join(other->keys, other->scalars))));
    first = firstRest;
    second = secondRest;
  }
  for (auto [side, isFirst] : {std::pair(&*first, true), {&*second, false}}) {
    Value mask =
        b.select(condition, b.f32(isFirst ? 1 : 0), b.f32(isFirst ? 0 : 1));
    for (Term &term : *side) {
      if (!term.ranks.empty())
        return refuse(select);
      getSide(terms.emplace_back(term), condition).push_back(mask);
    }
  }
  return terms;
}

/// An outer product at another step is the product of its factors there.
FailureOr<Terms> Expander::expandShift(TakeOp take) {
  if (dependsOnState(take) || take.getAxisAttr() != step.axis ||
      variesOverKeys(take.getIndex()) || variesOverValues(take.getIndex()) ||
      (take.getFallback() &&
       !matchPattern(take.getFallback(), m_AnyZeroFloat())))
    return refuse(take);
  FailureOr<Terms> terms = expand(take.getValue());
  if (succeeded(terms))
    for (Term &term : *terms)
      for (Value &factor :
           llvm::concat<Value>(term.keys, term.values, term.scalars))
        factor = TakeOp::create(b, factor, step.axis, take.getIndex(), Value());
  return terms;
}

/// exp(a + b) is a decay on each side, if a is over the keys and b the values.
FailureOr<Terms> Expander::expandExp(math::ExpOp exp) {
  auto sum = exp.getOperand().getDefiningOp<arith::AddFOp>();
  if (!sum || dependsOnState(exp))
    return refuse(exp);
  Term term;
  for (Value part : sum->getOperands()) {
    if (variesOverKeys(part) && variesOverValues(part))
      return refuse(exp);
    getSide(term, part).push_back(math::ExpOp::create(b, part));
  }
  return Terms{term};
}
