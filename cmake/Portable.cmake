# ssm_link_portably(<target>) makes a program or a shared library run wherever
# there is glibc 2.34, or else the glibc of SSM_SYSROOT.
#
# Only the link differs. Debian's LLVM is already compiled against the system's
# headers, so compiling our own code against older ones would gain nothing.

set(SSM_SYSROOT "" CACHE PATH "A folder with an older glibc to link against")

add_library(ssm_old_glibc OBJECT ${PROJECT_SOURCE_DIR}/lib/Support/OldGlibc.c)
set_target_properties(ssm_old_glibc PROPERTIES C_VISIBILITY_PRESET hidden)

# GCC's libraries stay the system's. Its libgcc_s lies beside the system's
# glibc, which the linker must not see, so it gets a folder of its own.
function(ssm_find_gcc_file result name)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name}
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${path} PARENT_SCOPE)
endfunction()
if(SSM_SYSROOT)
  ssm_find_gcc_file(libstdcxx libstdc++.a)
  ssm_find_gcc_file(libgcc libgcc_s.so.1)
  cmake_path(GET libstdcxx PARENT_PATH gcc_folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libgcc)
  file(CREATE_LINK ${libgcc} ${PROJECT_BINARY_DIR}/libgcc/libgcc_s.so.1 SYMBOLIC)
  set(ssm_sysroot_options --sysroot=${SSM_SYSROOT} --gcc-install-dir=${gcc_folder}
      -L${PROJECT_BINARY_DIR}/libgcc LINKER:--allow-shlib-undefined -pthread -ldl)
endif()

function(ssm_link_portably target)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:ssm_old_glibc>)
  # Naming libgcc.a first takes the f16 conversions from it; an older libgcc_s
  # lacks them.
  target_link_options(${target} PRIVATE -fuse-ld=lld -static-libstdc++ -lgcc
    LINKER:--gc-sections LINKER:--no-undefined ${ssm_sysroot_options})
endfunction()
