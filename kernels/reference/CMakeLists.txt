plait_library(plait_kernels_reference ARITHMETIC
  SOURCES elements.cpp elementwise.cpp evaluate.cpp indexing.cpp matmul.cpp movement.cpp
          reduction.cpp strides.cpp window.cpp
  LINKS plait_ir)
