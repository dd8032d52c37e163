add_subdirectory(hub)
add_subdirectory(conform)
add_subdirectory(cli)
if(TARGET plait_service)
  add_subdirectory(server)
endif()
add_subdirectory(generate)

set(folder "${CMAKE_CURRENT_BINARY_DIR}/plugins")
plait_plugin(hook FOLDER "${folder}" SOURCES ../support/plugins/hook.cpp LINKS plait_sdk)
plait_plugin(remote FOLDER "${folder}" SOURCES ../support/plugins/remote.c)
plait_plugin(future FOLDER "${folder}" SOURCES ../support/plugins/remote.c)
target_compile_definitions(plait_remote PRIVATE VERSIONS_AHEAD=0)
target_compile_definitions(plait_future PRIVATE VERSIONS_AHEAD=1)
foreach(plugin plait_remote plait_future)
  target_link_libraries(${plugin} PRIVATE Plait::sdk)
endforeach()

plait_test(core_test SANITIZED_IN_CI
  SOURCES ../support/onnx_writer.cpp ../support/random_graph.cpp api/c_api_test.cpp
          execute/control_flow_test.cpp
          execute/inputs_test.cpp execute/random_graph_test.cpp loader/devices_test.cpp
          process/float_mode_test.cpp execute/slices_test.cpp schedule/core_shares_test.cpp
          schedule/memory_test.cpp schedule/mixed_shapes_test.cpp schedule/queue_order_test.cpp
          schedule/scheduling_test.cpp schedule/sharing_test.cpp schedule/threads_test.cpp
  LINKS plait_core plait_kernels_reference plait_onnx)
target_compile_definitions(core_test PRIVATE "TEST_PLUGIN_FOLDER=\"${folder}\"")
add_dependencies(core_test plait_plugins plait_hook plait_remote plait_future)

# The sanitizers' own locks and thread tables do not survive a fork from a threaded process, and
# long kernels are watched while they write.
plait_test(process_test SOURCES process/exit_test.cpp process/fork_test.cpp schedule/long_kernels_test.cpp
  LINKS plait_generate tiny_decoder)
add_dependencies(process_test plait_plugins)
