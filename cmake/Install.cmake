# A relocatable package for find_package(ssm). Its users need no LLVM.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# A project that has its own DLPack finds that first.
set(dlpack_folder ${CMAKE_INSTALL_INCLUDEDIR}/ssm/third_party)
install(FILES ${SSM_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h
        DESTINATION ${dlpack_folder}/dlpack)
install(FILES include/ssm/runtime.h include/ssm/runtime.hpp
              include/ssm/compiler.h
              ${PROJECT_BINARY_DIR}/ssm_kernels.kernels/include/ssm/kernels.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ssm)
install(TARGETS ssm_runtime ssm_runtime_shared ssm_compiler_shared ssm_kernels
                ssm-compile
        EXPORT ssm
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${dlpack_folder})
install(TARGETS ssm-opt ssm-run ssm-lsp-server)
install(DIRECTORY kernels DESTINATION ${CMAKE_INSTALL_DATADIR}/ssm)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ssm)
install(EXPORT ssm NAMESPACE ssm:: FILE ssmTargets.cmake
        DESTINATION ${package_folder})
configure_package_config_file(cmake/ssmConfig.cmake.in package/ssmConfig.cmake
  INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_DATADIR)
write_basic_package_version_file(package/ssmConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/ssmConfig.cmake
              ${PROJECT_BINARY_DIR}/package/ssmConfigVersion.cmake
              cmake/SsmAddKernels.cmake
        DESTINATION ${package_folder})

# All that an install takes, without the tests and examples.
add_custom_target(ssm-package)
add_dependencies(ssm-package ssm_runtime ssm_runtime_shared ssm_compiler_shared
  ssm_kernels ssm-compile ssm-opt ssm-run ssm-lsp-server ssm-reference)
