configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# Drivers that only the lit tests use.
foreach(tool test-emulator test-interpreter test-rewrites)
  add_executable(${tool} tools/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE ssm_compiler)
  target_precompile_headers(${tool} REUSE_FROM ssm_compiler)
  target_compile_options(${tool} PRIVATE -fPIC)
  set_target_properties(${tool} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endforeach()
add_subdirectory(unit)
