find_package(dnnl REQUIRED)

plait_library(plait_cpu_lowering SANITIZED
  SOURCES epilogue.cpp tasks.cpp weights.cpp conv/conv.cpp conv/conv_1d.cpp conv/depthwise.cpp
          conv/grouped_weights.cpp conv/integer_conv.cpp conv/onednn_conv.cpp conv/pool.cpp
          conv/separable.cpp conv/windows.cpp conv/winograd.cpp lower/fold_layers.cpp
          lower/low_precision.cpp lower/lower.cpp
          lower/round_weights.cpp matmul/block_matmul.cpp matmul/integer_matmul.cpp matmul/matmul.cpp
          matmul/weight_only_matmul.cpp ops/attention.cpp ops/chain.cpp ops/from_sizes.cpp
          ops/indexing.cpp ops/irregular.cpp ops/movement.cpp ops/normalization.cpp ops/pad.cpp
          ops/forest.cpp ops/recurrence.cpp ops/reduction.cpp ops/image_sampling.cpp
  LINKS plait_sdk
  PRIVATE_LINKS plait_kernels_cpu plait_kernels_reference DNNL::dnnl)

plait_plugin(cpu SOURCES plugin.cpp LINKS plait_cpu_lowering plait_kernels_cpu)
