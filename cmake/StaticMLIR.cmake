# Finds MLIR 22 and defines `ssm_mlir`, which links it statically.
#
# The imported MLIR targets depend on libLLVM.so. The tools must run on hosts
# that have no LLVM, so the archives are named directly.

find_program(SSM_LLVM_CONFIG llvm-config-22 REQUIRED)
function(ssm_llvm_config result)
  execute_process(COMMAND ${SSM_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${result} ${output} PARENT_SCOPE)
endfunction()

ssm_llvm_config(llvm_prefix --prefix)
find_package(MLIR REQUIRED CONFIG HINTS ${llvm_prefix})
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

file(GLOB mlir_archives ${llvm_prefix}/lib/libMLIR*.a)
list(FILTER mlir_archives EXCLUDE REGEX "CAPI|Test|MlirOptMain|TableGen")
ssm_llvm_config(llvm_archives --link-static --libfiles nvptx native orcjit
                passes irreader linker bitwriter frontendopenmp supportlsp)
find_library(SSM_ZLIB libz.a REQUIRED)
find_library(SSM_ZSTD libzstd.a REQUIRED)

add_library(ssm_mlir INTERFACE)
target_include_directories(ssm_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS}
                           ${MLIR_INCLUDE_DIRS})
target_link_libraries(ssm_mlir INTERFACE ${mlir_archives} ${llvm_archives}
                      ${SSM_ZLIB} ${SSM_ZSTD})
target_link_options(ssm_mlir INTERFACE -fuse-ld=lld LINKER:--gc-sections
                    LINKER:--icf=all)
