# libFuzzer targets, which run.sh builds. Only the parsers are compiled again
# with sanitizers; the rest comes from the ordinary library.
file(GLOB parsers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/Runtime/*.cpp)
foreach(source
    dialects/SSM/KernelOps dialects/SSM/Syntax lib/Driver/Arguments
    lib/Driver/Json lib/Driver/Safetensors lib/Driver/Source lib/Driver/Tensor
    lib/Driver/Tuning lib/Frontend/Variant dialects/SSM/Schedule)
  list(APPEND parsers ${PROJECT_SOURCE_DIR}/${source}.cpp)
endforeach()
add_library(sanitized_parsers OBJECT EXCLUDE_FROM_ALL ${parsers})
target_link_libraries(sanitized_parsers PUBLIC ssm_compiler)
set_target_properties(sanitized_parsers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
set(sanitizers -fsanitize=fuzzer,address,undefined)
target_compile_options(sanitized_parsers PUBLIC ${sanitizers} -O1
  -gline-tables-only -fno-sanitize=vptr -fno-sanitize-recover=all)
target_link_options(sanitized_parsers PUBLIC ${sanitizers})

foreach(name bundle kernel safetensors tuning words)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(fuzz-${name} PRIVATE sanitized_parsers)
endforeach()
