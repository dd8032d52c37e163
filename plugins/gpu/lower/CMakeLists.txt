plait_library(plait_gpu_lowering
  SOURCES attention.cpp chain.cpp lines.cpp lower.cpp matmul.cpp matmul_draft.cpp movement.cpp
          packed_matmul.cpp projections.cpp step.cpp windows.cpp
  LINKS plait_sdk plait_kernels_gpu
  PRIVATE_LINKS plait_kernels_reference)
