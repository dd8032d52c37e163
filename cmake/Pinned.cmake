# For pip and FetchContent: Plait is built and installed with the toolchain and the libraries of
# tools/env/build.yml, and this build only takes the result. It needs no compiler.

set(prefix "${PROJECT_BINARY_DIR}/install")
set(command "${PROJECT_SOURCE_DIR}/tools/packaging/install" "${prefix}")
if(SKBUILD)
  if(NOT SKBUILD_SOABI MATCHES "^cpython-3([0-9]+)-")
    message(FATAL_ERROR "Plait needs CPython with the GIL, and this Python is ${SKBUILD_SOABI}")
  endif()
  # The set-up may need a python3.
  cmake_path(GET Python_EXECUTABLE PARENT_PATH folder)
  set(command "${CMAKE_COMMAND}" -E env "PATH=$ENV{PATH}:${folder}" ${command} 3.${CMAKE_MATCH_1})
endif()
execute_process(COMMAND ${command} COMMAND_ERROR_IS_FATAL ANY)

if(SKBUILD)
  install(DIRECTORY "${prefix}/" DESTINATION . USE_SOURCE_PERMISSIONS)
else()
  include("${prefix}/lib/cmake/Plait/PlaitConfig.cmake")
  get_directory_property(targets IMPORTED_TARGETS)
  set_target_properties(${targets} PROPERTIES IMPORTED_GLOBAL ON)
endif()
