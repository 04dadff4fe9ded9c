# The runtime, which uses no LLVM: libssm_runtime.a and libssm_runtime.so.
find_path(SSM_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ssm_runtime_objects OBJECT ${sources})
set_target_properties(ssm_runtime_objects PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_include_directories(ssm_runtime_objects
  PRIVATE ${PROJECT_SOURCE_DIR}/include ${SSM_DLPACK_INCLUDE_DIR})

add_library(ssm_runtime STATIC $<TARGET_OBJECTS:ssm_runtime_objects>)
add_library(ssm_runtime_shared SHARED $<TARGET_OBJECTS:ssm_runtime_objects>)
set_target_properties(ssm_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(ssm_runtime_shared PROPERTIES EXPORT_NAME runtime_shared
  OUTPUT_NAME ssm_runtime SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(ssm_runtime_shared PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
ssm_link_portably(ssm_runtime_shared)
# Naming the C++ library lets a plain C program link the archive.
target_link_libraries(ssm_runtime PRIVATE ${CMAKE_DL_LIBS}
                      $<$<LINK_LANGUAGE:C>:stdc++>)
target_link_libraries(ssm_runtime_shared PRIVATE ${CMAKE_DL_LIBS})
foreach(target ssm_runtime ssm_runtime_shared)
  target_include_directories(${target} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${SSM_DLPACK_INCLUDE_DIR}>")
endforeach()
add_library(ssm::runtime ALIAS ssm_runtime)
