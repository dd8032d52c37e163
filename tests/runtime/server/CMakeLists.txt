plait_test(server_test SANITIZED
  SOURCES config_test.cpp protocol_test.cpp service_test.cpp
  LINKS plait_service plait_core)

plait_plugin(faulty FOLDER "${CMAKE_CURRENT_BINARY_DIR}/plugins" SOURCES faulty.cpp LINKS Plait::sdk)
target_compile_options(plait_faulty PRIVATE -O0)
