plait_test(cpu_kernels_test SANITIZED
  SOURCES attention_test.cpp chain_test.cpp gemm_test.cpp row_test.cpp strided_test.cpp
          low_precision_test.cpp window_test.cpp
  LINKS plait_kernels_cpu)
