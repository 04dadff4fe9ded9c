#include "Variant.h"

#include "ssm/Analysis/Axes.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::ssm;

SmallVector<StringAttr> ssm::getBindableAxes(KernelOp kernel) {
  SmallVector<StringAttr> axes;
  for (AxisOp declaration : kernel.getOps<AxisOp>())
    if (!declaration.getExtent() && !declaration.getModel())
      axes.push_back(declaration.getNameAttr());
  return axes;
}

static ArrayRef<StringAttr> getBufferAxes(Value buffer) {
  return cast<BufferType>(buffer.getType()).getAxes();
}

static std::string getStorageWord(Type storage) {
  if (storage.isInteger(1))
    return "bool";
  return isa<Float8E4M3FNType>(storage) ? "e4m3"
                                        : llvm::formatv("{0}", storage).str();
}

namespace {
/// What the words say of one argument. A null fact is bound to `none`.
struct Facts {
  std::optional<Type> storage;
  std::optional<StringAttr> contiguous;
  std::optional<ArrayAttr> broadcast;
  TypedAttr value;
};

class VariantReader {
public:
  explicit VariantReader(KernelOp kernel)
      : kernel(kernel), builder(kernel), bindableAxes(getBindableAxes(kernel)),
        facts(kernel.getBody()->getNumArguments()) {}

  LogicalResult read(StringRef binding) {
    word = binding;
    if (!word.contains('='))
      return emitWordError() << "expected name=value";
    auto [key, value] = word.split('=');
    auto [name, property] = key.split('.');
    BlockArgument argument = kernel.lookupArgument(name);
    if (!argument)
      return readExtent(key, value);
    ArgumentAttr info = kernel.getInfo(argument);
    if (info.getKind() == ArgumentKind::Scalar)
      return emitWordError()
             << "'" << name << "' is a scalar, which each call gives";
    if (key == name)
      return info.isBuffer() ? readStorage(argument, value)
                             : readOption(argument, value);
    if (info.isBuffer() && property == "contiguous")
      return readContiguous(argument, value);
    if (info.isBuffer() && property == "broadcast")
      return readBroadcast(argument, value);
    return emitWordError()
           << "expected a buffer's name, then '.contiguous' or '.broadcast'";
  }

  FailureOr<Variant> finish() {
    SmallVector<Attribute> signature;
    for (BlockArgument argument : kernel.getBody()->getArguments()) {
      FailureOr<ArgumentAttr> info = resolve(argument);
      if (failed(info))
        return failure();
      signature.push_back(*info);
    }
    return Variant{builder.getArrayAttr(signature), extents};
  }

private:
  Facts &getFacts(BlockArgument argument) {
    return facts[argument.getArgNumber()];
  }

  InFlightDiagnostic emitWordError() {
    return emitError(kernel.getLoc(), "in '") << word << "': ";
  }

  LogicalResult readExtent(StringRef name, StringRef value) {
    StringAttr axis = builder.getStringAttr(name);
    if (!llvm::is_contained(bindableAxes, axis)) {
      if (getInputAxes(kernel).contains(axis) || findDeclaration(kernel, axis))
        return emitWordError() << "the extent of axis '" << name
                               << "' is not part of a variant";
      return emitWordError()
             << "kernel '" << kernel.getSymName()
             << "' has no argument or static axis '" << name << "'";
    }
    int64_t extent = 0;
    if (value.getAsInteger(10, extent) || extent < 0)
      return emitWordError() << "expected an extent, from 0 up";
    extents[axis] = extent;
    return success();
  }

  LogicalResult readOption(BlockArgument option, StringRef value) {
    Type type = option.getType();
    TypedAttr &bound = getFacts(option).value;
    if (type.isF32()) {
      double number = 0;
      if (value.getAsDouble(number))
        return emitWordError() << "expected a number";
      bound = builder.getFloatAttr(type, number);
    } else if (type.isInteger(1)) {
      if (!llvm::is_contained<StringRef>({"true", "false", "1", "0"}, value))
        return emitWordError() << "expected true or false";
      bound = builder.getIntegerAttr(type, value == "true" || value == "1");
    } else {
      int64_t number = 0;
      if (value.getAsInteger(10, number))
        return emitWordError() << "expected an integer";
      bound = builder.getI64IntegerAttr(number);
    }
    return success();
  }

