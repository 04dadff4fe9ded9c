# ssm_add_kernels(<target> VARIANTS <variant>... [HEADER <name.h>]
#                 [ARCHITECTURES <arch>...])
#
# Defines a static library of compiled kernels. Linking it brings in the runtime
# and the generated header, which is <target>.h by default. A variant is a
# kernel file, relative to the current source folder, then more arguments for
# ssm-compile, quoted as in a shell:
#
#   ssm_add_kernels(my_kernels VARIANTS "rnn.mlir -D x=bf16"
#                                       "rnn.mlir -D x=bf16 --backward")

set(SSM_ARCHITECTURES "sm_80;sm_90a;sm_120" CACHE STRING
    "Any of sm_80, sm_86, sm_89, sm_90a, sm_100 and sm_120")

function(ssm_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" HEADER "VARIANTS;ARCHITECTURES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_VARIANTS)
    message(FATAL_ERROR "usage: ssm_add_kernels(<target> VARIANTS <variant>...)")
  endif()
  if(NOT arg_HEADER)
    set(arg_HEADER ${target}.h)
  endif()
  if(NOT arg_ARCHITECTURES)
    set(arg_ARCHITECTURES ${SSM_ARCHITECTURES})
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}.kernels)
  set(stem ${folder}/include/${arg_HEADER})
  cmake_path(REMOVE_EXTENSION stem LAST_ONLY)
  cmake_path(GET stem PARENT_PATH header_folder)
  file(MAKE_DIRECTORY ${header_folder})

  set(bundles)
  foreach(variant IN LISTS arg_VARIANTS)
    separate_arguments(arguments UNIX_COMMAND "${variant}")
    list(GET arguments 0 source)
    cmake_path(ABSOLUTE_PATH source)
    foreach(arch IN LISTS arg_ARCHITECTURES)
      list(LENGTH bundles index)
      set(bundle ${folder}/${index}.bundle)
      add_custom_command(OUTPUT ${bundle}
        COMMAND ssm::compile ${arguments} --arch ${arch} -o ${bundle}
        DEPENDS ssm::compile ${source}
        WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
        COMMENT "Compiling ${variant} for ${arch}" VERBATIM)
      list(APPEND bundles ${bundle})
    endforeach()
  endforeach()
  add_custom_command(OUTPUT ${stem}.o ${stem}.h
    COMMAND ssm::compile ${bundles} --emit object -o ${stem}.o
    DEPENDS ${bundles} COMMENT "Joining the kernels of ${target}" VERBATIM)

  add_library(${target} STATIC ${stem}.o ${stem}.h)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if("C" IN_LIST languages)
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  target_include_directories(${target} INTERFACE
                             $<BUILD_INTERFACE:${folder}/include>)
  target_link_libraries(${target} INTERFACE ssm::runtime)
endfunction()
