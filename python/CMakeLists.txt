# What a wheel holds beside the Python sources.
install(TARGETS ssm_compiler_shared LIBRARY DESTINATION ssm_kernels/lib
        COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/kernels DESTINATION ssm_kernels
        COMPONENT python EXCLUDE_FROM_ALL FILES_MATCHING PATTERN "*.mlir")
