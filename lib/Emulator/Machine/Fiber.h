#ifndef SSM_LIB_EMULATOR_MACHINE_FIBER_H
#define SSM_LIB_EMULATOR_MACHINE_FIBER_H

#include "llvm/ADT/ArrayRef.h"

#include <boost/context/detail/fcontext.hpp>

#include <cstddef>
#include <memory>

namespace mlir::ssm::emulator {

/// A stack to run on. A suspended fiber may be dropped or restarted, which is
/// how a fault ends a launch. Boost's own `fiber` would throw an exception
/// through the generated code to do that, so this sits on the layer below it.
class Fiber {
public:
  /// The next `resume` calls `body(argument)`.
  void start(llvm::MutableArrayRef<std::byte> stack, void (*body)(void *),
             void *argument) {
    this->body = body;
    this->argument = argument;
    other = boost::context::detail::make_fcontext(stack.end(), stack.size(),
                                                  &enter);
  }

  /// Runs the fiber until it suspends or its body returns.
  void resume() { jump(); }
  /// Called on the fiber: returns from `resume`.
  void suspend() { jump(); }

private:
  void jump() {
    other = boost::context::detail::jump_fcontext(other, this).fctx;
  }

  static void enter(boost::context::detail::transfer_t from) {
    auto *fiber = static_cast<Fiber *>(from.data);
    fiber->other = from.fctx;
    fiber->body(fiber->argument);
    fiber->suspend();
  }

  /// The side that is not running.
  boost::context::detail::fcontext_t other = nullptr;
  void (*body)(void *) = nullptr;
  void *argument = nullptr;
};

/// Stacks of one size. Pages that are never touched cost nothing.
class FiberStacks {
public:
  // The odd cache line keeps the stacks' tops out of each other's cache sets.
  FiberStacks(size_t count, size_t bytes)
      : stride((bytes / 4096 + 1) * 4096 + 192),
        memory(std::make_unique_for_overwrite<std::byte[]>(count * stride)) {}

  llvm::MutableArrayRef<std::byte> operator[](size_t index) const {
    return {memory.get() + index * stride, stride};
  }

private:
  size_t stride;
  std::unique_ptr<std::byte[]> memory;
};

} // namespace mlir::ssm::emulator

#endif // SSM_LIB_EMULATOR_MACHINE_FIBER_H
