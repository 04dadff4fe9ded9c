add_subdirectory(Runtime)

ssm_add_dialect(SSM)
ssm_add_dialect(Tile USES ssm_dialect)
ssm_add_dialect(Plan USES ssm_dialect)
ssm_add_dialect(PTX)

ssm_add_stage(Support)
ssm_add_stage(Layout)
ssm_add_stage(Analysis USES ssm_dialect)
ssm_add_stage(Interpreter USES ssm_dialect support analysis)
ssm_add_stage(Frontend ALSO Differentiate Raise
  USES ssm_dialect support analysis interpreter)
ssm_add_stage(Schedule USES ssm_dialect support analysis frontend)
ssm_add_stage(Tile USES ssm_dialect tile_dialect plan_dialect support layout)
ssm_add_stage(Conversion
  USES ssm_dialect tile_dialect plan_dialect ptx_dialect support layout analysis
       schedule tile)
ssm_add_stage(CodeGen USES ssm_dialect tile_dialect ptx_dialect support conversion)
ssm_add_stage(Pipeline
  USES ssm_dialect tile_dialect plan_dialect ptx_dialect support frontend
       schedule tile conversion codegen)
ssm_add_stage(Emulator USES ssm_dialect ptx_dialect support runtime)
ssm_add_stage(Driver
  USES ssm_dialect plan_dialect support analysis interpreter frontend codegen
       schedule pipeline emulator runtime)

# All of the above, for tools and tests.
add_library(ssm_compiler INTERFACE)
target_link_libraries(ssm_compiler INTERFACE ssm_driver)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
target_link_libraries(ssm_emulator PRIVATE Boost::context)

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
