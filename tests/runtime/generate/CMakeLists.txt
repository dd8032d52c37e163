add_library(tiny_decoder STATIC tiny_decoder.cpp ../../support/onnx_writer.cpp)
target_link_libraries(tiny_decoder PUBLIC plait_onnx  PRIVATE plait_kernels_reference)
target_compile_options(tiny_decoder PRIVATE -O0)

plait_test(generate_test SANITIZED_IN_CI
  SOURCES encoder_test.cpp engine_test.cpp prefix_test.cpp sampler_test.cpp
  LINKS plait_generate tiny_decoder)
add_dependencies(generate_test plait_plugins)
