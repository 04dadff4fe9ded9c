# ssm::kernels: the variants in kernels/prebuilt.txt, with <ssm/kernels.h>.
add_executable(ssm::compile ALIAS ssm-compile)
set_target_properties(ssm-compile PROPERTIES EXPORT_NAME compile)
include(SsmAddKernels)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             kernels/prebuilt.txt)
# Read as one text, since a byte that is not UTF-8 would split a comment in two.
file(STRINGS kernels/prebuilt.txt text ENCODING UTF-8 NEWLINE_CONSUME)
string(REGEX REPLACE "(^|[ \t\n])#[^\n]*" "\n" text "${text}")
string(REGEX MATCHALL "[^ \t\n;]([^\n]*[^ \t\n;])?" variants "${text}")
ssm_add_kernels(ssm_kernels HEADER ssm/kernels.h VARIANTS ${variants})
set_target_properties(ssm_kernels PROPERTIES EXPORT_NAME kernels)
add_library(ssm::kernels ALIAS ssm_kernels)
