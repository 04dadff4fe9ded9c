cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES C CXX)

find_package(ssm 0.1 REQUIRED)
ssm_add_kernels(my_kernels ARCHITECTURES sm_90a VARIANTS "'running sum.mlir' -D x=f32")

add_executable(linked linked.c)
target_link_libraries(linked PRIVATE my_kernels ssm::kernels)

add_executable(compiling compiling.cpp)
target_link_libraries(compiling PRIVATE ssm::compiler)
target_compile_features(compiling PRIVATE cxx_std_17)
target_compile_definitions(compiling PRIVATE "KERNELS=\"${SSM_KERNELS_DIR}\"")
