// Pieces of syntax that several ops share.

#ifndef SSM_SYNTAX_H
#define SSM_SYNTAX_H

#include "SSM/SSMOps.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::ssm {

/// axis ::= bare-id | string
ParseResult parseAxis(AsmParser &parser, StringAttr &axis);
void printAxis(AsmPrinter &printer, Operation *, StringAttr axis);

/// axes ::= `[` (axis (`,` axis)*)? `]`
ParseResult parseAxes(AsmParser &parser, ArrayAttr &axes);
void printAxes(AsmPrinter &printer, Operation *, ArrayAttr axes);

/// The types of the buffers that the kernel being parsed has declared.
///
/// MLIR's parser resolves an operand only when told its type. Looking it up
/// here spares each load and store from repeating its buffer's axes.
class DeclaredBuffers {
public:
  DeclaredBuffers() : enclosing(std::exchange(current, this)) {}
  ~DeclaredBuffers() { current = enclosing; }
  DeclaredBuffers(const DeclaredBuffers &) = delete;
  DeclaredBuffers &operator=(const DeclaredBuffers &) = delete;

  /// `name` is an SSA name without its `%`.
  static void declare(StringRef name, BufferType type);
  static BufferType lookup(StringRef name);

private:
  static thread_local DeclaredBuffers *current;
  DeclaredBuffers *enclosing;
  llvm::StringMap<BufferType> types;
};

/// buffer ::= ssa-use (`:` buffer-type)?
///
/// The type is written only where no kernel declares the buffer: in a function.
ParseResult parseBuffer(OpAsmParser &parser, Value &buffer);
void printBuffer(OpAsmPrinter &printer, Value buffer);

ParseResult parseScratchType(OpAsmParser &parser, Type &type);
void printScratchType(OpAsmPrinter &printer, Operation *, Type type);

/// keyword?
UnitAttr parseFlag(OpAsmParser &parser, StringRef keyword);

/// Parses an operand of a known type and appends it to `values`.
ParseResult parseValue(OpAsmParser &parser, Type type,
                       SmallVectorImpl<Value> &values);

/// Prints the attributes that have no syntax: the internal and the discardable.
void printOtherAttributes(OpAsmPrinter &printer, Operation *op);

/// Checks that no axis is named twice.
LogicalResult verifyDistinctAxes(Operation *op, ArrayRef<StringAttr> axes);

} // namespace mlir::ssm

#endif // SSM_SYNTAX_H