  bool canStore(BlockArgument buffer, Type type) {
    ArgumentKind kind = kernel.getInfo(buffer).getKind();
    // A kernel that never asks for the range would round its states away.
    if (type.getIntOrFloatBitWidth() == 8)
      return kind == ArgumentKind::InOut &&
             llvm::any_of(buffer.getUsers(), llvm::IsaPred<LimitsOp>);
    return type.isInteger() == holdsIntegers(buffer) &&
           (!type.isInteger(1) || kind == ArgumentKind::In);
  }

  StringRef listTypes(BlockArgument buffer) {
    if (holdsIntegers(buffer))
      return canStore(buffer, builder.getI1Type()) ? "i32 or i64, or bool"
                                                   : "i32 or i64";
    return canStore(buffer, builder.getI8Type()) ? "f32, f16, bf16, i8 or e4m3"
                                                 : "f32, f16 or bf16";
  }

  LogicalResult readStorage(BlockArgument buffer, StringRef value) {
    ArgumentAttr info = kernel.getInfo(buffer);
    if (value == "none") {
      if (!info.getOptional() && info.getKind() != ArgumentKind::Out)
        return emitWordError()
               << "'" << info.getName().getValue() << "' is not optional";
      getFacts(buffer).storage = Type();
      return success();
    }
    Type type = llvm::StringSwitch<Type>(value)
                    .Case("f32", builder.getF32Type())
                    .Case("f16", builder.getF16Type())
                    .Case("bf16", builder.getBF16Type())
                    .Case("e4m3", builder.getType<Float8E4M3FNType>())
                    .Case("i8", builder.getI8Type())
                    .Case("bool", builder.getI1Type())
                    .Case("i32", builder.getI32Type())
                    .Case("i64", builder.getI64Type())
                    .Default(Type());
    if (!type || !canStore(buffer, type))
      return emitWordError()
             << "expected the type of '" << info.getName().getValue()
             << "' to be " << listTypes(buffer);
    getFacts(buffer).storage = type;
    return success();
  }

  FailureOr<StringAttr> readAxisOf(BlockArgument buffer, StringRef name) {
    StringAttr axis = builder.getStringAttr(name);
    if (llvm::is_contained(getBufferAxes(buffer), axis))
      return axis;
    return emitWordError() << "'" << kernel.getInfo(buffer).getName().getValue()
                           << "' has no axis '" << name << "'";
  }

  LogicalResult readContiguous(BlockArgument buffer, StringRef value) {
    FailureOr<StringAttr> axis =
        value == "none" ? StringAttr() : readAxisOf(buffer, value);
    if (failed(axis))
      return failure();
    getFacts(buffer).contiguous = *axis;
    return success();
  }

  LogicalResult readBroadcast(BlockArgument buffer, StringRef value) {
    if (value == "none") {
      getFacts(buffer).broadcast = ArrayAttr();
      return success();
    }
    if (kernel.getInfo(buffer).getKind() != ArgumentKind::In)
      return emitWordError() << "a buffer that is written must not overlap "
                                "itself";
    AxisSet named;
    for (StringRef name : llvm::split(value, '+')) {
      FailureOr<StringAttr> axis = readAxisOf(buffer, name);
      if (failed(axis))
        return failure();
      named.insert(*axis);
    }
    getFacts(buffer).broadcast = getAxesAttr(
        kernel.getContext(),
        llvm::filter_to_vector(getBufferAxes(buffer), [&](StringAttr axis) {
          return named.contains(axis);
        }));
    return success();
  }

  static bool holdsIntegers(Value buffer) {
    return cast<BufferType>(buffer.getType()).getElementType().isInteger();
  }

  /// `buffer`, the buffer that it is like, the one that that is like...
  SmallVector<BlockArgument> getModels(BlockArgument buffer) {
    SmallVector<BlockArgument> models;
    while (buffer && !llvm::is_contained(models, buffer)) {
      models.push_back(buffer);
      StringAttr like = kernel.getInfo(buffer).getLike();
      buffer = like ? kernel.lookupArgument(like) : BlockArgument();
    }
    return models;
  }

  Type resolveStorage(BlockArgument buffer) {
    if (std::optional<Type> bound = getFacts(buffer).storage)
      return *bound;
    ArgumentAttr info = kernel.getInfo(buffer);
    if (info.getOptional() && info.getKind() != ArgumentKind::Out)
      return {};
    for (BlockArgument model : getModels(buffer)) {
      if (Type bound = getFacts(model).storage.value_or(Type()))
        return bound;
      if (Type declared = kernel.getInfo(model).getStorage())
        return declared;
    }
    return holdsIntegers(buffer) ? Type(builder.getI32Type())
                                 : Type(builder.getF32Type());
  }

