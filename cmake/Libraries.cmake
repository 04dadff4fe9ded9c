# Each dialect and each stage of the compiler is a library that names those it
# may use. They share one include path, so the build reads their `#include`s.
#
#   ssm_add_dialect(Tile USES ssm_dialect)     dialects/Tile, as ssm_tile_dialect
#   ssm_add_stage(Tile USES tile_dialect ...)  lib/Tile and include/ssm/Tile, as ssm_tile
#
# ALSO names further folders of lib/ that belong to a stage.

# Parsing upstream's headers is nine tenths of a file's compile time.
file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(ssm_precompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(ssm_precompiled PRIVATE ssm_mlir)
target_precompile_headers(ssm_precompiled PRIVATE lib/Precompiled.h)
set_target_properties(ssm_precompiled PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

function(ssm_add_library name folders uses)
  list(TRANSFORM folders PREPEND ${PROJECT_SOURCE_DIR}/)
  list(TRANSFORM folders APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(target ssm_${name})
  add_library(${target} STATIC ${sources})
  add_dependencies(${target} ssm_dialect_headers ssm_pass_headers)
  target_include_directories(${target}
    PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/dialects)
  target_include_directories(${target} SYSTEM
    PUBLIC ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/dialects)
  list(TRANSFORM uses PREPEND ssm_ OUTPUT_VARIABLE libraries)
  target_link_libraries(${target} PUBLIC ${libraries} ssm_mlir)
  target_precompile_headers(${target} REUSE_FROM ssm_precompiled)
  add_custom_command(TARGET ${target} PRE_LINK VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DUSES=${uses}" "-DFOLDERS=${folders}"
            -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
endfunction()

function(ssm_add_dialect folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" USES)
  string(TOLOWER ${folder} name)
  ssm_add_library(${name}_dialect dialects/${folder} "${arg_USES}")
endfunction()

function(ssm_add_stage folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ALSO;USES")
  string(TOLOWER ${folder} name)
  list(TRANSFORM arg_ALSO PREPEND lib/)
  set(folders lib/${folder} include/ssm/${folder} ${arg_ALSO})
  ssm_add_library(${name} "${folders}" "${arg_USES}")
endfunction()
