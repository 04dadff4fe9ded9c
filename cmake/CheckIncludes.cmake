# cmake -DNAME=library -DUSES=libraries -DFOLDERS=folders -P CheckIncludes.cmake
#
# Fails if a file in the folders includes a header of a library that is not named.

cmake_minimum_required(VERSION 3.25)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
foreach(folder ${FOLDERS})
  file(GLOB_RECURSE files ${folder}/*.cpp ${folder}/*.h)
  foreach(file ${files})
    file(STRINGS ${file} lines REGEX "^#include \"")
    foreach(line ${lines})
      if(line MATCHES "\"(ssm|\\.\\.)/([A-Za-z]+)/")
        string(TOLOWER ${CMAKE_MATCH_2} used)
      elseif(NOT line MATCHES "\"([A-Za-z]+)/")
        continue()
      elseif(EXISTS ${root}/dialects/${CMAKE_MATCH_1})
        string(TOLOWER ${CMAKE_MATCH_1}_dialect used)
      else()
        continue()
      endif()
      if(NOT used STREQUAL NAME AND NOT used IN_LIST USES)
        message(SEND_ERROR "${file}: ${line}: lib/CMakeLists.txt does not let "
                           "${NAME} use ${used}")
      endif()
    endforeach()
  endforeach()
endforeach()
