add_subdirectory(Runtime)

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
target_link_libraries(ssm_compiler PUBLIC ssm_mlir ssm_runtime)

set_source_files_properties(Driver/Files.cpp PROPERTIES
  COMPILE_DEFINITIONS SSM_VERSION="${PROJECT_VERSION}")

# Parsing upstream's headers is nine tenths of a file's compile time.
target_precompile_headers(ssm_compiler PRIVATE Precompiled.h)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
target_link_libraries(ssm_compiler PRIVATE Boost::context)

# The tests spend their time in these loops, whatever the build type. They do
# not use MLIR, so they compile quickly without the precompiled header.
file(GLOB inner_loops CONFIGURE_DEPENDS Emulator/Machine/*.cpp
     Interpreter/Arrays/*.cpp Driver/Tensor.cpp)
set_source_files_properties(${inner_loops} PROPERTIES COMPILE_OPTIONS -O2
                            SKIP_PRECOMPILE_HEADERS ON)

# libssm_compiler.so: the C APIs of the runtime and the compiler. Naming one
# function of the latter brings in the rest.
add_library(ssm_compiler_shared SHARED $<TARGET_OBJECTS:ssm_runtime_objects>)
target_link_libraries(ssm_compiler_shared PRIVATE ssm_compiler)
target_link_options(ssm_compiler_shared PRIVATE
  LINKER:--undefined=ssm_source_parse
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
ssm_link_portably(ssm_compiler_shared)
set_target_properties(ssm_compiler_shared PROPERTIES OUTPUT_NAME ssm_compiler
  EXPORT_NAME compiler)