  StringAttr resolveContiguous(BlockArgument buffer) {
    if (std::optional<StringAttr> bound = getFacts(buffer).contiguous)
      return *bound;
    AxisSet strided(llvm::from_range, getBufferAxes(buffer));
    strided.set_subtract(
        getAxisNames(getFacts(buffer).broadcast.value_or(ArrayAttr())));
    for (BlockArgument model : getModels(buffer))
      if (StringAttr axis = getFacts(model).contiguous.value_or(StringAttr());
          axis && strided.contains(axis))
        return axis;
    return strided.empty() ? StringAttr() : strided.back();
  }

  FailureOr<ArgumentAttr> resolve(BlockArgument argument) {
    ArgumentAttr info = kernel.getInfo(argument);
    StringRef name = info.getName();
    TypedAttr value = getFacts(argument).value;
    if (!value)
      value = info.getValue();
    if (info.getKind() == ArgumentKind::Option && !value)
      return emitError(argument.getLoc())
             << "option '" << name << "' has no default; bind it with " << name
             << "=VALUE";

    Type storage = info.isBuffer() ? resolveStorage(argument) : Type();
    if (storage && !canStore(argument, storage))
      return emitError(argument.getLoc())
             << "'" << name << "' cannot be " << getStorageWord(storage)
             << " as the buffer that it is like is; bind it to "
             << listTypes(argument);
    StringAttr contiguous;
    ArrayAttr broadcast;
    if (storage) {
      contiguous = resolveContiguous(argument);
      broadcast = getFacts(argument).broadcast.value_or(ArrayAttr());
    }
    if (broadcast && llvm::is_contained(broadcast, contiguous))
      return emitError(argument.getLoc())
             << "axis '" << contiguous.getValue() << "' of '" << name
             << "' cannot be both contiguous and broadcast";
    return ArgumentAttr::get(kernel.getContext(), info.getName(),
                             info.getKind(), info.getOptional(), StringAttr(),
                             value, storage, contiguous, broadcast);
  }

  KernelOp kernel;
  Builder builder;
  SmallVector<StringAttr> bindableAxes;
  SmallVector<Facts> facts;
  DenseMap<StringAttr, int64_t> extents;
  /// The word being read.
  StringRef word;
};
} // namespace

FailureOr<Variant> ssm::resolveVariant(KernelOp kernel,
                                       ArrayRef<std::string> bindings) {
  VariantReader reader(kernel);
  for (StringRef binding : bindings)
    if (failed(reader.read(binding)))
      return failure();
  return reader.finish();
}

static std::string describeValue(TypedAttr value) {
  if (auto flag = dyn_cast<BoolAttr>(value))
    return flag.getValue() ? "true" : "false";
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return std::to_string(integer.getInt());
  SmallString<16> text;
  cast<FloatAttr>(value).getValue().toString(text);
  return text.str().str();
}

std::vector<std::string>
ssm::describeVariant(KernelOp kernel, ArrayRef<StringAttr> bindableAxes) {
  std::vector<std::string> words;
  auto add = [&](StringRef name, StringRef property, const auto &value) {
    words.push_back(llvm::formatv("{0}{1}={2}", name, property, value));
  };
  for (auto info : kernel.getSignature().getAsRange<ArgumentAttr>()) {
    StringRef name = info.getName();
    if (info.getKind() == ArgumentKind::Option)
      add(name, "", describeValue(info.getValue()));
    if (!info.isBuffer())
      continue;
    if (!info.getStorage()) {
      add(name, "", "none");
      continue;
    }
    add(name, "", getStorageWord(info.getStorage()));
    add(name, ".contiguous",
        info.getContiguous() ? info.getContiguous().getValue() : "none");
    if (ArrayAttr axes = info.getBroadcast())
      add(name, ".broadcast",
          llvm::join(SmallVector<StringRef>(axes.getAsValueRange<StringAttr>()),
                     "+"));
  }
  AxisSet inputAxes = getInputAxes(kernel);
  for (StringAttr axis : bindableAxes)
    if (inputAxes.contains(axis))
      add(axis, "", getStaticExtent(kernel, axis).value_or(0));
  return words;
}
