plait_test(onnx_test SANITIZED_IN_CI
  SOURCES files_test.cpp graphs_test.cpp table_test.cpp wire_test.cpp ../../support/onnx_writer.cpp
  LINKS plait_onnx plait_kernels_reference)
target_compile_definitions(onnx_test PRIVATE PLAIT_DOCS="${PROJECT_SOURCE_DIR}/docs")
