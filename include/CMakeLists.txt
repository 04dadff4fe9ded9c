# A folder ssm/NAME with a Passes.td gets `registerNAMEPasses`.
include_directories(${MLIR_INCLUDE_DIRS})
file(GLOB definitions CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     ssm/*/Passes.td)
foreach(LLVM_TARGET_DEFINITIONS ${definitions})
  cmake_path(GET LLVM_TARGET_DEFINITIONS PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  mlir_tablegen(${folder}/Passes.h.inc -gen-pass-decls -name ${name})
endforeach()
add_public_tablegen_target(ssm_pass_headers)

# The prelude, as a string literal for the compiler to include.
set(prelude_file ${PROJECT_SOURCE_DIR}/kernels/prelude.mlir)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${prelude_file})
file(READ ${prelude_file} prelude)
file(CONFIGURE OUTPUT ssm/Frontend/Prelude.inc
     CONTENT "R\"mlir(@prelude@)mlir\"\n" @ONLY)
