# A folder NAME holds NAMEOps.td, which defines the dialect `name`.
include_directories(${MLIR_INCLUDE_DIRS} ${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB definitions CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     */*Ops.td)
list(TRANSFORM definitions REPLACE "/.*" "")
list(REMOVE_DUPLICATES definitions)
foreach(name ${definitions})
  set(LLVM_TARGET_DEFINITIONS ${name}/${name}Ops.td)
  string(TOLOWER ${name} dialect)
  set(stem ${name}/${name})
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  foreach(pair "h;decls" "cpp;defs")
    list(GET pair 0 extension)
    list(GET pair 1 what)
    mlir_tablegen(${stem}Dialect.${extension}.inc -gen-dialect-${what}
                  -dialect=${dialect})
    mlir_tablegen(${stem}Enums.${extension}.inc -gen-enum-${what})
    mlir_tablegen(${stem}Attrs.${extension}.inc -gen-attrdef-${what}
                  -attrdefs-dialect=${dialect})
    mlir_tablegen(${stem}Types.${extension}.inc -gen-typedef-${what}
                  -typedefs-dialect=${dialect})
    mlir_tablegen(${stem}Ops.${extension}.inc -gen-op-${what})
  endforeach()
endforeach()

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     */*Interfaces.td)
foreach(LLVM_TARGET_DEFINITIONS ${interfaces})
  string(REGEX REPLACE "\\.td$" "" stem ${LLVM_TARGET_DEFINITIONS})
  mlir_tablegen(${stem}.h.inc -gen-op-interface-decls)
  mlir_tablegen(${stem}.cpp.inc -gen-op-interface-defs)
endforeach()
add_public_tablegen_target(ssm_dialect_headers)
