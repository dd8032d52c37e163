# What `cmake --install` and CPack lay out. The runtime finds its parts by their places in bin/, lib/
# and lib/plait/. A wheel has the same in its package, without what only compilers and readers need.

set(from_conda OFF)
if(IS_DIRECTORY "$ENV{CONDA_PREFIX}/conda-meta")
  set(from_conda ON)
endif()
option(PLAIT_BUNDLE "Install private copies of the libraries that are not the system's"
       ${from_conda})

set(documents share/doc/plait)
set(binaries)

# install_binary(TARGET FOLDER OPTION...)
function(install_binary target folder)
  file(RELATIVE_PATH to_lib "/root/${folder}" /root/lib)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${to_lib}"
                                             INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} ${ARGN} RUNTIME DESTINATION "${folder}"
          LIBRARY DESTINATION "${folder}" NAMELINK_SKIP)
  set(binaries ${binaries} "${folder}/$<TARGET_FILE_NAME:${target}>" PARENT_SCOPE)
endfunction()

install_binary(plait lib EXPORT Plait)
install_binary(plait_cli bin EXPORT Plait)
get_target_property(plugins plait_plugins MANUALLY_ADDED_DEPENDENCIES)
foreach(plugin IN LISTS plugins)
  install_binary(${plugin} lib/plait)
endforeach()
if(TARGET plait_server)
  install_binary(plait_server lib)
endif()
if(TARGET plait_onnxruntime)
  install_binary(plait_onnxruntime lib)
endif()
install(FILES LICENSE DESTINATION ${documents})

if(PLAIT_FOR_WHEEL)
  install_binary(plait_python .)
  file(GLOB_RECURSE license "${nanobind_DIR}/../../nanobind-*.dist-info/LICENSE")
  install(FILES ${license} DESTINATION ${documents}/licenses/nanobind)
else()
  target_compile_features(plait_plugin_headers INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
  foreach(target plait plait_plugin_headers)
    target_include_directories(${target} INTERFACE $<INSTALL_INTERFACE:include>)
  endforeach()
  set_target_properties(plait_plugin_headers PROPERTIES EXPORT_NAME sdk)
  set_target_properties(plait_cli PROPERTIES EXPORT_NAME cli)
  install(TARGETS plait_plugin_headers EXPORT Plait)
  install(TARGETS plait LIBRARY DESTINATION lib NAMELINK_ONLY)
  install(EXPORT Plait NAMESPACE Plait:: FILE PlaitConfig.cmake DESTINATION lib/cmake/Plait)

  include(CMakePackageConfigHelpers)
  write_basic_package_version_file(PlaitConfigVersion.cmake COMPATIBILITY SameMajorVersion)
  install(FILES "${PROJECT_BINARY_DIR}/PlaitConfigVersion.cmake" DESTINATION lib/cmake/Plait)

  install(DIRECTORY runtime/include/ plugins/sdk/include/ DESTINATION include)
  install(DIRECTORY plugins/template DESTINATION share/plait PATTERN build EXCLUDE)
  install(DIRECTORY docs DESTINATION ${documents})
  install(FILES README.md DESTINATION ${documents})
endif()

if(PLAIT_BUNDLE)
  add_subdirectory(tools/packaging)
  install_binary(plait_cxx lib/plait/private)
  find_program(PLAIT_PATCHELF patchelf)
  list(JOIN binaries " " binaries)
  install(CODE "
    execute_process(
      COMMAND [[${CMAKE_COMMAND}]] -E env [[NM=${CMAKE_NM}]] [[PATCHELF=${PLAIT_PATCHELF}]]
              [[${PROJECT_SOURCE_DIR}/tools/packaging/bundle]] ${PROJECT_VERSION} ${binaries}
      WORKING_DIRECTORY \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" COMMAND_ERROR_IS_FATAL ANY)")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME plait-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
