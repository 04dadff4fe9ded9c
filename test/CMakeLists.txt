configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_executable(test-emulator tools/test-emulator.cpp)
target_link_libraries(test-emulator PRIVATE ssm_compiler)
target_precompile_headers(test-emulator REUSE_FROM ssm_compiler)
target_compile_options(test-emulator PRIVATE -fPIC)
set_target_properties(test-emulator PROPERTIES POSITION_INDEPENDENT_CODE OFF)
