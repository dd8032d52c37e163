plait_test(ir_test SANITIZED
  SOURCES dim_test.cpp graph_test.cpp tighten_test.cpp
  LINKS plait_kernels_reference)
