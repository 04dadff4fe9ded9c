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

# Makes files one string literal for the compiler to include.
function(ssm_embed output)
  foreach(source ${ARGN})
    set(source ${PROJECT_SOURCE_DIR}/${source})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(READ ${source} part)
    string(APPEND text "${part}")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "R\"mlir(@text@)mlir\"\n" @ONLY)
endfunction()
ssm_embed(ssm/Frontend/Prelude.inc kernels/prelude.mlir kernels/prelude/pools.mlir)
