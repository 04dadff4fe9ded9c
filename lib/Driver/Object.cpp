#include "ssm/Driver/Files.h"
#include "ssm/Support/LLVMScope.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

namespace mlir::ssm {

/// Defines an `ssm_embedded`.
static void embed(const runtime::Bundle &bundle, llvm::Module &module) {
  llvm::LLVMContext &context = module.getContext();
  auto define = [&](const Twine &name, llvm::Constant *value, bool isData) {
    auto *global =
        new llvm::GlobalVariable(value->getType(), isData,
                                 isData ? llvm::GlobalValue::PrivateLinkage
                                        : llvm::GlobalValue::ExternalLinkage,
                                 value, name);
    module.insertGlobalVariable(global);
    return global;
  };
  std::string bytes = runtime::writeBundle(bundle);
  llvm::GlobalVariable *data =
      define("bundle",
             llvm::ConstantDataArray::getString(context, bytes, false), true);
  define("ssm_embedded_" + bundle.signature.name,
         llvm::ConstantStruct::getAnon(
             {data,
              llvm::ConstantInt::get(llvm::Type::getInt64Ty(context),
                                     bytes.size()),
              llvm::ConstantPointerNull::get(data->getType())}),
         false);
}

std::string createObject(ArrayRef<runtime::Bundle> bundles) {
  LLVMScope scope;
  llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  // With a section for each kernel, the linker can drop the unused ones.
  llvm::TargetOptions options;
  options.DataSections = true;
  std::unique_ptr<llvm::TargetMachine> machine(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, "", "", options, llvm::Reloc::PIC_));

  llvm::LLVMContext context;
  llvm::Module module("kernels", context);
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  for (const runtime::Bundle &bundle : bundles)
    embed(bundle, module);

  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                   llvm::CodeGenFileType::ObjectFile))
    runtime::fail(SSM_COMPILE_ERROR, "LLVM cannot write an object file");
  passes.run(module);
  return std::string(object);
}

} // namespace mlir::ssm
