plait_library(plait_kernels_gpu
  SOURCES attention.cpp attention_bodies.cpp chain.cpp dialect.cpp elements.cpp epilogue.cpp indexing.cpp layout.cpp
          lines.cpp matmul.cpp movement.cpp packed_matmul.cpp packing.cpp
          printer.cpp runs.cpp window.cpp
  LINKS plait_ir)
