plait_library(plait_kernels_gpu
  SOURCES attention.cpp chain.cpp dialect.cpp elements.cpp epilogue.cpp indexing.cpp layout.cpp
          lines.cpp movement.cpp packing.cpp printer.cpp matmul.cpp matmul_bodies.cpp window.cpp
  LINKS plait_ir)
