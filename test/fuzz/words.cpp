// Reads the words of a variant, as the tools and then the compiler do.

#include "Fuzz.h"
#include "ssm/Driver/Arguments.h"

using namespace mlir::ssm;

static constexpr llvm::StringLiteral kernel = R"(
ssm.kernel @k(in %x[t, n], in optional %z[t, n],
              in optional %slots[t] : int,
              out %y[t, n] like %x, option %flag : i1 = false,
              option %count : i64 = 1, option %gain : f32 = 1.0,
              scalar %shift : f32 = 0.0) {
  ssm.axis n max 16
  %value = ssm.load %x
  %scaled = arith.mulf %value, %gain : f32
  ssm.store %scaled, %y
})";

/// A refusal of the kernel itself must end the run.
static const Source &getSource() noexcept {
  static const Source source(kernel, "input", /*backward=*/false);
  return source;
}

static void fuzz(std::string_view input) {
  const Source &source = getSource();
  Words words = splitWords(input);
  Arguments arguments(
      source.signature,
      createRandomInputs(source.signature, {"t=3", "n=4"}, {}, words, 0),
      words);
  arguments.checkAgreement();
  arguments.allocateOutputs(
      *createInterpretedKernel(source, arguments.getBindings()));
}
