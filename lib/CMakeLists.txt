# The compiler: the dialects and every stage but the runtime.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp
     ${PROJECT_SOURCE_DIR}/dialects/*.cpp)
list(FILTER sources EXCLUDE REGEX "/lib/Runtime/")
add_library(ssm_compiler STATIC ${sources})
add_dependencies(ssm_compiler ssm_dialect_headers ssm_pass_headers)
target_include_directories(ssm_compiler
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/dialects)
target_include_directories(ssm_compiler SYSTEM
  PUBLIC ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/dialects)
target_link_libraries(ssm_compiler PUBLIC ssm_mlir)

# Parsing upstream's headers is nine tenths of a file's compile time.
target_precompile_headers(ssm_compiler PRIVATE Precompiled.h)
