#include "ssm/Support/LLVMScope.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/raw_ostream.h"

#include <pthread.h>

#include <future>
#include <mutex>
#include <system_error>

using namespace mlir::ssm;

/// Scopes share it and a fork takes it whole, ahead of any later scope.
static pthread_rwlock_t forkLock =
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static thread_local unsigned depth = 0;

// Registered on loading, since a fork could interrupt a later registration.
[[gnu::constructor]] static void waitBeforeForks() {
  // A crash handler may fork from inside a scope, and must not wait for itself.
  pthread_atfork(
      [] {
        if (!depth)
          pthread_rwlock_wrlock(&forkLock);
      },
      [] {
        if (!depth)
          pthread_rwlock_unlock(&forkLock);
      },
      [] {
        if (!depth)
          forkLock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
      });
}

/// LLVM is linked statically and not exported, so none of this is the host's.
static void initializeLLVM() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    if (depth)
      throw std::runtime_error(std::string("LLVM failed: ") + reason);
    llvm::errs() << "LLVM ERROR: " << reason << "\n";
  });
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { throw std::bad_alloc(); });
  // The registry of targets has no lock.
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
}

LLVMScope::LLVMScope() {
  if (depth++ == 0)
    pthread_rwlock_rdlock(&forkLock);
  static std::once_flag once;
  std::call_once(once, initializeLLVM);
}

LLVMScope::~LLVMScope() {
  if (--depth == 0)
    pthread_rwlock_unlock(&forkLock);
}

// LLVM's threads end the process if they cannot start, and the standard
// library's take no stack size.
void mlir::ssm::runOnStack(size_t bytes, llvm::function_ref<void()> work) {
  std::packaged_task<void()> task([&] {
    LLVMScope scope;
    work();
  });
  auto run = [](void *given) -> void * {
    (*static_cast<decltype(task) *>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_t thread;
  int code = pthread_create(&thread, &attributes, run, &task);
  pthread_attr_destroy(&attributes);
  if (code)
    throw std::system_error(code, std::generic_category(),
                            "cannot start a thread with a stack of " +
                                std::to_string(bytes >> 20) + " MB");
  pthread_join(thread, nullptr);
  task.get_future().get();
}
