configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# Drivers that only the lit tests use.
foreach(tool test-emulator test-interpreter test-rewrites)
  add_executable(${tool} tools/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE ssm_compiler)
  target_precompile_headers(${tool} REUSE_FROM ssm_precompiled)
  target_compile_options(${tool} PRIVATE -fPIC)
  set_target_properties(${tool} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endforeach()
add_subdirectory(unit)
add_subdirectory(fuzz)

add_library(mock_cuda SHARED tools/mock-cuda.cpp)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock-cuda)

# The examples again, today's and the first release's, with the emulator behind
# their calls.
add_library(emulated_calls OBJECT tools/emulated-calls.cpp)
target_link_libraries(emulated_calls PUBLIC ssm_compiler mock_cuda)
target_link_options(emulated_calls INTERFACE LINKER:--wrap=ssm_kernel_call)
target_precompile_headers(emulated_calls REUSE_FROM ssm_precompiled)
function(add_emulated prefix folder)
  foreach(example ${ARGN})
    cmake_path(GET example STEM name)
    add_executable(${prefix}-${name} ${folder}/${example})
    target_link_libraries(${prefix}-${name} PRIVATE emulated_calls ssm::kernels)
    set_target_properties(${prefix}-${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
endfunction()
add_emulated(test-example ${PROJECT_SOURCE_DIR}/examples host.cpp decode.c serve.cpp)
add_emulated(test-stored Stored/Inputs/release-0.1 host.cpp decode.c)
