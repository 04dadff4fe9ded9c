// The dialect, its types and its layout attribute.

#include "SSM/SSMOps.h"
#include "Tile/TileOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ssm;
using namespace mlir::ssm::tile;

#include "Tile/TileDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Tile/TileAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "Tile/TileTypes.cpp.inc"

namespace {
struct AliasInterface : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attr, raw_ostream &os) const override {
    auto layout = dyn_cast<LayoutAttr>(attr);
    if (!layout)
      return AliasResult::NoAlias;
    os << (layout.getBases().empty() ? "axes" : "layout");
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileDialect::initialize() {
  addAttributes<LayoutAttr>();
  addTypes<SharedType, ViewType>();
  addOperations<
#define GET_OP_LIST
#include "Tile/TileOps.cpp.inc"
      >();
  addInterfaces<AliasInterface>();
}

bool tile::isTileOrScalar(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return type.isIntOrFloat();
  LayoutAttr layout = getLayout(type);
  return layout && layout.getSizes() == tensor.getShape();
}

LayoutAttr tile::getLayout(Type type) {
  return TypeSwitch<Type, LayoutAttr>(type)
      .Case([](RankedTensorType tensor) {
        return dyn_cast_or_null<LayoutAttr>(tensor.getEncoding());
      })
      .Case<ViewType, SharedType>([](auto tile) { return tile.getLayout(); })
      .Default(LayoutAttr());
}

Type tile::getElementType(Type type) {
  return TypeSwitch<Type, Type>(type)
      .Case<RankedTensorType, ViewType, SharedType>(
          [](auto tile) { return tile.getElementType(); })
      .Default(type);
}

unsigned tile::getElementBytes(Type type) {
  return llvm::divideCeil(getElementType(type).getIntOrFloatBitWidth(), 8);
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<StringAttr> axes,
                                 ArrayRef<int64_t> sizes,
                                 ArrayRef<uint64_t> bases) {
  unsigned bits = 0;
  for (auto [i, size] : llvm::enumerate(sizes)) {
    if (size < 2 || !llvm::isPowerOf2_64(size))
      return emitError() << "expected a power of two above 1 as the size of "
                         << axes[i];
    if (i && axes[i - 1].getValue() >= axes[i].getValue())
      return emitError() << "expected distinct axes, sorted by name";
    bits += llvm::Log2_64(size);
  }
  if (bits > 63)
    return emitError() << "expected axes of at most 63 bits in all";
  return success();
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc start = parser.getCurrentLocation();
  SmallVector<StringAttr> axes;
  SmallVector<int64_t> sizes;
  SmallVector<uint64_t> bases;
  std::string name;
  auto parseAxis = [&]() -> ParseResult {
    if (parser.parseKeywordOrString(&name) || parser.parseEqual())
      return failure();
    axes.push_back(parser.getBuilder().getStringAttr(name));
    return parser.parseInteger(sizes.emplace_back());
  };
  auto parseBasis = [&]() -> ParseResult {
    uint64_t &basis = bases.emplace_back();
    uint64_t step = 0;
    if (parser.parseOptionalInteger(step).has_value())
      return success(step == 0);
    do {
      SMLoc loc = parser.getCurrentLocation();
      if (parser.parseKeywordOrString(&name) || parser.parseInteger(step))
        return failure();
      size_t axis = llvm::find(axes, StringRef(name)) - axes.begin();
      if (axis == axes.size() || step >= static_cast<uint64_t>(sizes[axis]))
        return parser.emitError(loc, "expected a position along an axis");
      basis ^= step * llvm::product_of(ArrayRef(sizes).take_front(axis));
    } while (succeeded(parser.parseOptionalPlus()));
    return success();
  };
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseAxis) ||
      (succeeded(parser.parseOptionalComma()) &&
       parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                      parseBasis)) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(start, parser.getContext(), axes, sizes,
                                       bases);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(llvm::zip(getAxes(), getSizes()), printer,
                        [&](auto axis) {
                          printer.printKeywordOrString(std::get<0>(axis));
                          printer << " = " << std::get<1>(axis);
                        });
  printer << "]";
  if (!getBases().empty()) {
    printer << ", [";
    llvm::interleaveComma(getBases(), printer, [&](uint64_t basis) {
      if (!basis)
        printer << "0";
      for (auto [axis, size] : llvm::zip(getAxes(), getSizes())) {
        uint64_t step = basis % size;
        basis /= size;
        if (!step)
          continue;
        printer.printKeywordOrString(axis);
        printer << " " << step << (basis ? " + " : "");
      }
    });
    printer << "]";
  }
  printer << ">";
}
