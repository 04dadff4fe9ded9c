# ssm::kernels: the variants in kernels/prebuilt.txt, with <ssm/kernels.h>.
add_executable(ssm::compile ALIAS ssm-compile)
set_target_properties(ssm-compile PROPERTIES EXPORT_NAME compile)
include(SsmAddKernels)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             kernels/prebuilt.txt)
file(STRINGS kernels/prebuilt.txt variants REGEX "^[^#]")
ssm_add_kernels(ssm_kernels HEADER ssm/kernels.h VARIANTS ${variants})
set_target_properties(ssm_kernels PROPERTIES EXPORT_NAME kernels)
add_library(ssm::kernels ALIAS ssm_kernels)
