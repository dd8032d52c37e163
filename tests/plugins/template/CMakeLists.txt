add_subdirectory("${PROJECT_SOURCE_DIR}/plugins/template" plugins)
set(folder "${CMAKE_CURRENT_BINARY_DIR}/plugins")
plait_plugin(probe FOLDER "${folder}" SOURCES probe.cpp LINKS Plait::sdk)
plait_plugin(plain FOLDER "${folder}" SOURCES plain.c)
target_include_directories(plait_plain PRIVATE "${PROJECT_SOURCE_DIR}/tests/plugins/abi/first")
target_compile_options(plait_probe PRIVATE -O0)

plait_test(template_test SANITIZED SOURCES weaving_test.cpp ../../support/onnx_writer.cpp
           LINKS plait_core plait_kernels_reference plait_onnx)
target_compile_definitions(template_test PRIVATE "TEST_PLUGIN_FOLDER=\"${folder}\"")
add_dependencies(template_test plait_plugins plait_example plait_example_operator)
