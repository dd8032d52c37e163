find_package(dnnl REQUIRED)

plait_library(plait_cpu_lowering SANITIZED
  SOURCES ops/attention.cpp ops/chain.cpp conv/conv.cpp conv/depthwise.cpp epilogue.cpp ops/generate.cpp
          conv/grouped_weights.cpp ops/indexing.cpp conv/conv_1d.cpp matmul/matmul.cpp lower/lower.cpp ops/movement.cpp
          conv/onednn_conv.cpp ops/pad.cpp conv/pool.cpp ops/reduction.cpp ops/normalization.cpp tasks.cpp weights.cpp conv/windows.cpp
          conv/winograd.cpp
          conv/integer_conv.cpp matmul/integer_matmul.cpp lower/low_precision.cpp matmul/weight_only_matmul.cpp
          lower/round_weights.cpp ops/irregular.cpp ops/sampling.cpp
  LINKS plait_sdk
  PRIVATE_LINKS plait_kernels_cpu plait_kernels_reference DNNL::dnnl)

plait_plugin(cpu SOURCES plugin.cpp LINKS plait_cpu_lowering plait_kernels_cpu)
