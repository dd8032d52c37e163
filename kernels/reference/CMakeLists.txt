plait_library(plait_kernels_reference ARITHMETIC
  SOURCES elements.cpp elementwise.cpp evaluate.cpp indexing.cpp matmul.cpp movement.cpp
          reduction.cpp strides.cpp text.cpp window.cpp
          determinant.cpp forest.cpp fourier.cpp random.cpp ranking.cpp roi_pool.cpp selection.cpp
  LINKS plait_ir)
